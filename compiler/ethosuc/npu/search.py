"""Chooses blocks, by costing every promising one for all requests at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ethosuc.npu.arrays import Array, ceil_div, columns, ragged, round_up, take
from ethosuc.npu.commands import BRICK_DEPTH, Block
from ethosuc.npu.costs import Costs, Work, operation_costs
from ethosuc.npu.generation import BlockChoice, BlockRequest
from ethosuc.npu.hardware import Hardware, Limits
from ethosuc.npu.matrix import UNUSED
from ethosuc.npu.primitives import Shape, View
from ethosuc.npu.registers import BRICKS, OFM, RECORD_BYTES
from ethosuc.npu.registers import CommonRegister as Register
from ethosuc.npu.setups import Draft, Setups, set_blocks, set_sizes
from ethosuc.npu.work import Chains, Ports, read_chains, read_work

# What a choice costs beyond its own busy cycles, in cycles for each unit of the thing named.
_PIPELINE_PRICE = 0.5  # Filling or draining is hidden about half the time.
_BUS_PRICE = 0.02  # Transfers share the buses,
_CONSTANTS_BUS_PRICE = 0.1  # and prefetching is bound by this one.
_BLOCK_PRICE = 4  # The model has no overhead for a block, but hardware surely has some.
_WEIGHT_PRICE = 0.02  # Padding takes flash.
_BATCH = 4096  # Candidates costed together: few enough to stay in the processor's cache.


class _Trial(NamedTuple):
    """A request in one style."""

    request: BlockRequest
    number: int
    style: Block
    weight_bits: int


class _Candidates(NamedTuple):
    trial: Array  # Never decreases.
    height: Array
    width: Array
    depth: Array


def choose_blocks(
    hardware: Hardware, setups: Setups, ports: Ports, requests: Sequence[BlockRequest]
) -> list[BlockChoice]:
    distinct: dict[tuple[object, ...], int] = {}
    answers, first_trials = [], []
    trials: list[_Trial] = []
    for request in requests:
        primitive = request.primitive
        number, styles = setups.number(primitive), setups.styles(primitive)
        views = [view[2:3] + view[5:6] for view in (primitive.ifm, primitive.ofm)]
        answer = distinct.setdefault((number, styles, *views, *request[1:]), len(distinct))
        if answer == len(first_trials):
            first_trials.append(len(trials))
            trials += [_Trial(request, number, *style) for style in styles]
        answers.append(answer)
    choices = _search(hardware, setups, ports, trials, np.array(first_trials)) if trials else []
    return [choices[answer] for answer in answers]


def _search(
    hardware: Hardware, setups: Setups, ports: Ports, trials: list[_Trial], first_trials: Array
) -> list[BlockChoice]:
    chains = _describe(hardware, setups, trials)
    work = read_work(hardware, ports, chains)
    candidates = _candidates(hardware, chains, work)
    batches = (slice(at, at + _BATCH) for at in range(0, len(candidates.trial), _BATCH))
    prices = np.concatenate([_price(hardware, work, take(candidates, batch)) for batch in batches])
    prices += _weights_price(hardware, chains)[candidates.trial]

    firsts = candidates.trial.searchsorted(first_trials)
    counts = np.diff(firsts, append=len(prices))
    assert counts.all(), "no block fits the NPU's buffers"
    cheapest = np.flatnonzero(prices == np.minimum.reduceat(prices, firsts).repeat(counts))
    best = take(candidates, cheapest[cheapest.searchsorted(firsts)])
    costs = operation_costs(take(work, best.trial), *best[1:])
    figures = (costs.busy, _constants_bus(hardware, costs), costs.fill, costs.drain)
    rows = np.ceil([*best, *figures]).astype(np.int64).T.tolist()
    return [
        BlockChoice(Block(Shape(height, width, depth), *trials[trial].style[1:]), *cycles)
        for trial, height, width, depth, *cycles in rows
    ]


def _describe(hardware: Hardware, setups: Setups, trials: Sequence[_Trial]) -> Chains:
    """Fill in as much of a register matrix as the cost model reads."""
    draft = setups.draft([trial.number for trial in trials])
    requests = [trial.request for trial in trials]
    rows = (
        (
            *request.piece,
            ifm.shape.depth if isinstance(ifm := request.primitive.ifm, View) else 1,
            request.write_region,
            request.write_bricks,
            request.primitive.writes.stride_x_bytes,
            request.weights_region,
            request.weights_bytes,
        )
        for request in requests
    )
    table = columns(rows, 9)
    input_depths, write_regions, write_bricks, write_strides, *weights = table[3:]
    set_sizes(draft, table[:3], input_depths)
    set_blocks(hardware, draft, [trial.style for trial in trials])
    matrix = draft.matrix
    matrix[OFM.region][draft.lasts] = write_regions
    matrix[OFM.precision][draft.lasts] |= write_bricks * BRICKS
    matrix[OFM.stride_x][draft.lasts] = write_strides
    _describe_reads(draft, requests)
    _describe_weights(hardware, draft, table[2], *weights)

    chains = read_chains(hardware, matrix)
    weight_bits = np.array([trial.weight_bits for trial in trials])
    if weight_bits.any():
        fixed = weight_bits > 0
        sizes_bytes = chains.reading.weight_count * weight_bits // 8
        matrix[Register.WEIGHT_LENGTH][draft.firsts[fixed]] = sizes_bytes[fixed]
        return read_chains(hardware, matrix)
    return chains


def _describe_reads(draft: Draft, requests: Sequence[BlockRequest]) -> None:
    rows = (
        (region, bricks, view.stride_x_bytes)
        for request in requests
        for region, bricks, view in zip(
            request.read_regions, request.read_bricks, request.primitive.reads, strict=True
        )
    )
    regions, bricks, strides = columns(rows, 3)
    for registers, links, reads in draft.inputs:
        draft.matrix[registers.region][links] = regions[reads]
        draft.matrix[registers.precision][links] |= bricks[reads] * BRICKS
        draft.matrix[registers.stride_x][links] = strides[reads]


def _describe_weights(
    hardware: Hardware, draft: Draft, depths: Array, regions: Array, sizes_bytes: Array
) -> None:
    records_bytes = RECORD_BYTES * depths
    for region, length, values in (
        (Register.SCALE_REGION, Register.SCALE_LENGTH, records_bytes),
        (Register.WEIGHT_REGION, Register.WEIGHT_LENGTH, sizes_bytes - records_bytes),
    ):
        users = draft.matrix[length][draft.firsts] != UNUSED
        draft.matrix[region][draft.firsts[users]] = regions[users]
        draft.matrix[length][draft.firsts[users]] = np.maximum(values[users], 1)


def _candidates(hardware: Hardware, chains: Chains, work: Work) -> _Candidates:
    """For each width and depth, take the tallest block that fits, and the shortest that keeps the
    MACs busy. Every side is the least that cuts its axis into that many blocks."""
    geometry = chains.reading.geometry
    limits = hardware.limits(chains.heads, chains.reading)
    by_depth, depths = _depths(geometry.depth, limits)
    by_width, widths = _balanced(geometry.columns.size, limits.width_granule, limits.width)
    width_counts = np.bincount(by_width, minlength=len(geometry.depth))
    pairs, ranks = ragged(width_counts[by_depth])
    trial, depth = by_depth[pairs], depths[pairs]
    width = widths[by_width.searchsorted(trial) + ranks]

    tallest = hardware.tallest(chains.heads, chains.reading, trial, width, depth)
    granule = limits.height_granule[trial]
    most = np.floor(np.minimum(tallest, limits.height[trial]) / granule)
    fits = np.flatnonzero(most >= 1)
    trial, width, depth, granule, most = take((trial, width, depth, granule, most), fits)

    granules = np.ceil(work.height[trial] / granule)
    units = work.units
    enough = units.least_step_cycles / np.maximum(units.microblock_cycles, 1)
    pixels = (enough * units.microblock_height * units.microblock_width)[trial]
    least = np.maximum(np.ceil(pixels / (width * granule)), 1)
    tall = np.ceil(granules / np.ceil(granules / most))
    short = np.ceil(granules / np.maximum(np.floor(granules / least), 1))
    which, is_short = np.nonzero(np.stack([tall > 0, short < tall], axis=1))
    height = np.where(is_short, short[which], tall[which]) * granule[which]
    return _Candidates(trial[which], height, width[which], depth[which])


def _depths(depths: Array, limits: Limits) -> tuple[Array, Array]:
    """A block that does not cover the whole depth ends on a brick."""
    step = np.maximum(limits.depth_granule, BRICK_DEPTH)
    trial, sides = _balanced(depths, step, limits.depth)
    return trial, np.minimum(sides, round_up(depths, limits.depth_granule)[trial])


def _balanced(sizes: Array, granules: Array, largest: Array) -> tuple[Array, Array]:
    counts = ceil_div(sizes, granules)
    trial, ranks = ragged(np.minimum(counts, largest // granules))
    count, side = counts[trial], ranks + 1.0
    keep = np.ceil(count / np.ceil(count / side)) == side
    return trial[keep], (side * granules[trial])[keep]


def _price(hardware: Hardware, work: Work, candidates: _Candidates) -> Array:
    costs = operation_costs(take(work, candidates.trial), *candidates[1:])
    price: Array = costs.busy + _PIPELINE_PRICE * (costs.fill + costs.drain)
    price += _BUS_PRICE * (costs.bus0 + costs.bus1) + _BLOCK_PRICE * costs.blocks
    price += _CONSTANTS_BUS_PRICE * _constants_bus(hardware, costs)
    return price


def _constants_bus(hardware: Hardware, costs: Costs) -> Array:
    return costs.bus1 if hardware.target.constants.bus else costs.bus0


def _weights_price(hardware: Hardware, chains: Chains) -> Array:
    """Wherever an operation reads its weights, they have to leave the constants once."""
    reading = chains.reading
    rate = hardware.channel_bytes_per_cycle("streamed", hardware.target.constants)
    price: Array = _WEIGHT_PRICE * reading.weight_count + reading.weights_bytes / rate
    return price
