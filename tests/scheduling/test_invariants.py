"""What a WHILE hands round unchanged is stored once, and stays intact."""

import pytest

from tests.support.builder import ModelBuilder
from tests.support.check import assert_exact


def loop(b, total, sequence, step):
    """Return the total after three turns of `step`, and the sequence as the loop gives it back."""
    return b.while_loop(
        lambda b, count, *_: b.compare("LESS", count, b.constant([3])),
        lambda b, count, total, same: [b.add(count, b.constant([1])), step(b, total, same), same],
        [b.constant([0]), total, sequence],
    )[1:]


def accumulate(b, total, sequence):
    return b.match(b.add(total, b.mean(sequence, (1,))), total)


def nested(b, total, sequence):
    return loop(b, total, sequence, accumulate)[0]


@pytest.mark.parametrize("step", [accumulate, nested])
def test_an_unchanged_operand_has_one_place(step):
    b = ModelBuilder(1)
    sequence = b.unary("TANH", b.input((1, 128, 16)))
    total, same = loop(b, b.input((1, 16)), sequence, step)
    model = b.build(total, b.mean(b.unary("LOGISTIC", same), (1,)))
    assert assert_exact(model, wholly_on_npu=False).compiled.arena_bytes < 1.25 * 128 * 16


def test_the_operand_and_the_result_may_both_be_used_afterwards():
    b = ModelBuilder(1)
    sequence = b.input((1, 8, 16))
    total, same = loop(b, b.input((1, 16)), sequence, accumulate)
    model = b.build(total, b.add(b.unary("TANH", sequence), b.unary("LOGISTIC", same)))
    assert_exact(model, wholly_on_npu=False)
