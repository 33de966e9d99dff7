"""Random quantised TOSA networks, whose operators fuse in many ways, against the reference."""

import numpy as np
import pytest

from ethosuc.target.types import ACCELERATORS
from tests.support.check import assert_exact
from tests.support.tosa_builder import TosaBuilder


class Network:
    """Each layer takes a tensor of the network's type and rank 4, and gives another."""

    def __init__(self, seed):
        self.b = TosaBuilder(seed)
        self.rng = self.b.rng
        self.dtype = self.pick("int8", "int8", "int16")
        self.peak = np.iinfo(self.dtype).max
        self.values = [self.b.input((self.pick(1, 1, 2), *self.rng.integers(1, 9, 3)), self.dtype)]

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def zero_point(self):
        return int(self.rng.integers(-128, 128)) if self.dtype == "int8" else 0

    def widen(self, x, lift_bits=0, factor=None):
        """Spell (x - zero point) * 2**lift_bits * factor in one of the ways that exporters do."""
        double, steps = self.pick(False, True), self.pick(1, 2)
        first = 2**lift_bits * (factor if factor and steps == 1 else 1)
        x = self.b.rescale(x, first, "int32", before=self.zero_point(), double=double)
        return self.b.rescale(x, factor, "int32", double=double) if factor and steps == 2 else x

    def narrow(self, x, factor):
        count = self.pick((), (), x.shape[-1])
        factors = factor * self.pick(1, self.rng.uniform(0.3, 2, count))
        shape, double = x.shape, x.dtype != "int48" and self.pick(False, True)
        if x.dtype != "int48" and self.pick(False, True):
            x = self.b.reshape(x, (int(np.prod(shape[:3])), shape[3]))
        y = self.b.rescale(x, factors, self.dtype, after=self.zero_point(), double=double)
        return self.b.reshape(y, shape)

    def partner(self, x):
        alike = [each for each in self.values if each.shape == x.shape]
        shape = [self.pick(1, size) for size in x.shape]
        values = self.rng.integers(-self.peak, self.peak, shape)
        return self.pick(*alike, self.b.constant(values, self.dtype))

    def convolution(self, x):
        depthwise, size = self.pick(False, True), self.pick(1, 2, 3)
        depth = self.pick(1, 1, 2) if depthwise else self.pick(1, 5, 17)
        return self.narrow(
            self.b.conv2d(x, depth, size, self.zero_point(), depthwise), 0.004 / size
        )

    def strided(self, x):
        transposed = x.shape[1] * x.shape[2] < 60 and self.pick(False, True)
        sums = self.b.strided_conv2d(x, self.pick(1, 4, 18), self.zero_point(), transposed)
        return self.narrow(sums, 0.002)

    def square(self, x):
        lift, factor = self.pick(0, 7, 8) * (self.dtype == "int8"), self.pick(0.5, 0.21)
        terms = self.widen(x, lift, 0.5), self.widen(self.partner(x), lift, factor)
        difference = self.b.elementwise("SUB", *terms)
        return self.narrow(self.b.mul(difference, difference), 4.0**-lift / self.peak)

    def sum(self, x):
        most = 20 if self.dtype == "int8" else 14
        lift = self.pick(most, most, 7, 0)
        factors = [self.pick(None, 0.5, self.rng.uniform(0.01, 1)) for _ in range(2)]
        terms = map(self.widen, (x, self.partner(x)), [lift, lift], factors)
        kind = self.pick("ADD", "ADD", "SUB", "SUB", "MAXIMUM")
        return self.narrow(self.b.elementwise(kind, *list(terms)[:: self.pick(1, -1)]), 2.0**-lift)

    def product(self, x):
        a, b = x, self.partner(x)
        a, b = self.pick((a, b), (self.widen(a), self.widen(b)))
        return self.narrow(self.b.mul(a, b), 1 / self.peak)

    def reduction(self, x):
        kind, axis = self.pick("REDUCE_SUM", "REDUCE_MAX", "REDUCE_MIN"), self.pick(1, 2, 3)
        wide = self.widen(x, self.pick(0, 0, 3), self.pick(None, None, 0.3))
        return self.narrow(self.b.reduce(kind, wide, axis), 0.4)

    def lookup(self, x):
        y = self.b.table(x)
        if self.dtype == "int8":
            return y
        return self.pick(self.narrow(y, 2**-7), self.b.cast(self.b.shift_right(y, 7), "int16"))

    def requantise(self, x):
        unsigned = self.pick((False, False), (True, False), (False, True))
        zero_points = [
            self.zero_point() if self.dtype == "int8" else self.pick(0, -32768) * each
            for each in unsigned
        ]
        factors = self.pick(1, 0.7, self.rng.uniform(0.2, 3, x.shape[-1]))
        return self.b.rescale(
            x, factors, self.dtype, *zero_points, self.pick(False, True), unsigned
        )

    def clamp(self, x):
        return self.b.clamp(x, -self.rng.integers(self.peak), self.rng.integers(self.peak))

    def wrap(self, x):
        return self.b.cast(self.widen(x, self.pick(0, 2), self.pick(None, 0.2)), self.dtype)

    def choice(self, x):
        other = self.partner(x)
        kind = self.pick("EQUAL", "GREATER", "GREATER_EQUAL")
        condition = self.b.elementwise(kind, self.widen(x), self.widen(other))
        return self.b.elementwise("SELECT", condition, other, x)

    def pool(self, x):
        return self.b.average_pool(x, self.pick(2, 3, 9), (self.zero_point(), self.zero_point()))

    def resize(self, x):
        factor, bilinear = self.pick(2, 3) if x.shape[1] * x.shape[2] < 40 else 1, self.pick(0, 1)
        y = self.b.enlarge(x, factor, bilinear)
        if not bilinear:
            return y
        double = self.dtype == "int8" and self.pick(False, True)
        return self.b.rescale(y, 0.25 / factor**2, self.dtype, double=double)

    def matmul(self, x):
        if self.dtype == "int16":
            return self.clamp(x)
        rows = self.b.reshape(x, (x.shape[0] * x.shape[1], *x.shape[2:]))
        weights = self.b.constant(self.rng.integers(-128, 128, (*rows.shape[::2], 3)), "int8")
        other = self.pick(self.b.transpose(rows, [0, 2, 1]), weights)
        sums = self.b.matmul(rows, other, (self.zero_point(), self.zero_point()))
        return self.narrow(self.b.reshape(sums, (*x.shape[:3], sums.shape[2])), 0.002)

    def move(self, x):
        padded = self.b.pad(x, [(0, 0), (1, 0), (0, 1), (0, 0)], self.zero_point())
        return self.pick(padded, self.b.transpose(x, self.rng.permutation(4).tolist()))

    def build(self):
        layers = "convolution convolution sum sum product reduction lookup requantise clamp clamp"
        layers += " strided strided square wrap choice pool resize matmul move"
        for _ in range(self.rng.integers(2, 7)):
            layer = getattr(self, self.pick(*layers.split()))
            self.values.append(layer(self.values[-1]))
        return self.b.build(*dict.fromkeys([self.values[-1], self.pick(*self.values[1:])]))


@pytest.mark.parametrize("seed", range(66))
def test_random_network(seed):
    assert_exact(Network(seed).build(), list(ACCELERATORS)[seed % len(ACCELERATORS)])
