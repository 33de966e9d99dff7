"""What only the U85 has: chains, kept accumulators, reordering, indexed transfers and branches."""

import numpy as np
import pytest

from ethosuc.npu.registers import Action
from ethosuc.simulator.errors import StreamError
from tests.support.streams import DATA, Stream, pack

A, B = 4096, 8192
MAP = DATA[:256].reshape(4, 4, 16)
TO_CHAIN = {"OFM_PRECISION": 0x8101, "OFM_REGION": 0}
FROM_CHAIN = {"IFM_PRECISION": 0x8001, "IFM_REGION": 0, "IFM_DEPTH_M1": None}
KEEP = {"ACC_FORMAT": 0x140, "OFM_PRECISION": 0xC101}
ONE_BLOCK = {"OFM_BLK_HEIGHT_M1": 3, "OFM_BLK_WIDTH_M1": 3}


@pytest.fixture
def stream():
    return Stream("ethos-u85-256")


def chain(stream):
    return stream.add(0, 256, 0, **TO_CHAIN)


def gather(stream, *rows, largest=15):
    stream.constants[256:272] = np.array(rows, "<i4").tobytes()
    return stream.dma(
        0, A, 16, DMA0_SRC_REGION=0xA01, DMA0_SIZE0=4, DMA0_SRC_STRIDE0=16, DMA0_DST_STRIDE0=16,
        DMA0_IDX_REGION=0, DMA0_IDX=256, DMA0_IDX_MAX=largest,
    )  # fmt: skip


def test_a_chain_clamps_each_link(stream):
    arena = chain(stream).add(0, 512, A, mode=2, **FROM_CHAIN).run()
    first = (DATA[:256].astype(int) + DATA[256:512]).clip(-128, 127)
    np.testing.assert_array_equal(arena[A : A + 256], (first - DATA[512:768]).clip(-128, 127))


def test_kept_accumulators_add_up(stream):
    arena = stream.copy(0, 0, **KEEP, **ONE_BLOCK).copy(256, A, ACC_FORMAT=0x110, **ONE_BLOCK).run()
    sums = DATA[:256].astype(int) + DATA[256:512]
    np.testing.assert_array_equal(arena[A : A + 256], sums.clip(-128, 127))


def test_reorders_its_output(stream):
    stream.copy(0, A, OFM_PRECISION=0x101 | 3 << 11, OFM_STRIDE_X=4, OFM_WIDTH0_M1=15)
    arena = stream.copy(0, B, OFM_PRECISION=0x101 | 2 << 9).run()
    np.testing.assert_array_equal(arena[A : A + 256], MAP.transpose(1, 2, 0).ravel())
    np.testing.assert_array_equal(arena[B : B + 256], MAP[:, ::-1].ravel())


def test_gathers_rows(stream):
    arena = gather(stream, 3, 0, 15, 3).run()
    np.testing.assert_array_equal(arena[A : A + 64], MAP.reshape(16, 16)[[3, 0, 15, 3]].ravel())


@pytest.mark.parametrize("equal", [False, True])
def test_branches_on_the_last_result(stream, equal):
    stream.add(0, 0 if equal else 1, B, (1, 1, 1), mode=16).kernel_wait()
    branch = len(stream.commands)
    stream.act(Action.BRANCH).copy(0, A)
    stream.commands[branch] = (Action.BRANCH, 1 << 32 | len(pack(stream.commands)))
    assert np.array_equal(stream.run()[A : A + 256], DATA[:256]) != equal


BROKEN = {
    "middle of a chain": chain,
    "cannot come between the links": lambda s: chain(s).kernel_wait(),
    "IFM2_BASE0 must be written again": lambda s: chain(s).add(
        0, 256, A, **FROM_CHAIN, IFM2_BASE0=None
    ),
    "IFM_ZERO_POINT must be written again": lambda s: (
        chain(s).add(0, 0, A, **FROM_CHAIN).copy(0, B, IFM_ZERO_POINT=None)
    ),
    "IFM_DEPTH_M1 cannot be written": lambda s: chain(s).add(
        0, 0, A, **FROM_CHAIN | {"IFM_DEPTH_M1": 15}
    ),
    "must be the first link's": lambda s: chain(s).add(0, 0, A, **FROM_CHAIN, BLOCKDEP=1),
    "at most three feature maps": lambda s: (
        chain(s).add(0, 0, 0, **FROM_CHAIN, **TO_CHAIN).add(0, 0, A, **FROM_CHAIN)
    ),
    "no earlier link wrote": lambda s: chain(s).add(0, 0, A, **FROM_CHAIN | {"IFM_REGION": 1}),
    "outside a chain": lambda s: s.add(0, 0, A, **FROM_CHAIN | {"IFM_DEPTH_M1": 15}),
    "the OFM overlaps IFM2": lambda s: chain(s).add(0, 1024, 272, **FROM_CHAIN),
    "may be at most 0: its IFM2": lambda s: (
        s.copy(0, A, (2, 2, 16))
        .add(0, 0, 0, (2, 2, 16), **TO_CHAIN, BLOCKDEP=1)
        .add(0, A, B, (2, 2, 16), **FROM_CHAIN, BLOCKDEP=1)
    ),
    "must be one block": lambda s: s.copy(0, 0, **KEEP),
    "has kept no accumulators": lambda s: s.copy(0, A, ACC_FORMAT=0x110),
    "cannot run it with the microblock 2x2x8": lambda s: s.copy(0, A, ACC_FORMAT=0x300),
    "both transposed and reversed": lambda s: s.copy(0, A, OFM_PRECISION=0xB01),
    "ELEMENTWISE cannot reverse": lambda s: s.add(0, 0, A, OFM_PRECISION=0x301),
    "OFM_STRIDE_Y is negative": lambda s: s.copy(0, A, OFM_STRIDE_Y=-64),
    "IFM_ZERO_POINT is 1, which int16": lambda s: s.copy(0, A, IFM_PRECISION=5, IFM_ZERO_POINT=1),
    "both BROADCAST 8 and storage 3": lambda s: s.add(0, 0, A, IFM2_BROADCAST=8),
    "input scales must have multiplier 1": lambda s: s.add(0, 0, A, mode=0, IFM_SCALE=2),
    "global scale of exactly 1": lambda s: s.copy(0, A, mode=1, OFM_SCALE=3),
    "index lies outside 0..14": lambda s: gather(s, 0, 1, 2, 15, largest=14),
    "must come before a branch": lambda s: s.copy(0, A).act(Action.BRANCH),
    "no command starts at byte 0x2": lambda s: s.act(Action.BRANCH, 2),
}


@pytest.mark.parametrize("rule", BROKEN)
def test_refuses(stream, rule):
    with pytest.raises(StreamError, match=rule):
        BROKEN[rule](stream).run()
