"""Whatever a damaged stream holds, the simulator runs it or refuses it, and never fails itself."""

import contextlib
import random

import pytest

from ethosuc.simulator.disassemble import disassemble
from ethosuc.simulator.errors import StreamError
from tests.support.streams import Stream


def damage(npu, seed):
    draw = random.Random(seed)
    stream = Stream(npu).load_table().dma(0, 4096).dma_wait().lookup(4096, 5120)
    stream.add(0, 5120, 6144).conv(0, 7168).copy(7168, 8192, mode=0)
    for _ in range(draw.randint(1, 3)):
        index = draw.randrange(len(stream.commands))
        code, value = stream.commands[index]
        stream.commands[index] = code, value ^ 1 << draw.randrange(draw.choice((4, 8, 16)))
    return stream


@pytest.mark.parametrize("npu", ["ethos-u55-128", "ethos-u65-256", "ethos-u85-256"])
def test_flipped_bits(npu, seeds=range(300)):
    survivors = 0
    for seed in seeds:
        stream = damage(npu, seed)
        assert "STOP" in list(disassemble(stream.payload()))[-1]
        with contextlib.suppress(StreamError):
            stream.run()
            survivors += 1
    assert 0 < survivors < len(seeds) / 2
