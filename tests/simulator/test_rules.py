"""Each rule of the hardware: a stream that keeps it runs, and one that breaks it is refused."""

import numpy as np
import pytest

from ethosuc.npu.payload import build_payload
from ethosuc.npu.registers import Action
from ethosuc.simulator.errors import StreamError
from ethosuc.simulator.job import Job
from ethosuc.simulator.memory import RUBBISH, Region, Store
from ethosuc.target.types import ACCELERATORS
from tests.support.streams import (
    ARENA_BYTES,
    CONV_SHIFT,
    DATA,
    RECORDS,
    TABLE_ENTRIES,
    WEIGHTS,
    Stream,
    pack,
)

A, B, C = 4096, 8192, 12288  # Free places in the arena.
INT32_OFM = {"OFM_PRECISION": 0x105, "OFM_STRIDE_X": 64, "OFM_STRIDE_Y": 256}


@pytest.fixture(params=["ethos-u55-128", "ethos-u65-256", "ethos-u85-256"])
def stream(request):
    return Stream(request.param)


def refuses(stream, rule):
    with pytest.raises(StreamError, match=rule):
        stream.run()


def test_computes_each_kind_of_operation(stream):
    stream.load_table().dma_wait().copy(0, A).add(0, 256, A + 256).lookup(0, A + 512)
    arena = stream.conv(0, B, weight=-3).run()
    np.testing.assert_array_equal(arena[A : A + 256], DATA[:256])
    sums = DATA[:256].astype(int) + DATA[256:512]
    np.testing.assert_array_equal(arena[A + 256 : A + 512], sums.clip(-128, 127))
    np.testing.assert_array_equal(
        arena[A + 512 : A + 768], TABLE_ENTRIES[DATA[:256].astype(int) + 128]
    )
    sums = -3 * DATA[:1024].reshape(16, 64).sum(axis=1)
    scaled = (sums + (1 << CONV_SHIFT - 1) >> CONV_SHIFT).clip(-128, 127)
    np.testing.assert_array_equal(arena[B : B + 256], scaled.repeat(16))


def test_a_ring_wraps_through_tiles(stream):
    arena = stream.copy(0, A + 128, OFM_HEIGHT0_M1=1, OFM_BASE2=A).run()
    np.testing.assert_array_equal(arena[A : A + 256], np.roll(DATA[:256], 128))


BROKEN = {
    "reads a transfer's target": ("needs DMA_WAIT 0", lambda s: s.dma(0, A).copy(A, B)),
    "overwrites a transfer's source": ("needs DMA_WAIT 0", lambda s: s.dma(0, A).copy(256, 0)),
    "uses a table still loading": ("needs DMA_WAIT 0", lambda s: s.load_table().lookup(0, A)),
    "transfers an operation's output": ("needs KERNEL_WAIT 0", lambda s: s.copy(0, A).dma(A, B)),
    "transfers over an older input": (
        "needs KERNEL_WAIT 1",
        lambda s: s.copy(0, A).copy(256, B).dma(512, 0),
    ),
    "replaces a table in use": (
        "needs KERNEL_WAIT 0",
        lambda s: s.load_table().dma_wait().lookup(0, A).load_table(),
    ),
    "reads fresh scale records": (
        "needs KERNEL_WAIT 0",
        lambda s: s.copy(RECORDS, A, IFM_REGION=0).conv(0, B, SCALE_REGION=1, SCALE_BASE=A),
    ),
    "depends on too few blocks": (
        "BLOCKDEP is 2 and may be at most 1",
        lambda s: s.copy(0, A, (2, 4, 16)).copy(A, B, (2, 4, 16), BLOCKDEP=2),
    ),
    "second operand too early": (
        "BLOCKDEP is 1 and may be at most 0: its IFM2",
        lambda s: s.copy(0, A, (2, 2, 16)).add(0, A, B, (2, 2, 16), BLOCKDEP=1),
    ),
    "oversized block": (
        "does not fit",
        lambda s: s.conv(0, A, OFM_BLK_HEIGHT_M1=31, OFM_BLK_WIDTH_M1=31),
    ),
    "ragged block": ("no multiple of the microblock", lambda s: s.conv(0, A, OFM_BLK_WIDTH_M1=2)),
    "shallow block": ("multiple of 16 deep", lambda s: s.conv(0, A, OFM_BLK_DEPTH_M1=7)),
    "unset register": (
        "needs IFM_UPSCALE, which is not set",
        lambda s: s.copy(0, A, IFM_UPSCALE=None),
    ),
    "unset tile": ("needs OFM_BASE2", lambda s: s.copy(0, A, OFM_HEIGHT0_M1=1)),
    "reserved bits": ("IFM_PRECISION at byte .*reserved bits", lambda s: s.set(IFM_PRECISION=0x21)),
    "reserved value": ("reserved value 15", lambda s: s.add(0, 0, A, mode=15)),
    "unknown command": ("no such command", lambda s: s.act(0x33)),
    "early stop": ("STOP must be the last", lambda s: s.act(Action.STOP, 0xFFFF)),
    "unaligned bricks": (
        "OFM_BASE0 must be a multiple of 16",
        lambda s: s.copy(0, A + 8, OFM_PRECISION=0x141),
    ),
    "unaligned int16": (
        "strides must be multiples of 2",
        lambda s: s.copy(0, A, OFM_PRECISION=0x103, OFM_STRIDE_X=33),
    ),
    "unaligned weights": (
        "must be multiples of 16",
        lambda s: s.conv(0, A, WEIGHT_BASE=WEIGHTS - 8),
    ),
    "zero point": ("IFM_ZERO_POINT is 128", lambda s: s.copy(0, A, IFM_ZERO_POINT=128)),
    "output zero point": ("OFM_ZERO_POINT is -129", lambda s: s.copy(0, A, OFM_ZERO_POINT=-129)),
    "wide clamp": ("clamp -128..200", lambda s: s.copy(0, A, ACTIVATION_MAX=200)),
    "empty clamp": ("clamp 5..4", lambda s: s.copy(0, A, ACTIVATION_MIN=5, ACTIVATION_MAX=4)),
    "mixed operands": ("same type", lambda s: s.add(0, 0, A, IFM2_PRECISION=0)),
    "32-bit convolution": ("32 bits|int32", lambda s: s.conv(0, A, IFM_PRECISION=9)),
    "unequal depths": ("depth is 8 and the OFM's 16", lambda s: s.copy(0, A, IFM_DEPTH_M1=7)),
    "stride 4": ("strides are 1 to 3", lambda s: s.copy(0, A, KERNEL_STRIDE=0x41)),
    "dilated pool": ("only convolutions have dilation", lambda s: s.copy(0, A, KERNEL_STRIDE=8)),
    "never written": ("never written, first at row 2, column 0", lambda s: s.copy(A - 128, B)),
    "copied but never written": ("never written", lambda s: s.dma(A, B).dma_wait().copy(B, C)),
    "past the arena": ("OFM lies outside region 1", lambda s: s.copy(0, ARENA_BYTES - 255)),
    "past the constants": ("IFM lies outside region 0", lambda s: s.copy(512, A, IFM_REGION=0)),
    "absent region": ("region 5, which the job is not given", lambda s: s.copy(0, A, IFM_REGION=5)),
    "writes constants": ("writes to region 0", lambda s: s.copy(0, 0, OFM_REGION=0)),
    "transfers to constants": ("writes to region 0", lambda s: s.dma(0, 0, DMA0_DST_REGION=0)),
    "shifted in place": ("OFM overlaps IFM2", lambda s: s.add(1024, 0, 16)),
    "convolution in place": ("OFM overlaps IFM", lambda s: s.conv(0, 0)),
    "overlapping transfer": ("overlaps its source", lambda s: s.dma(0, 128)),
    "repeated output address": ("share an address", lambda s: s.copy(0, A, OFM_STRIDE_Y=48)),
    "overlapping output tiles": (
        "share an address",
        lambda s: s.copy(0, A, OFM_HEIGHT0_M1=1, OFM_BASE2=A + 64),
    ),
    "table not loaded": ("not loaded", lambda s: s.lookup(0, A)),
    "too few weights": ("weight stream is wrong", lambda s: s.conv(0, A, count=1016)),
    "too many weights": ("weight stream is wrong", lambda s: s.conv(0, A, count=1032)),
    "too few records": (
        "records take 160 bytes, not 144",
        lambda s: s.conv(0, A, SCALE_LENGTH=144),
    ),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_refuses(stream, fault):
    rule, build = BROKEN[fault]
    refuses(build(stream), rule)


SOUND = {
    "waits for a transfer": lambda s: s.dma(0, A).dma_wait().copy(A, B),
    "waits for an operation": lambda s: s.copy(0, A).kernel_wait().dma(A, B),
    "waits for the older operation": lambda s: s.copy(0, A).copy(256, B).kernel_wait(1).dma(512, 0),
    "two operations later": lambda s: s.copy(0, A).copy(0, B).copy(0, C).dma(A, A + 256),
    "largest block dependency": lambda s: s.copy(0, A, (2, 4, 16)).copy(
        A, B, (2, 4, 16), BLOCKDEP=1
    ),
    "overwrites the last input": lambda s: s.copy(0, A).copy(256, 0, BLOCKDEP=3),
    "exactly in place": lambda s: s.add(0, 256, 256).copy(0, 0),
    "interleaved with its input": lambda s: s.copy(
        0, 16, IFM_STRIDE_X=32, IFM_STRIDE_Y=128, OFM_STRIDE_X=32, OFM_STRIDE_Y=128
    ),
}


@pytest.mark.parametrize("case", SOUND)
def test_accepts(stream, case):
    job = Job(SOUND[case](stream).payload())
    assert (stream.run(job) != stream.__class__(stream.accelerator.name).run()).any()
    assert not job.assumptions


def test_a_halo_counts_towards_the_block_dependency(stream):
    """The first block's windows reach into all four of the earlier blocks."""
    window = {"KERNEL_HEIGHT_M1": 2, "KERNEL_WIDTH_M1": 2, "IFM_PAD_BOTTOM": 2, "IFM_PAD_RIGHT": 2}
    refuses(stream.copy(0, A).copy(A, B, mode=0, BLOCKDEP=1, **window), "may be at most 0")


def test_transfers_overlap_only_where_the_queue_is_deep(stream):
    stream.dma(0, A).dma(A, B)
    if stream.accelerator.family == "u55":
        np.testing.assert_array_equal(stream.run()[B : B + 256], DATA[:256])
    else:
        refuses(stream, "needs DMA_WAIT 0")


def test_accumulators_overflow(stream):
    wide = {"IFM_PRECISION": 9, "IFM_STRIDE_X": 64, "IFM_STRIDE_Y": 256, "OFM_DEPTH_M1": 0}
    extra = (
        {"ACC_FORMAT": 3 << 8}
        if stream.is_u85
        else {"IFM_IB_END": 10 if stream.accelerator.macs == 128 else 18}
    )
    refuses(stream.copy(0, A, mode=2, **wide, **extra), "overflows the 32-bit accumulators")


def test_unused_brick_lanes_become_rubbish(stream):
    stream.copy(0, 1024, (4, 4, 8), OFM_PRECISION=0x141, OFM_STRIDE_Y=64)
    bricks = stream.run()[1024:1280].reshape(16, 16)
    np.testing.assert_array_equal(bricks[:, :8].ravel(), DATA[:128])
    assert (bricks[:, 8:].view(np.uint8) == RUBBISH).all()
    refuses(stream.copy(1024, A), "never written, first at row 0, column 0, channel 8")


def test_hazards_are_judged_across_aliased_regions(stream):
    arena = Store.holding(np.zeros(1024, np.uint8))
    job = Job(stream.dma(0, 0, DMA0_DST_REGION=2).copy(512, 256).payload())
    job.run([Region(arena, 0, 0), Region.whole(arena), Region(arena, 768, 256)])
    with pytest.raises(StreamError, match="needs DMA_WAIT 0"):
        job.run([Region(arena, 0, 0), Region.whole(arena), Region(arena, 512, 256)])


def test_unconfirmed_uses_are_named(stream):
    job = Job(stream.copy(0, A, IFM_STRIDE_X=0).payload())
    stream.run(job)
    assert list(job.assumptions) == ["zero or overlapping strides in an input"]


def test_refuses_payloads_that_the_driver_would(stream):
    payload = stream.copy(0, A).payload()
    with pytest.raises(StreamError, match="not for ethos-u55-32"):
        Job(payload, npu=ACCELERATORS["ethos-u55-32"])
    with pytest.raises(StreamError, match="architecture version"):
        Job(payload[:15] + b"\x30" + payload[16:])
    with pytest.raises(StreamError, match="do not start on 16 bytes"):
        Job(payload[:16] + payload[20:])
    with pytest.raises(StreamError, match="without STOP"):
        stream.run(Job(build_payload(stream.accelerator, pack(stream.commands))))


def test_u55_rules():
    def u55(npu="ethos-u55-128"):
        return Stream(npu)

    refuses(u55().copy(0, A, AB_START=16), "do not make room")
    refuses(u55().copy(0, A, IFM_IB_END=4), "do not make room")
    refuses(u55().add(0, 0, A, IFM2_IB_START=20), "do not make room")
    refuses(u55().add(0, 0, A, IFM2_IB_START=4), "do not make room")
    refuses(u55().dma(8, A), "multiples of 16")
    refuses(u55().dma(0, 0, DMA0_DST_REGION=0x103), "within the table area")
    refuses(u55().add(0, 0, A, OFM_SCALE=3, **INT32_OFM), "can only shift")
    refuses(u55().add(0, 0, A, mode=8), "needs 32-bit input")
    refuses(u55().set(PARALLEL_MODE=0), "no such command")
    refuses(u55("ethos-u65-512").copy(0, A), "PARALLEL_MODE must be 1")


def test_a_roomier_layout_of_the_banks_is_unconfirmed():
    stream = Stream("ethos-u55-128").copy(0, A, IFM_IB_END=8)
    job = Job(stream.payload())
    stream.run(job)
    assert list(job.assumptions) == ["a layout of the banks other than Vela's"]


def test_small_u55s_lend_their_table_area():
    def after_a_lookup():
        return Stream("ethos-u55-64").load_table().dma_wait().lookup(0, A)

    after_a_lookup().lookup(0, B).copy(0, C).run()
    refuses(after_a_lookup().copy(0, B).lookup(0, C), "not loaded, or destroyed")
    refuses(after_a_lookup().copy(0, B, BLOCKDEP=1), "needs BLOCKDEP 0")
    refuses(Stream("ethos-u55-64").copy(0, A).load_table(), "needs KERNEL_WAIT 0")
