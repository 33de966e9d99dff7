"""Signatures that have the same weights store them once, whatever their shapes."""

import pytest

from tests.support.builder import ModelBuilder
from tests.support.check import assert_exact
from tests.support.signatures import with_signatures


def perceptron(rows):
    b = ModelBuilder(seed=1)
    return b.model(b.fully_connected(b.fully_connected(b.input((rows, 192)), 256), 96))


def bottleneck(side):
    b = ModelBuilder(seed=1)
    x = b.conv2d(b.conv2d(b.input((1, side, side, 3)), 16, stride=2), 96, 1)
    return b.model(b.conv2d(b.conv2d(b.depthwise_conv2d(x, stride=2), 32, 1), 64))


@pytest.mark.parametrize("optimise", ["Performance", "Size"])
@pytest.mark.parametrize("npu", ["ethos-u55-128", "ethos-u85-256"])
@pytest.mark.parametrize(("network", "sizes"), [(perceptron, (1, 48)), (bottleneck, (48, 8))])
def test_equal_weights_are_stored_once(network, sizes, npu, optimise):
    first, second = map(network, sizes)
    one, both = (
        assert_exact(model, npu, optimise=optimise, inferences=1).compiled
        for model in (with_signatures(a=first), with_signatures(a=first, b=second))
    )
    assert len(both.constants) < 1.1 * len(one.constants)


def test_a_gru_finishes_with_its_terms_before_it_goes_on():
    b = ModelBuilder(2)
    hidden = b.input((1, 64))
    terms = [b.fully_connected(x, 192) for x in b.split(b.input((1, 80)), 2)]
    for given in terms:
        (zx, rx, nx), (zh, rh, nh) = b.split(given, 3), b.split(b.fully_connected(hidden, 192), 3)
        keep, reset = (b.unary("LOGISTIC", b.add(*pair)) for pair in ((zx, zh), (rx, rh)))
        new = b.unary("TANH", b.add(nx, b.mul(reset, nh)))
        hidden = b.add(new, b.mul(keep, b.sub(hidden, new)))
    assert assert_exact(b.build(hidden)).compiled.arena_bytes <= 80 + 2 * 192 + 3 * 64 + 16
