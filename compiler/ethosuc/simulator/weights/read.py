"""From an operation's weight streams to its weights."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from ethosuc.simulator.weights.fast import decode_fast
from ethosuc.simulator.weights.layout import WeightLayout, WeightStreamError
from ethosuc.simulator.weights.mlw import Array, decode_mlw
from ethosuc.simulator.weights.order import PADDING, u55_places, u85_places
from ethosuc.target.types import Accelerator

_MAX_WEIGHT = 255
_MAX_SPARSE_WEIGHT = 127


def read_weights(accelerator: Accelerator, streams: Sequence[bytes], layout: WeightLayout) -> Array:
    """Return read-only int16 weights as (outputs, kernel height, kernel width, inputs).

    There is one stream for each core in use, or for each of a U85's decoders. One of length 0 is
    empty.
    """
    shape = (layout.outputs, layout.kernel_height, layout.kernel_width, layout.inputs)
    weights = np.zeros(shape, np.int16)
    if accelerator.family == "u85":
        _read_u85(weights, accelerator.macs, streams, layout)
    else:
        microblock_depth = 4 if accelerator.macs == 32 else 8
        for core, stream in enumerate(streams):
            block_depth = len(range(core, layout.block_depth, len(streams)))
            share = weights[core :: len(streams)]
            _read_u55(share, stream, layout._replace(block_depth=block_depth), microblock_depth)
    if np.abs(weights).max() > _MAX_WEIGHT:
        raise WeightStreamError(f"a weight's magnitude is above {_MAX_WEIGHT}")
    if layout.sparse:
        _check_sparse(weights)
    weights.flags.writeable = False
    return weights


def _read_u55(weights: Array, stream: bytes, layout: WeightLayout, microblock_depth: int) -> None:
    places_of = functools.cache(lambda depth: u55_places(layout, depth, microblock_depth))
    blocks = _blocks(weights, layout.block_depth, lambda depth, _: places_of(depth))
    _fill(blocks, decode_mlw(stream))


def _read_u85(weights: Array, macs: int, streams: Sequence[bytes], layout: WeightLayout) -> None:
    if layout.depthwise and (layout.fast or layout.sparse):
        raise WeightStreamError("DEPTHWISE weights cannot be fast or sparse")
    places_of = functools.cache(
        lambda depth, odd: u85_places(layout, depth, odd, macs, len(streams))
    )
    blocks = _blocks(weights, layout.block_depth, places_of)
    if layout.fast:
        if any(streams[1:]):
            raise WeightStreamError("the fast format has one stream, but others have a length")
        count = sum(places.size for _, places in blocks)
        _fill(blocks, decode_fast(streams[0], count, layout.sparse))
    else:
        for number, stream in enumerate(streams):
            _fill([(block, places[:, number]) for block, places in blocks], decode_mlw(stream))


def _blocks(
    weights: Array, block_depth: int, places_of: Callable[[int, bool], Array]
) -> list[tuple[Array, Array]]:
    """Pair each block of output channels, as a view, with its places."""
    views = [weights[start : start + block_depth] for start in range(0, len(weights), block_depth)]
    return [(view, places_of(len(view), number % 2 == 1)) for number, view in enumerate(views)]


def _fill(blocks: list[tuple[Array, Array]], values: Array) -> None:
    expected = sum(places.size for _, places in blocks)
    if len(values) != expected:
        raise WeightStreamError(
            f"a stream holds {len(values)} values, but the operation reads {expected}"
        )
    start = 0
    for block, places in blocks:
        part = values[start : start + places.size].reshape(places.shape)
        real = places != PADDING
        if part[~real].any():
            raise WeightStreamError("a stream has a weight that is not zero in a padding position")
        block.flat[places[real]] = part[real]
        start += places.size


def _check_sparse(weights: Array) -> None:
    fours = np.add.reduceat(weights != 0, range(0, weights.shape[3], 4), axis=3, dtype=np.uint8)
    if fours.max() > 2 or np.abs(weights).max() > _MAX_SPARSE_WEIGHT:
        raise WeightStreamError("the weights are marked 2:4 sparse, but are not")
