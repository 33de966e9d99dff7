"""Chosen blocks must be legal, also for smaller pieces, and about as fast as any."""

import itertools
import random

import numpy as np
import pytest

from ethosuc.npu.commands import ARENA_REGION, CONSTANTS_REGION, Block
from ethosuc.npu.cycles.work import read_chains
from ethosuc.npu.generation import hardware_for
from ethosuc.npu.payload import parse_payload
from ethosuc.npu.primitives import Kernel, Op, Primitive, Shape
from ethosuc.npu.stream import unpack
from ethosuc.target.types import ACCELERATORS
from tests.support.npu_jobs import HandJob, unit_scales


def windowed(job, op, shape, kernel, inputs, dtype="int8", weights=None):
    height, width, depth = shape
    rows = (height - 1) * kernel.stride_y + kernel.reach_y
    columns = (width - 1) * kernel.stride_x + kernel.reach_x
    source = job.buffer((rows, columns, inputs if op is Op.CONV else depth), dtype)
    primitive = Primitive(op, job.buffer(shape, dtype), source, kernel=kernel)
    if op not in (Op.CONV, Op.DEPTHWISE):
        return primitive
    if weights is None:
        size = (depth, kernel.height, kernel.width, inputs if op is Op.CONV else 1)
        weights = np.random.default_rng(0).integers(-127, 128, size).astype(np.int16)
    return primitive._replace(
        weights=weights, channel_scales=unit_scales(depth), wide_accumulators=dtype == "int16"
    )


@pytest.mark.parametrize("accelerator", ACCELERATORS)
def test_blocks_are_legal_for_awkward_shapes_and_their_stripes(accelerator):
    chance, job = random.Random(accelerator), HandJob(accelerator)
    for op in (Op.CONV, Op.CONV, Op.DEPTHWISE, Op.MAX_POOL, Op.ABS) * 2:
        shape = [chance.choice(sizes) for sizes in ((1, 2, 7), (1, 6, 11), (1, 17, 136))]
        taps = [chance.choice((1, 3, 9)) for _ in "yx"]
        strides = [chance.randint(1, 3) for _ in "yx"]
        kernel = Kernel() if op is Op.ABS else Kernel(*taps, *strides)
        inputs, dtype = chance.choice((1, 9, 70)), chance.choice(("int8", "int16"))
        primitive = windowed(job, op, shape, kernel, inputs, dtype)
        job.add(primitive)
        stripe = {
            "ofm": job.rows(primitive.ofm, 0, 1),
            "ifm": job.rows(primitive.ifm, 0, kernel.height),
        }
        job.add(primitive._replace(**stripe), job.commands[-1].block)
    job.run()

    # The cycle model counts the weights, padding included, without seeing them.
    hardware, commands = hardware_for(job.target), parse_payload(job.emit().payload).commands
    listing, _ = unpack(commands, hardware.operation_rows, hardware.transfer_rows)
    counts = [each.weights.encoded.weight_count if each.weights else 0 for each in job.commands]
    if hardware.cores == 1:  # Two cores pad their halves separately.
        assert read_chains(hardware, listing.operations).reading.weight_count.tolist() == counts


def test_no_legal_block_is_much_faster_than_the_chosen_one():
    job = HandJob("ethos-u55-128")
    job.add(
        windowed(job, Op.CONV, (10, 12, 48), Kernel(3, 3), 32), weights_buffer=job.reserve(1 << 15)
    )
    operation = job.commands[-1]
    choice = job.choice(operation.primitive, ARENA_REGION)

    def cycles(block, repeats=8):
        try:
            return job.emit([operation._replace(block=block)] * repeats).cycles
        except AssertionError:  # It does not fit.
            return np.inf

    shapes = itertools.product(range(1, 11), range(2, 14, 2), (16, 32, 48))
    assert cycles(choice.style) <= 1.01 * min(cycles(Block(Shape(*shape))) for shape in shapes)
    promised = choice.cycles + choice.fill_cycles + choice.drain_cycles
    assert cycles(choice.style, 1) == pytest.approx(promised, abs=3)


def test_weights_in_flash_are_read_once_where_one_block_can_cover_the_map():
    job = HandJob("ethos-u55-128")
    primitive = windowed(job, Op.CONV, (7, 7, 160), Kernel(), 256)
    choice, sizes_bytes = job.choice(primitive), job.generation.estimate_weights_bytes([primitive])
    assert choice.style.shape[:2] == (7, 8)
    assert choice.cycles == choice.constants_bus_cycles == sizes_bytes[0]


def test_a_batch_gets_the_answers_of_single_requests():
    job = HandJob("ethos-u85-512")
    shapes = ((5, 40, 16), (1, 1, 300), (5, 40, 16))
    ops = (Op.CONV, Op.DEPTHWISE, Op.ABS)
    primitives = [windowed(job, op, s, Kernel(), 24) for op in ops for s in shapes]
    regions = CONSTANTS_REGION, ARENA_REGION
    batch = job.choose(*primitives, weights_regions=regions)
    for (row, region), (column, each) in itertools.product(*map(enumerate, (regions, primitives))):
        single = job.choose(each, weights_regions=[region])
        assert [field[row, column] for field in batch] == [field.item() for field in single]


def test_the_u85s_weight_formats_are_used_where_they_pay():
    job = HandJob("ethos-u85-256")
    dense = np.random.default_rng(0).integers(-127, 128, (64, 1, 1, 256)).astype(np.int16)

    def block(shape, weights, **changes):
        primitive = windowed(job, Op.CONV, shape, Kernel(), 256, weights=weights)
        choice = job.choice(primitive, **changes)
        job.add(primitive, choice.style)
        return choice.style.fast_weights, choice.style.sparse_weights

    assert block((1, 1, 64), dense // 8) == (False, False)  # Bound by DRAM.
    assert block((2, 2, 64), dense, weights_region=ARENA_REGION) == (True, False)
    assert block((16, 16, 64), dense * (np.arange(256) % 4 < 2), weights_region=ARENA_REGION)[1]
    job.run()
