"""Any calculation on the elements of one 8-bit tensor is a table of 256 entries."""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np

from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Operator
from ethosuc.graph.tosa import Operand, Tosa
from ethosuc.numerics.integer import Integers
from ethosuc.passes.tosa.draft import Draft, settings_of
from ethosuc.passes.tosa.evaluate import ELEMENTWISE, evaluate


class Chain(NamedTuple):
    """How a tensor depends, element by element, on nothing but `root` and uniform constants."""

    root: int
    steps: int  # On the longest way, without reshapes.
    has_table: bool


def make_tables(draft: Draft) -> None:
    operators = draft.live()
    narrow = {index for index, tensor in enumerate(draft.tensors) if tensor.dtype is DType.INT8}
    # A tensor that must exist in any case starts chains of its own, and spares its root.
    longest = chains_of(draft, operators, narrow, ())
    kept = {index for each in operators if each.outputs[0] not in longest for index in each.inputs}
    kept = narrow & {*kept, *draft.outputs}
    chains = chains_of(draft, operators, narrow, kept)

    needed, tables = set(draft.outputs), {}
    for operator in reversed(operators):
        tensor = operator.outputs[0]
        chain = chains.get(tensor) if tensor in needed else None
        if chain and operator.kind != "RESHAPE" and _pays(chain, draft.tensors[tensor].dtype):
            tables[tensor] = chain.root
            needed.add(chain.root)
        elif tensor in needed:
            needed.update(operator.inputs)

    known: dict[int, dict[int, Integers]] = {}
    for root in tables.values():
        known[root] = {root: np.arange(-128, 128)}
    entries = {tensor: values_of(draft, tensor, known[root]) for tensor, root in tables.items()}
    for tensor, root in tables.items():
        _, dtype, shape, *_ = draft.tensors[tensor]
        inputs = draft.reshaped(tensor, root, shape), draft.constant(tensor, entries[tensor], dtype)
        draft.write(tensor, "tosa.TABLE", *inputs, settings=Tosa((Operand(), Operand())))


def _pays(chain: Chain, dtype: DType) -> bool:
    """A table of int32 takes 1 KiB, which a few rescales do not repay."""
    return chain.steps > 1 and (dtype.size_bytes == 1 or (dtype is DType.INT32 and chain.has_table))


def chains_of(
    draft: Draft, operators: Sequence[Operator], roots: Container[int], fresh: Container[int]
) -> dict[int, Chain]:
    """Return the chain of each tensor that has one. None goes on through a tensor in `fresh`."""
    chains: dict[int, Chain] = {}
    for operator in operators:
        if not (inputs := _varying_inputs(draft, operator)):
            continue
        links = [
            chains[index] if index in chains and index not in fresh else Chain(index, 0, False)
            for index in inputs
        ]
        root, tensor = links[0].root, operator.outputs[0]
        is_whole = draft.tensors[root].elements == draft.tensors[tensor].elements
        if root in roots and is_whole and all(link.root == root for link in links):
            steps = max(link.steps for link in links) + (operator.kind != "RESHAPE")
            has_table = operator.kind == "tosa.TABLE" or any(link.has_table for link in links)
            chains[tensor] = Chain(root, steps, has_table)
    return chains


def _varying_inputs(draft: Draft, operator: Operator) -> Sequence[int]:
    """Return the inputs that are no uniform constants, if every element is treated alike."""
    if operator.kind == "RESHAPE":
        return operator.inputs
    if operator.kind not in ELEMENTWISE or len(settings_of(operator).result.scales) > 1:
        return ()
    if operator.kind == "tosa.TABLE":
        return () if draft.tensors[operator.inputs[1]].data is None else operator.inputs[:1]
    return [index for index in operator.inputs if draft.uniform(index) is None]


def values_of(draft: Draft, tensor: int, known: dict[int, Integers]) -> Integers:
    """Evaluate a chain from the `known` values of its root, adding to them on the way."""
    pending = [tensor]
    while pending:
        operator = draft.writers[pending[-1]]
        varying = _varying_inputs(draft, operator)
        if missing := [index for index in varying if index not in known]:
            pending.append(missing[0])
        elif operator.kind == "RESHAPE":
            known[pending.pop()] = known[varying[0]]
        else:
            inputs = [
                known[index] if index in varying else _constant(draft, operator, index)
                for index in operator.inputs
            ]
            known[pending.pop()] = evaluate(operator, draft.tensors, inputs)
    return known[tensor]


def _constant(draft: Draft, operator: Operator, tensor: int) -> Integers:
    data = draft.tensors[tensor].data
    assert data is not None
    return data if operator.kind == "tosa.TABLE" else data.ravel()[:1]
