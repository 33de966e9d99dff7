"""Streams that keep every rule of the hardware, and still read the wrong bytes."""

import pytest

from ethosuc.npu.primitives import Shape
from ethosuc.simulator.errors import StreamError
from ethosuc.simulator.job import Job
from ethosuc.simulator.meaning import Access, Given, Intent, Meaning
from tests.support.streams import RECORDS, WEIGHTS, Stream

A, B = 4096, 8192
ROW_BYTES = 64
ROW = (1, 4, 16)


@pytest.fixture(params=["ethos-u55-128", "ethos-u85-256"])
def stream(request):
    return Stream(request.param)


def row(buffer, number):
    return Access(buffer, Shape(*ROW), 1, number * ROW_BYTES, ROW_BYTES, 16)


def run(stream, *intents, results=()):
    """Buffer 0 is the first kibibyte of the arena."""
    stream.run(Job(stream.payload(), Meaning((Given(0, 0, range(1024)),), intents, results)))


def copy_rows(stream, *targets):
    """Copy each row of buffer 0 to an address, as that row of buffer 1."""
    for number, target in enumerate(targets):
        stream.copy(number * ROW_BYTES, target, ROW)
    return [Intent((row(0, number),), row(1, number)) for number in range(len(targets))]


def test_a_row_may_be_overwritten_once_it_is_read(stream):
    run(stream, *copy_rows(stream, A, 0, ROW_BYTES))


def test_a_row_overwritten_too_early_is_caught(stream):
    intents = copy_rows(stream, A, 2 * ROW_BYTES, B)
    stream.run()
    with pytest.raises(StreamError, match="byte 64 of buffer 1 in place of byte 128 of buffer 0"):
        run(stream, *intents)


def test_a_transfer_carries_the_meaning_along(stream):
    stream.dma(0, A).dma_wait().copy(A + ROW_BYTES, B, ROW)
    run(stream, Intent((row(0, 1),), row(1, 0)))
    with pytest.raises(StreamError, match="byte 64 of buffer 0 in place of byte 0 of buffer 0"):
        run(stream, Intent((row(0, 0),), row(1, 0)))


def test_an_output_must_be_whole_at_the_end(stream):
    intents = copy_rows(stream, A, A + ROW_BYTES)
    results = (("scores", range(A, A + 2 * ROW_BYTES)),)
    run(stream, *intents, results=results)
    stream.copy(0, A + ROW_BYTES, ROW)
    with pytest.raises(StreamError, match="'scores' is not whole"):
        run(stream, *intents, Intent((row(0, 0),), row(2, 0)), results=results)


def test_weights_replaced_too_early_are_caught(stream):
    other = Stream(stream.accelerator.name).conv(0, B, weight=2).constants[WEIGHTS:]
    stream.dma(WEIGHTS, A, len(other), DMA0_SRC_REGION=0).dma_wait()
    stream.conv(0, B, WEIGHT_REGION=1, WEIGHT_BASE=A)
    records = bytes(stream.constants[RECORDS : RECORDS + 160])
    maps = (Access(0, Shape(4, 4, 64), 1, 0, 256, 64),), Access(1, Shape(4, 4, 16), 1, 0, 64, 16)
    run(stream, Intent(*maps, (bytes(stream.constants[WEIGHTS:]), records)))
    with pytest.raises(StreamError, match="does not read the weights and scales"):
        run(stream, Intent(*maps, (bytes(other), records)))


def test_the_wrong_table_is_caught(stream):
    stream.load_table().dma_wait().lookup(0, A, shape=ROW)
    run(stream, Intent((row(0, 0),), row(1, 0), table_address=0))
    with pytest.raises(StreamError, match="does not read the table"):
        run(stream, Intent((row(0, 0),), row(1, 0), table_address=256))


def test_a_missing_operation_is_caught(stream):
    intents = copy_rows(stream, A)
    with pytest.raises(StreamError, match="fewer operations"):
        run(stream, *intents, *intents)
