"""SPACE_TO_BATCH_ND and BATCH_TO_SPACE_ND, each of which is a transposition of blocks."""

import itertools

from ethosuc.graph.bound import BoundOperator
from ethosuc.lowering.builder import Builder, Lowering
from ethosuc.lowering.elementwise.borders import pad
from ethosuc.npu.generation import Features
from ethosuc.operators.constraints import constant_inputs, moving
from ethosuc.placement.rule import Rule


def rules(features: Features) -> dict[str, Rule]:
    return {
        "BATCH_TO_SPACE_ND": moving(constant_inputs("block shape and crops", 1, 2)),
        "SPACE_TO_BATCH_ND": moving(constant_inputs("block shape and paddings", 1, 2)),
    }


def _space_to_batch(builder: Builder, node: BoundOperator) -> None:
    x, output = builder.peek(node), node.output()
    block = node.constant(1).tolist()
    rank = len(block)
    sizes = output.shape[1 : rank + 1]
    shape = (x.shape[0], *(n * b for n, b in zip(sizes, block, strict=True)), *x.shape[rank + 1 :])
    if shape != x.shape:
        before = (0, *node.constant(2)[:, 0].tolist(), *[0] * (len(shape) - rank - 1))
        x = pad(builder, x, before, shape, output.zero_point)
    pairs = itertools.chain.from_iterable(zip(sizes, block, strict=True))
    x = x.reshape((shape[0], *pairs, *shape[rank + 1 :]))
    within, between = range(2, 2 * rank + 1, 2), range(1, 2 * rank, 2)
    builder.bind(node, x.transpose((*within, 0, *between, *range(2 * rank + 1, len(x.shape)))))


def _batch_to_space(builder: Builder, node: BoundOperator) -> None:
    x, output = builder.peek(node), node.output()
    block = node.constant(1).tolist()
    rank = len(block)
    x = x.reshape((*block, output.shape[0], *x.shape[1:]))
    pairs = itertools.chain.from_iterable((rank + 1 + axis, axis) for axis in range(rank))
    sizes = [n * b for n, b in zip(x.shape[rank + 1 :], block, strict=False)]
    rest = range(2 * rank + 1, len(x.shape))
    shape = (output.shape[0], *sizes, *output.shape[rank + 1 :])
    x = builder.reshape(x.transpose((rank, *pairs, *rest)), shape)
    for axis, start in enumerate(node.constant(2)[:, 0].tolist(), 1):
        x = x.slice(axis, start, output.shape[axis])
    builder.bind(node, x)


LOWERINGS: dict[str, Lowering] = {
    "BATCH_TO_SPACE_ND": _batch_to_space,
    "SPACE_TO_BATCH_ND": _space_to_batch,
}
