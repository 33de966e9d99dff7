"""Random streams must be safe, and have no wait or block dependency that could be looser."""

import random
import struct

import numpy as np
import pytest

from ethosuc.graph.dtype import DType
from ethosuc.npu.commands import ARENA_REGION, CONSTANTS_REGION, Transfer
from ethosuc.npu.estimate import stream_cycles
from ethosuc.npu.payload import build_payload
from ethosuc.npu.primitives import Kernel, Op, Padding, Primitive, Scalar, Shape, Table
from ethosuc.npu.registers import Action, CommonRegister
from ethosuc.simulator.errors import StreamError
from ethosuc.target.types import ACCELERATORS
from tests.support.npu_jobs import HandJob, chained, commands_of, unit_scales

OPERATIONS = (Action.CONV, Action.DEPTHWISE, Action.POOL, Action.ELEMENTWISE)
TABLES = [Table("direct", DType.INT8, bytes([value]) * 256) for value in range(11)]


def random_buffer(job, chance, shape):
    wrap_row = chance.choice([None, chance.randint(1, shape[0])])
    return job.buffer(shape, bricks=chance.random() < 0.5, wrap_row=wrap_row)


def random_window(job, chance, ifm):
    op = chance.choice([Op.CONV, Op.DEPTHWISE, Op.MAX_POOL])
    taps, stride = chance.choice([(1, 1), (3, 1), (3, 2)])
    pad = taps // 2
    height, width = ((size - 1) // stride + 1 for size in ifm.shape[:2])
    after = [(n - 1) * stride + taps - pad - m for n, m in zip((height, width), ifm.shape)]  # noqa: B905
    depth = chance.choice([8, 24, 72]) if op is Op.CONV else ifm.shape.depth
    ofm = random_buffer(job, chance, (height, width, depth))
    primitive = Primitive(
        op, ofm, ifm, None, Kernel(taps, taps, stride, stride), Padding(pad, pad, *after)
    )
    if op is Op.MAX_POOL:
        return primitive
    weights = np.ones((depth, taps, taps, ifm.shape.depth if op is Op.CONV else 1), np.int16)
    return primitive._replace(weights=weights, channel_scales=unit_scales(depth))


def random_job(accelerator, seed):
    chance, job = random.Random(seed), HandJob(accelerator)
    weight_buffers = [None, job.reserve(16384), job.reserve(16384)]
    made = [random_buffer(job, chance, (24, 13, 40))]
    for _ in range(10):
        ifm = chance.choice(made[-1:] * 3 + made)
        if chance.random() < 0.5:
            first = chance.randrange(ifm.shape.height)
            ifm = job.rows(ifm, first, chance.randint(first + 1, ifm.shape.height))
        if chance.random() < 0.6:
            primitive = random_window(job, chance, ifm)
        else:
            other = chance.choice([ifm, Scalar(DType.INT8, 1), job.buffer((1, 1, ifm.shape.depth))])
            primitive = Primitive(Op.SUB, random_buffer(job, chance, ifm.shape), other, ifm)
        if chance.random() < 0.5:
            primitive = primitive._replace(table=chance.choice(TABLES))
        if "u85" in accelerator and chance.random() < 0.3:
            ofm, link = primitive.ofm, chained(primitive.ofm.shape)
            twins = [Scalar(DType.INT8, 1), *(view for view in made if view.shape == ofm.shape)]
            tail = Primitive(Op.ADD, ofm, twins[-1], link, table=chance.choice([None, *TABLES]))
            primitive = primitive._replace(ofm=link, chain=(tail,))
        made.append(job.add(primitive, weights_buffer=chance.choice(weight_buffers)))
    return job


def with_words(job, payload, offset, remove, *words):
    added = struct.pack(f"<{len(words)}I", *words)
    commands = payload[32:offset] + added + payload[offset + 4 * remove :]
    return build_payload(job.target.accelerator, commands)


@pytest.mark.parametrize("accelerator", ACCELERATORS)
def test_random_streams_are_safe_and_costed_alike_when_decoded(accelerator):
    for seed in range(3):
        job = random_job(accelerator, f"{accelerator} {seed}")
        stream = job.emit()
        job.run(stream.payload)
        assert stream.cycles == stream_cycles(stream.payload, job.target)
        assert stream.cycles == sum(stream.command_cycles)
        assert len(stream.command_bounds) == len(job.commands)


@pytest.mark.parametrize("accelerator", ["ethos-u55-32", "ethos-u65-256", "ethos-u85-256"])
def test_no_wait_could_be_looser(accelerator):
    job = random_job(accelerator, 1)
    payload = job.emit().payload
    actions = [c for c in commands_of(payload) if c[1] < 0x100]
    waits = [
        command
        for index, command in enumerate(actions)
        if command[1] in (Action.DMA_WAIT, Action.KERNEL_WAIT)
        # The others may only be keeping the queue of transfers from being full.
        if command[1] == Action.KERNEL_WAIT or actions[index + 1][1] in OPERATIONS
    ]
    assert waits
    for offset, code, unfinished in waits:
        looser = [code | unfinished + 1 << 16] * (unfinished == 0)
        with pytest.raises(StreamError, match="WAIT"):
            job.run(with_words(job, payload, offset, 1, *looser))


@pytest.mark.parametrize(("accelerator", "room"), [("u55-32", 1), ("u65-256", 2), ("u85-256", 4)])
def test_no_transfer_finds_its_queue_full(accelerator, room):
    job, unfinished = HandJob(f"ethos-{accelerator}"), []
    for _ in range(6):
        job.commands.append(Transfer(CONSTANTS_REGION, 0, ARENA_REGION, job.reserve(16), 16))
    for _, code, parameter in commands_of(job.emit().payload):
        before = unfinished[-1] if unfinished else 0
        unfinished.append(
            parameter if code == Action.DMA_WAIT else before + (code == Action.DMA_START)
        )
    assert max(unfinished) == room


@pytest.mark.parametrize("accelerator", ["ethos-u55-128", "ethos-u65-512", "ethos-u85-256"])
def test_no_block_dependency_could_be_larger(accelerator):
    most, seen = 7 if "u85" in accelerator else 3, set()
    for seed in range(4):
        job = random_job(accelerator, seed)
        job.commands = [c for c in job.commands if isinstance(c, Transfer) or not c.primitive.chain]
        payload = job.emit().payload
        waited = False
        for offset, code, parameter in commands_of(payload):
            if code == CommonRegister.BLOCKDEP:
                blockdep = parameter
            waited |= (code, parameter) == (Action.KERNEL_WAIT, 0)
            if code in OPERATIONS:
                if blockdep < most and not waited:
                    seen.add(blockdep)
                    raised, restored = (
                        CommonRegister.BLOCKDEP | blockdep + n << 16 for n in (1, 0)
                    )
                    words = raised, code | parameter << 16, restored
                    with pytest.raises(StreamError, match="BLOCKDEP"):
                        job.run(with_words(job, payload, offset, 1, *words))
                waited = False
    assert len(seen) > 1


@pytest.mark.parametrize("accelerator", ["ethos-u55-64", "ethos-u85-256"])
def test_jobs_emitted_together_do_not_depend_on_each_other(accelerator):
    job = random_job(accelerator, 5)
    copy = Transfer(CONSTANTS_REGION, 0, ARENA_REGION, 0, 16)
    jobs = [job.commands, [copy], job.commands, []]
    for commands, stream in zip(jobs, job.generation.emit_jobs(jobs), strict=True):
        job.run(stream.payload)
        assert stream.cycles == stream_cycles(stream.payload, job.target)
        assert stream.cycles == pytest.approx(job.generation.emit_jobs([commands])[0].cycles, 0.01)


@pytest.mark.parametrize("case", ["plain", "broadcast", "reversed"])
def test_undocumented_orders_get_no_block_dependency(case):
    job = HandJob("ethos-u85-256")
    source, middle = job.buffer((64, 64, 16)), job.buffer((64, 64, 16))
    job.add(Primitive(Op.MAX_POOL, middle, source, reorder="-W" if case == "reversed" else "HWC"))
    other = job.rows(middle, 0, 1) if case == "broadcast" else middle
    job.add(Primitive(Op.ADD, job.buffer(source.shape), source, other))
    commands = commands_of(job.emit().payload)
    *_, last = (value for _, code, value in commands if code == CommonRegister.BLOCKDEP)
    assert (last > 0) == (case == "plain")


def test_a_later_link_of_a_chain_counts_blocks_and_not_its_heads_slices():
    job, block = HandJob("ethos-u85-256"), Shape(2, 4, 16)
    source, other = job.buffer((4, 4, 256)), job.buffer((4, 4, 16))
    copy = Primitive(Op.MAX_POOL, other, job.buffer(other.shape))
    job.add(copy, job.choice(copy).style._replace(shape=block))
    link = chained(other.shape)
    head = Primitive(
        Op.CONV, link, source, weights=np.ones((16, 1, 1, 256), np.int16),
        channel_scales=unit_scales(16),
        chain=(Primitive(Op.ADD, job.buffer(other.shape), link, other),),
    )  # fmt: skip
    job.add(head, job.choice(head).style._replace(shape=block))
    commands = commands_of(job.emit().payload)
    assert [value for _, code, value in commands if code == CommonRegister.BLOCKDEP][-1] == 1
    job.run()


def count(payload, wanted):
    return sum(code == wanted for _, code, _ in commands_of(payload))


def looking_up(job, tables):
    source = job.buffer((2, 4, 16))
    for table in tables:
        job.add(Primitive(Op.SUM_POOL, job.buffer(source.shape), source, table=table))


def test_a_table_is_loaded_once_while_there_is_room():
    job = HandJob("ethos-u55-128")
    looking_up(job, [*TABLES[:8], None] * 3)
    payload = job.emit().payload
    assert (count(payload, Action.DMA_START), count(payload, Action.KERNEL_WAIT)) == (8, 0)


def test_the_table_that_is_needed_latest_makes_way():
    job = HandJob("ethos-u55-128")
    looking_up(job, TABLES[:9] * 2)
    assert count(job.emit().payload, Action.DMA_START) == 10
    job.run()


def test_with_16_banks_an_operation_without_a_table_destroys_them():
    job = HandJob("ethos-u55-64")
    looking_up(job, [TABLES[0], TABLES[0], None, TABLES[0]])
    assert count(job.emit().payload, Action.DMA_START) == 2
    job.run()


def test_a_table_does_not_queue_behind_a_prefetch():
    job = HandJob("ethos-u55-128")
    far = job.constant(bytes(4096)), ARENA_REGION, job.reserve(4096)
    job.commands.append(Transfer(CONSTANTS_REGION, *far, 4096))
    looking_up(job, [None, None, None, TABLES[0]])
    commands = commands_of(job.emit().payload)
    targets = [
        parameter for _, code, parameter in commands if code == CommonRegister.DMA0_DST_REGION
    ]
    assert targets == [0x103, ARENA_REGION]


@pytest.mark.parametrize(("operations", "waits"), [(1, []), (2, [1]), (3, [1])])
def test_a_transfer_that_is_held_back_waits_for_all_but_the_last_operation(operations, waits):
    job = HandJob("ethos-u65-256")
    looking_up(job, [None] * operations)
    for _ in range(2):
        job.commands.append(Transfer(CONSTANTS_REGION, 0, ARENA_REGION, job.reserve(16), 16, True))
    commands = commands_of(job.emit().payload)
    assert [parameter for _, code, parameter in commands if code == Action.KERNEL_WAIT] == waits


def test_a_prefetch_between_a_rings_two_parts_needs_no_wait():
    job = HandJob("ethos-u55-128")
    ring = job.buffer((8, 4, 16), wrap_row=4)
    ends = job.rows(ring, 3, 5)  # Its last row in memory, then its first.
    job.add(Primitive(Op.SUM_POOL, job.buffer(ends.shape), ends))
    middle = job.map(ring).address
    job.commands.append(
        Transfer(CONSTANTS_REGION, job.constant(bytes(64)), ARENA_REGION, middle, 64)
    )
    assert count(job.emit().payload, Action.KERNEL_WAIT) == 0
    job.run()


def test_a_further_stripe_takes_only_two_addresses():
    sizes = []
    for stripes in (2, 3):
        job = HandJob("ethos-u55-128")
        source, result = job.buffer((9, 5, 3)), job.buffer((9, 5, 3))
        for top in range(0, 3 * stripes, 3):
            job.add(
                Primitive(Op.ABS, job.rows(result, top, top + 3), job.rows(source, top, top + 3))
            )
        sizes.append(len(job.emit().payload))
    assert sizes[1] - sizes[0] == 8 + 8 + 4


def test_a_job_may_be_a_lone_transfer():
    job = HandJob("ethos-u65-256")
    source, result = (
        job.holding(np.arange(16, dtype=np.int8).reshape(1, 1, 16)),
        job.buffer((1, 1, 16)),
    )
    addresses = job.map(source).address, job.map(result).address
    job.commands.append(Transfer(ARENA_REGION, addresses[0], ARENA_REGION, addresses[1], 16))
    assert job.result(result).ravel().tolist() == list(range(16))
    assert job.emit().cycles > 0


def test_a_block_that_is_too_large_is_a_loud_bug():
    job = HandJob("ethos-u55-32")
    source = job.buffer((32, 32, 32))
    primitive = Primitive(Op.MAX_POOL, job.buffer(source.shape), source)
    job.add(primitive, job.choice(primitive).style._replace(shape=Shape(32, 32, 32)))
    with pytest.raises(AssertionError, match="too large"):
        job.emit()
