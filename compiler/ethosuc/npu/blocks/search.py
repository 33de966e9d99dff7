"""Chooses blocks, by costing every promising one for all requests at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ethosuc.npu.arrays import (
    Array,
    ceil_div,
    distinct,
    float_up,
    least_in_groups,
    ragged,
    round_up,
    take,
)
from ethosuc.npu.blocks.candidates import BlockCandidates
from ethosuc.npu.commands import BRICK_DEPTH, Block
from ethosuc.npu.cycles.costs import Work, operation_costs
from ethosuc.npu.cycles.work import Chains, Ports, read_work
from ethosuc.npu.generation import BlockChoices
from ethosuc.npu.hardware import Hardware, Limits

# What a choice costs beyond its own busy cycles, in cycles for each unit of the thing named.
_PIPELINE_PRICE = 0.3  # Filling and draining are mostly hidden,
_EXPOSED_PRICE = 0.3  # but less so in an operation of one block,
_HIDING_BLOCKS = 8  # or of fewer than these.
_BUS_PRICE = 0.08  # Transfers share the buses,
_CONSTANTS_BUS_PRICE = 0.3  # and prefetching is bound by this one.
_BLOCK_PRICE = 4  # The model has no overhead for a block, but hardware surely has some.
_CLIPPING_PRICE = 0.15  # A clipped block is too short to hide the fetch of the next.
_WEIGHT_PRICE = 0.02  # Padding takes flash.
_MISMATCH_PRICE = 1e12  # A block that cannot share its model's weights is the last resort.
_BATCH = 4096  # Shapes costed together: few enough to stay in the processor's cache.


class _Shapes(NamedTuple):
    """The shapes of block to cost, an entry for each."""

    candidate: Array  # Never decreases.
    height: Array
    width: Array
    depth: Array


def choose_blocks(
    hardware: Hardware,
    ports: Ports,
    candidates: BlockCandidates,
    weights_regions: Sequence[int],
    models: Sequence[Block],
    end_jobs: bool,
) -> BlockChoices:
    # Only what depends on the weights' region gets a row for each, and is worked out again.
    chains, regions = candidates.chains, np.array(weights_regions)[:, None]
    work = read_work(hardware, ports, chains, regions, regions)
    shapes = _shapes(hardware, chains, work, _best_microblocks(candidates, work))
    batches = (slice(at, at + _BATCH) for at in range(0, len(shapes.candidate), _BATCH))
    figures = [_figures(hardware, work, take(shapes, batch)) for batch in batches]
    prices, busy, bus, fill, drain = map(np.hstack, zip(*figures, strict=True))
    prices += _weights_price(hardware, chains)[shapes.candidate]
    if end_jobs:  # Nor is there anything left to prefetch.
        prices += (1 - _PIPELINE_PRICE) * drain - _CONSTANTS_BUS_PRICE * bus
    if models:
        prices += _MISMATCH_PRICE * _mismatches(candidates, shapes, models)

    firsts = shapes.candidate.searchsorted(candidates.firsts)
    assert (np.diff(firsts, append=len(fill)) > 0).all(), "no block fits the NPU's buffers"
    best = np.array([least_in_groups(row, firsts) for row in prices])
    rows = np.arange(len(best))[:, None]
    candidate, *sides = take(shapes, best)
    chosen = *sides, busy[rows, best], bus[rows, best], fill[best], drain[best]
    height, width, depth, *cycles = np.ceil(chosen).astype(np.int64)
    style = np.fromiter(candidates.styles, object)[candidates.style[candidate]]
    return BlockChoices(height, width, depth, style, *cycles)


def _weight_order(block: Block) -> tuple[object, ...]:
    """Return all of a block, but its depth, that decides how weights are stored."""
    microblock_depth = block.microblock and block.microblock.depth
    return block.part_kernel_first, microblock_depth, block.fast_weights, block.sparse_weights


def _mismatches(candidates: BlockCandidates, shapes: _Shapes, models: Sequence[Block]) -> Array:
    """Tell which shapes need their weights in another order than their request's model."""
    _, orders = distinct(map(_weight_order, (*candidates.styles, *models)))
    request = candidates.firsts.searchsorted(shapes.candidate, "right") - 1
    depths = np.array([model.shape.depth for model in models])
    differs: Array = (
        orders[candidates.style[shapes.candidate]] != orders[len(candidates.styles) + request]
    )
    differs |= shapes.depth != depths[request]
    return differs


def _best_microblocks(candidates: BlockCandidates, work: Work) -> Array:
    """Of candidates that differ only in the microblock's plane, keep the least padded."""
    _, rest = distinct(map(_weight_order, candidates.styles))
    differs = np.ones(len(candidates.style), bool)
    differs[1:] = rest[candidates.style[1:]] != rest[candidates.style[:-1]]
    differs[candidates.firsts] = True
    return least_in_groups(_padded_area(work), np.flatnonzero(differs))


def _padded_area(work: Work) -> Array:
    height = float_up(work.height, work.units.microblock_height)
    area: Array = height * float_up(work.width, work.units.microblock_width)
    return area


def _shapes(hardware: Hardware, chains: Chains, work: Work, wanted: Array) -> _Shapes:
    """For each width and depth, take the tallest block that fits, and the shortest that keeps the
    MACs busy. Every side is the least that cuts its axis into that many blocks."""
    geometry = chains.reading.geometry
    limits = hardware.limits(chains.heads, chains.reading)
    by_depth, depths = _depths(geometry.depth[wanted], take(limits, wanted))
    by_depth = wanted[by_depth]
    by_width, widths = _balanced(geometry.columns.size, limits.width_granule, limits.width)
    width_counts = np.bincount(by_width, minlength=len(geometry.depth))
    pairs, ranks = ragged(width_counts[by_depth])
    candidate, depth = by_depth[pairs], depths[pairs]
    width = widths[by_width.searchsorted(candidate) + ranks]

    tallest = hardware.tallest(chains.heads, chains.reading, candidate, width, depth)
    granule = limits.height_granule[candidate]
    most = np.floor(np.minimum(tallest, limits.height[candidate]) / granule)
    fits = np.flatnonzero(most >= 1)
    candidate, width, depth, granule, most = take((candidate, width, depth, granule, most), fits)

    granules = np.ceil(work.height[candidate] / granule)
    units = work.units
    enough = units.least_step_cycles / np.maximum(units.microblock_cycles, 1)
    pixels = (enough * units.microblock_height * units.microblock_width)[candidate]
    least = np.maximum(np.ceil(pixels / (width * granule)), 1)
    tall = np.ceil(granules / np.ceil(granules / most))
    short = np.ceil(granules / np.maximum(np.floor(granules / least), 1))
    which, is_short = np.nonzero(np.stack([tall > 0, short < tall], axis=1))
    height = np.where(is_short, short[which], tall[which]) * granule[which]
    return _Shapes(candidate[which], height, width[which], depth[which])


def _depths(depths: Array, limits: Limits) -> tuple[Array, Array]:
    """A block that does not cover the whole depth ends on a brick."""
    step = np.maximum(limits.depth_granule, BRICK_DEPTH)
    candidate, sides = _balanced(depths, step, limits.depth)
    whole = np.maximum(round_up(depths, limits.depth_granule), limits.least_depth)
    return candidate, np.minimum(sides, whole[candidate])


def _balanced(sizes: Array, granules: Array, largest: Array) -> tuple[Array, Array]:
    counts = ceil_div(sizes, granules)
    candidate, ranks = ragged(np.minimum(counts, largest // granules))
    count, side = counts[candidate], ranks + 1.0
    keep = np.ceil(count / np.ceil(count / side)) == side
    return candidate[keep], (side * granules[candidate])[keep]


def _figures(hardware: Hardware, work: Work, shapes: _Shapes) -> tuple[Array, ...]:
    """Return each candidate's price, and then the cycles that `BlockChoices` has."""
    work = take(work, shapes.candidate)
    costs = operation_costs(work, shapes.height, shapes.width, shapes.depth)
    covered = costs.blocks * shapes.height * shapes.width * shapes.depth
    clipped = np.maximum(
        covered / (_padded_area(work) * np.maximum(work.depth, shapes.depth)) - 1, 0
    )
    busy, constants_bus = costs.busy, costs.bus1 if hardware.target.constants.bus else costs.bus0
    price = busy * (1 + _CLIPPING_PRICE * clipped)
    exposed = np.maximum(1 - (costs.blocks - 1) / (_HIDING_BLOCKS - 1), 0)
    price += (_PIPELINE_PRICE + _EXPOSED_PRICE * exposed) * (costs.fill + costs.drain)
    price += _BUS_PRICE * (costs.bus0 + costs.bus1) + _BLOCK_PRICE * costs.blocks
    price += _CONSTANTS_BUS_PRICE * constants_bus
    return price, busy, constants_bus, costs.fill, costs.drain


def _weights_price(hardware: Hardware, chains: Chains) -> Array:
    """Wherever an operation reads its weights, they have to leave the constants once."""
    reading = chains.reading
    rate = hardware.channel_bytes_per_cycle("streamed", hardware.target.constants)
    price: Array = _WEIGHT_PRICE * reading.weight_count + reading.weights_bytes / rate
    return price
