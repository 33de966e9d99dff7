"""The cycle model against figures worked by hand from docs/cycles.md."""

import numpy as np
import pytest

from ethosuc.errors import EthosucError
from ethosuc.npu.commands import ARENA_REGION, CONSTANTS_REGION, Block, Transfer
from ethosuc.npu.estimate import stream_cycles
from ethosuc.npu.generation import generation_for
from ethosuc.npu.payload import build_payload
from ethosuc.npu.primitives import Kernel, Op, Primitive, Shape
from ethosuc.target.resolve import resolve_target
from tests.support.npu_jobs import HandJob, chained, unit_scales

LATENCIES = 400  # At most, to fill and drain the pipeline around the small blocks used here.


def convolution(job, size, inputs, outputs, taps=1, op=Op.CONV):
    source = job.buffer((size + taps - 1, size + taps - 1, inputs), bricks=True)
    shape = (outputs, taps, taps, inputs if op is Op.CONV else 1)
    return Primitive(
        op,
        job.buffer((size, size, outputs), bricks=True),
        source,
        kernel=Kernel(taps, taps),
        weights=np.random.default_rng(0).integers(-127, 128, shape).astype(np.int16),
        channel_scales=unit_scales(outputs),
    )


def last_operation(job):
    """Cost the last command alone, as if its weights had long been in place."""
    job.commands = job.commands[-1:]
    stream = job.emit()
    return stream.cycles, stream.command_bounds[0]


@pytest.mark.parametrize(
    ("accelerator", "block"),
    [
        ("ethos-u55-128", Block(Shape(4, 8, 32))),
        ("ethos-u65-512", Block(Shape(8, 8, 64))),
        ("ethos-u85-256", Block(Shape(8, 8, 32), microblock=Shape(2, 2, 8))),
    ],
)
def test_a_large_block_keeps_every_mac_busy(accelerator, block):
    job = HandJob(accelerator)
    job.generation = generation_for(job.target._replace(arena=job.target.fast or job.target.arena))
    job.add(convolution(job, 32, 64, 64, 3), block, job.reserve(65536))
    cycles, bound = last_operation(job)
    products = 32 * 32 * 64 * 64 * 9
    assert 1 < cycles * job.target.accelerator.macs / products < 1.02 and bound == "MACs"


def test_a_small_block_waits_for_the_weight_decoder():
    job = HandJob("ethos-u55-128")
    job.add(convolution(job, 16, 64, 64), Block(Shape(2, 2, 64)), job.reserve(8192))
    # 64 positions, each decoding 64 x 64 weights at 8 a cycle; reading them takes a little longer.
    weights_bytes = len(job.commands[-1].weights.encoded.data)
    cycles, bound = last_operation(job)
    assert 0 < cycles - (64 * weights_bytes + 2 * 16 * 16 * 64) // 8 < LATENCIES
    assert cycles > 64 * 64 * 64 // 8 and bound == "SRAM"


@pytest.mark.parametrize(("height", "positions"), [(8, 1), (4, 2), (3, 3)])
def test_weights_are_read_again_for_each_block_position(height, positions):
    job = HandJob("ethos-u55-128")
    job.add(convolution(job, 8, 512, 16), Block(Shape(height, 8, 16)))
    stream, weights_bytes = job.emit(), len(job.commands[0].weights.encoded.data)
    command_bytes = len(stream.payload) - 36
    assert 0 < stream.cycles - (positions * weights_bytes + command_bytes) < 2 * LATENCIES
    assert stream.command_bounds == ("flash",)


def test_short_runs_cost_whole_bursts():
    job = HandJob("ethos-u55-128")
    source, result = job.buffer((32, 32, 16)), job.buffer((32, 32, 16))
    primitive = Primitive(Op.MAX_POOL, result, source)
    job.add(primitive, Block(Shape(1, 32, 16)))
    whole, _ = last_operation(job)
    (operation,) = job.commands
    one = [each._replace(shape=Shape(32, 32, 1)) for each in (*operation.reads, operation.writes)]
    job.commands = [operation._replace(reads=tuple(one[:1]), writes=one[1])]
    assert 0 < whole - 2 * 32 * 32 * 16 // 8 < LATENCIES
    assert 0 < last_operation(job)[0] - 2 * 32 * 32 * 32 // 8 < LATENCIES


def test_a_prefetch_hides_behind_an_operation_unless_they_share_a_bus():
    def cycles(weights_in_flash, prefetch_bytes):
        job = HandJob("ethos-u55-128")
        primitive = convolution(job, 6, 64, 64, 3)
        job.add(primitive, Block(Shape(6, 6, 16)), None if weights_in_flash else job.reserve(65536))
        target = job.reserve(prefetch_bytes)
        prefetch = Transfer(CONSTANTS_REGION, 0, ARENA_REGION, target, prefetch_bytes)
        job.commands = [prefetch, job.commands[-1]]
        return job.emit().cycles

    assert cycles(False, 8192) - cycles(False, 16) < 100
    assert abs(cycles(True, 8192) - cycles(True, 16) - 8192) < 2 * LATENCIES


def test_a_dependency_drains_the_pipeline():
    def cycles(dependent):
        job = HandJob("ethos-u55-128")
        source, middle, result = (job.buffer((4, 16, 32), bricks=True) for _ in range(3))
        job.add(Primitive(Op.ABS, middle, source), Block(source.shape))
        job.add(Primitive(Op.ABS, result, middle if dependent else source), Block(source.shape))
        return job.emit().cycles

    output, fetch, latencies = 2048 // 2, 2048 // 8, 32 + 32
    assert cycles(True) - cycles(False) == output + fetch + latencies


def test_the_links_of_a_chain_take_turns_in_the_output_unit():
    job = HandJob("ethos-u85-256")
    source, link = job.buffer((64, 64, 16), bricks=True), chained((64, 64, 16))
    tail = (Primitive(Op.ABS, link, link), Primitive(Op.ABS, job.buffer(link.shape), link))
    job.add(
        Primitive(Op.ABS, link, source, chain=tail), Block(Shape(1, 16, 16), False, Shape(1, 2, 16))
    )
    assert 0 < job.emit().cycles - 3 * 64 * 64 * 16 // 4 < LATENCIES


def test_one_u85_channel_cannot_fill_dram():
    job = HandJob("ethos-u85-256")
    job.commands.append(Transfer(CONSTANTS_REGION, 0, ARENA_REGION, 0, 100_000))
    assert job.emit().cycles == pytest.approx(100_000 / (0.8 * 104 * 16 / 500) + 500, abs=1)
    assert job.generation.transfer_cycles(100_000) == pytest.approx(job.emit().cycles, abs=1)


def test_a_stream_for_another_npu_is_refused():
    payload = HandJob("ethos-u55-128").emit().payload
    with pytest.raises(EthosucError, match="for ethos-u55-128, not ethos-u55-256"):
        stream_cycles(payload, resolve_target("ethos-u55-256"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("accelerator", ["ethos-u65-512", "ethos-u85-1024"])
def test_any_commands_at_all_can_be_costed(accelerator):
    target, chance = resolve_target(accelerator), np.random.default_rng(0)
    codes = [*range(0x100, 0x190), *range(0x4000, 0x40A0), *[2, 3, 5, 6, 7, 0x10, 0x11, 0x12] * 8]
    for size in (0, 1, 10, 100, 1000, 3000) * 5:
        parameters = chance.integers(0, 1 << 16, size) >> chance.choice([0, 8, 15, 16], size)
        words = (chance.choice(codes, size) | parameters << 16).astype("<u4")
        assert stream_cycles(build_payload(target.accelerator, words.tobytes()), target) >= 0
