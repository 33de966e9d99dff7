"""Uses of the hardware that Arm's compiler does not make: each is noticed, and its twin is not."""

import pytest

from ethosuc.simulator.errors import StreamError
from ethosuc.simulator.job import Job
from tests.support.streams import Stream

A, B, C = 4096, 8192, 12288
U55, U85 = "ethos-u55-128", "ethos-u85-256"
TO_CHAIN = {"OFM_PRECISION": 0x8101, "OFM_REGION": 0}
FROM_CHAIN = {"IFM_PRECISION": 0x8001, "IFM_REGION": 0, "IFM_DEPTH_M1": None}
TO_INT32 = {"OFM_PRECISION": 0x105, "OFM_STRIDE_X": 64, "OFM_STRIDE_Y": 256}
FROM_INT16 = {"IFM_PRECISION": 5, "IFM_STRIDE_X": 32, "IFM_STRIDE_Y": 128}
DOUBLED = {"IFM_UPSCALE": 1, "IFM_WIDTH0_M1": 1, "IFM_HEIGHT0_M1": 1, "IFM_HEIGHT1_M1": 1}


def two_apart(stream, blockdep):
    """The second operation's two blocks read the first two of the other's four."""
    return stream.copy(0, A, (8, 2, 16)).copy(A, B, (2, 2, 16), BLOCKDEP=blockdep)


def both_from_chain(stream, unknown):
    second = {"IFM2_PRECISION": 0x8001, "IFM2_REGION": 0} if unknown else {}
    return stream.add(0, 256, 0, **TO_CHAIN).add(0, 512, A, **FROM_CHAIN, **second)


def past_a_full_queue(stream, unknown):
    stream.dma(0, A)
    return (stream if unknown else stream.dma_wait()).dma(256, B).copy(A, C)


# Each makes the unknown use if its second argument is true, and otherwise a known one.
USES = {
    "BLOCKDEP above": (U85, lambda s, on: two_apart(s, 1 + on)),
    "both operands from one chain buffer": (U85, both_from_chain),
    "over a later link's operand": (
        U85,
        lambda s, on: s.add(0, 256, 0, **TO_CHAIN).add(0, 512, 512 if on else 0, **FROM_CHAIN),
    ),
    "less than 16 deep": (
        U85,
        lambda s, on: s.add(0, 256, A, (4, 4, 8), ACC_FORMAT=0x300, OFM_BLK_DEPTH_M1=15 - 8 * on),
    ),
    "channel broadcast": (
        U85,
        lambda s, on: s.add(0, 256, A, IFM2_BROADCAST=4, OFM_BLK_HEIGHT_M1=7 + on),
    ),
    "round naturally": (U85, lambda s, on: s.copy(0, A, mode=1, OFM_SCALE=1 + (not on) * 2**45)),
    "full queue": (U55, past_a_full_queue),
    "from 16 to 32 bits": (U55, lambda s, on: s.copy(0, A, **TO_INT32, **FROM_INT16 if on else {})),
    "MAX pool that upscales": (U55, lambda s, on: s.copy(0, A, mode=int(not on), **DOUBLED)),
    "ACC_FORMAT unset": (U55, lambda s, on: s.add(0, 256, A, ACC_FORMAT=None if on else 0)),
    "left from another": (U55, lambda s, on: s.add(0, 256, A, ACC_FORMAT=int(on))),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("unknown", [False, True])
def test_is_noticed(use, unknown):
    npu, build = USES[use]
    stream = build(Stream(npu), unknown)
    stream.run(job := Job(stream.payload()))
    assert [use in each for each in job.assumptions] == [True] * unknown


def test_a_later_link_that_counts_its_heads_slices_is_a_race():
    def chain(blockdep):
        blocks = {"BLOCKDEP": blockdep, "OFM_BLK_WIDTH_M1": 3, "ACC_FORMAT": 3 << 8}
        stream = Stream(U85).copy(1024, A, OFM_BLK_WIDTH_M1=3)
        stream.copy(0, 0, (4, 4, 1), mode=2, IFM_DEPTH_M1=127, **blocks, **TO_CHAIN)
        return stream.add(
            0, A, B, (4, 4, 1), IFM2_STRIDE_X=16, IFM2_STRIDE_Y=64, **blocks, **FROM_CHAIN
        )

    chain(1).run()
    with pytest.raises(StreamError, match="BLOCKDEP is 2 and may be at most 1"):
        chain(2).run()
