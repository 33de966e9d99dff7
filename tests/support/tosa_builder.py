"""Builds TOSA files with Arm's own serialiser.

b = TosaBuilder(seed)
x = b.input((1, 8, 8, 4))
y = b.rescale(b.conv2d(x, 16), 2**-9, "int8")
b.build(y)
"""

import math
from typing import NamedTuple

import numpy as np
import pytest

ts = pytest.importorskip("tosa_tools.tosa_serializer")

_PROPAGATE = ts.NanPropagationMode.PROPAGATE
_NUMPY_TYPES = {"int48": "int64", "int4": "int8", "fp32": "float32", "shape": "int64"}


class Value(NamedTuple):
    name: str
    shape: tuple[int, ...]
    dtype: str


def _type(dtype):
    return getattr(ts.DType, dtype.upper())


class TosaBuilder:
    def __init__(self, seed=0, version=(1, 0, 0, False)):
        self.rng = np.random.default_rng(seed)
        self._file = ts.TosaSerializer("", ts.ConstMode.EMBED, *version)
        self._block = self._file.currRegion.currBasicBlock
        self._count = 0

    def tensor(self, shape, dtype, name=None):
        self._count += 1
        value = Value(name or f"t{self._count}", tuple(map(int, shape)), dtype)
        self._block.addTensor(value.name, value.shape, _type(dtype))
        return value

    def input(self, shape, dtype="int8", name=None):
        value = self.tensor(shape, dtype, name)
        self._block.addInput(value.name)
        return value

    def constant(self, values, dtype):
        self._count += 1
        values = np.array(values, _NUMPY_TYPES.get(dtype, dtype))
        self._file.addConst(values.shape, _type(dtype), values, f"c{self._count}")
        return Value(f"c{self._count}", values.shape, dtype)

    def scalar(self, value, like):
        return self.constant(np.full((1,) * len(like.shape), value), like.dtype)

    def shape(self, values):
        return self.constant(np.ravel(values), "shape")

    def emit(self, kind, inputs, out, *settings):
        """Add an operator that writes an existing tensor."""
        op, attribute = getattr(ts.Op, kind), ts.TosaSerializerAttribute()
        attribute.setAttribute(op, *settings)
        self._file.addOperator(op, [each.name for each in inputs], [out.name], attribute)
        return out

    def operator(self, kind, inputs, shape, dtype, *settings):
        return self.emit(kind, inputs, self.tensor(shape, dtype), *settings)

    def build(self, *outputs):
        for value in outputs:
            self._block.addOutput(value.name)
        return self._file.serialize()

    def variable(self, initial, dtype="int8"):
        """Return a variable tensor, for `read` and `write`."""
        self._count += 1
        initial = np.array(initial, dtype)
        value = Value(f"v{self._count}", initial.shape, dtype)
        settings = {"data": initial, "variable": True, "variable_name": f"state{self._count}"}
        self._block.addTensor(value.name, value.shape, _type(dtype), **settings)
        return value

    def read(self, variable):
        return self.operator("VARIABLE_READ", [variable], variable.shape, variable.dtype)

    def write(self, variable, value):
        self.emit("VARIABLE_WRITE", [value], variable)

    def block(self, function, arguments):
        """Add a block that applies `function` to inputs like `arguments`. Return its name."""
        self._count += 1
        name, region, outer = f"block{self._count}", self._file.currRegion, self._block
        self._file.startRegion(name)
        self._file.currRegion.addBasicBlock(name)
        self._block = self._file.currRegion.currBasicBlock
        for value in function(*(self.input(each.shape, each.dtype) for each in arguments)):
            self._block.addOutput(value.name)
        self._file.currRegion, self._block = region, outer
        return name

    def call(self, kind, first, second, arguments, condition=None):
        """Add a COND_IF or WHILE_LOOP on two functions, whose results are like the arguments."""
        op, attribute = getattr(ts.Op, kind), ts.TosaSerializerAttribute()
        attribute.setAttribute(op, self.block(first, arguments), self.block(second, arguments))
        results = [self.tensor(each.shape, each.dtype) for each in arguments]
        inputs = [each.name for each in (condition, *arguments) if each]
        self._file.addOperator(op, inputs, [each.name for each in results], attribute)
        return results

    def elementwise(self, kind, *operands, dtype=None, settings=()):
        """A plain integer becomes a constant like the first tensor."""
        like = next(each for each in reversed(operands) if isinstance(each, Value))
        inputs = [each if isinstance(each, Value) else self.scalar(each, like) for each in operands]
        shape = np.broadcast_shapes(*(each.shape for each in inputs))
        if kind in ("MAXIMUM", "MINIMUM"):
            settings = (_PROPAGATE,)
        is_comparison = kind in ("EQUAL", "GREATER", "GREATER_EQUAL")
        dtype = dtype or ("bool" if is_comparison else like.dtype)
        return self.operator(kind, inputs, shape, dtype, *settings)

    def mul(self, a, b, shift=0):
        b = b if isinstance(b, Value) else self.scalar(b, a)
        inputs = [a, b, self.constant([shift], "int8")]
        return self.operator("MUL", inputs, np.broadcast_shapes(a.shape, b.shape), "int32")

    def shift_right(self, a, bits, rounds=True):
        return self.elementwise("ARITHMETIC_RIGHT_SHIFT", a, bits, settings=(rounds,))

    def cast(self, x, dtype):
        return self.operator("CAST", [x], x.shape, dtype)

    def rescale(self, x, factors, dtype, before=0, after=0, double=False, unsigned=(False, False)):
        """`before` and `after` are the zero points. Several factors are one for each channel."""
        bits = 15 if x.dtype == "int48" else 31
        fractions, exponents = np.frexp(np.ravel(factors))
        inputs = [
            x,
            self.constant(np.floor(fractions * 2.0**bits), f"int{bits + 1}"),
            self.constant(bits - exponents, "int8"),
            self.constant([before], x.dtype),
            self.constant([after], dtype),
        ]
        mode = ts.RoundingMode.DOUBLE_ROUND if double else ts.RoundingMode.SINGLE_ROUND
        settings = bits == 31, mode, np.ndim(factors) > 0, *unsigned
        return self.operator("RESCALE", inputs, x.shape, dtype, *settings)

    def clamp(self, x, low, high):
        limits = [list(np.array(each, x.dtype).tobytes()) for each in (low, high)]
        return self.operator("CLAMP", [x], x.shape, x.dtype, *limits, _PROPAGATE)

    def table(self, x, entries=None):
        if entries is None:
            size, most = (256, 128) if x.dtype == "int8" else (513, 16000)
            entries = self.rng.integers(-most, most, size)
        dtype = "int8" if x.dtype == "int8" else "int32"
        return self.operator("TABLE", [x, self.constant(entries, x.dtype)], x.shape, dtype)

    def reduce(self, kind, x, axis):
        shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        settings = (axis, _PROPAGATE) if kind in ("REDUCE_MAX", "REDUCE_MIN") else (axis,)
        return self.operator(kind, [x], shape, x.dtype, *settings)

    def identity(self, x):
        return self.operator("IDENTITY", [x], x.shape, x.dtype)

    def reshape(self, x, shape):
        return self.operator("RESHAPE", [x, self.shape(shape)], shape, x.dtype)

    def transpose(self, x, order):
        return self.operator("TRANSPOSE", [x], [x.shape[axis] for axis in order], x.dtype, order)

    def pad(self, x, pairs, value):
        shape = [size + sum(pair) for size, pair in zip(x.shape, pairs, strict=True)]
        inputs = [x, self.shape(pairs), self.constant([value], x.dtype)]
        return self.operator("PAD", inputs, shape, x.dtype)

    def conv2d(self, x, depth, size=3, zero_point=0, depthwise=False, weights=None):
        """Keep the height and width. A depthwise one has `depth` outputs for each input."""
        inputs = x.shape[3]
        shape = (size, size, inputs, depth) if depthwise else (depth, size, size, inputs)
        weights = weights or self.constant(self.rng.integers(-127, 128, shape), "int8")
        outputs, dtype = inputs * depth if depthwise else depth, self._sum_type(x)
        operands = [
            *(x, weights, self.constant(self.rng.integers(-2000, 2000, outputs), dtype)),
            *(self.constant([zero_point], x.dtype), self.constant([0], "int8")),
        ]
        pads = [(size - 1) // 2, size // 2] * 2
        settings = pads, [1, 1], [1, 1], False, _type(dtype)
        kind = "DEPTHWISE_CONV2D" if depthwise else "CONV2D"
        return self.operator(kind, operands, (*x.shape[:3], outputs), dtype, *settings)

    def strided_conv2d(self, x, depth, zero_point, transposed):
        """Draw a kernel, strides, dilations and padding that suit the input."""
        size, stride = self.rng.integers(1, 5, 2), self.rng.integers(1, 6 - 2 * transposed, 2)
        dilation, extent = self.rng.integers(1, 4, 2), np.array(x.shape[1:3])
        before = self.rng.integers(0, 4, 2) - transposed * (size - 1)
        if transposed:
            span = (extent - 1) * stride + before + size
            after = np.maximum(self.rng.integers(1 - size, 3), 1 - span)
            outputs, kind, steps = span + after, "TRANSPOSE_CONV2D", [stride.tolist()]
        else:
            travel = extent + before - (size - 1) * dilation - 1
            after = np.maximum(-travel, -travel % stride)
            outputs, kind = (travel + after) // stride + 1, "CONV2D"
            steps = [stride.tolist(), dilation.tolist()]
        dtype = self._sum_type(x)
        operands = [
            x,
            self.constant(self.rng.integers(-128, 128, (depth, *size, x.shape[3])), "int8"),
            self.constant([self.rng.integers(-2000, 2000)], dtype),
            *(
                self.constant([zero_point], x.dtype),
                self.constant([self.rng.integers(-9, 9)], "int8"),
            ),
        ]
        settings = np.ravel([before, after], "F").tolist(), *steps, False, _type(dtype)
        return self.operator(kind, operands, (x.shape[0], *outputs, depth), dtype, *settings)

    def matmul(self, a, b, zero_points=(0, 0)):
        inputs = [a, b, *(self.constant([each], a.dtype) for each in zero_points)]
        return self.operator("MATMUL", inputs, (*a.shape[:2], b.shape[2]), self._sum_type(a))

    def average_pool(self, x, size, zero_points=(0, 0)):
        inputs = [x, *(self.constant([each], x.dtype) for each in zero_points)]
        settings = [size, size], [1, 1], [(size - 1) // 2, size // 2] * 2, ts.DType.INT32
        return self.operator("AVG_POOL2D", inputs, x.shape, x.dtype, *settings)

    def enlarge(self, x, factor, bilinear):
        """Resize with half-pixel centres."""
        inputs = [x, *map(self.shape, ([2 * factor, 2] * 2, [1 - factor] * 2, [factor - 1] * 2))]
        shape = x.shape[0], x.shape[1] * factor, x.shape[2] * factor, x.shape[3]
        mode = ts.ResizeMode.BILINEAR if bilinear else ts.ResizeMode.NEAREST
        return self.operator(
            "RESIZE", inputs, shape, self._sum_type(x) if bilinear else x.dtype, mode
        )

    def softmax(self, x, factor=0.08, newton_steps=3):
        """Spell out an int8 softmax as TFLite's converter does."""
        axis = len(x.shape) - 1
        wide = self.rescale(x, 1, "int32", before=5)
        below = self.elementwise("SUB", wide, self.reduce("REDUCE_MAX", wide, axis))
        index = self.rescale(below, 128, "int16")
        exact = [
            min(round(math.exp(factor * min(i, 0)) * 2**31), 2**31 - 1) for i in range(-256, 257)
        ]
        parts = [self.table(index, np.array(exact) >> bits & 255) for bits in (24, 16, 8, 0)]
        exponentials = self.shift_right(parts[3], 7)
        for part, bits in zip(parts, (17, 9, 1), strict=False):
            lifted = self.elementwise("LOGICAL_LEFT_SHIFT", part, bits)
            exponentials = self.elementwise("ADD", lifted, exponentials)
        total = self.reduce("REDUCE_SUM", self.shift_right(exponentials, 12), axis)
        zeros = self.elementwise("CLZ", total)
        d = self.elementwise("LOGICAL_LEFT_SHIFT", total, self.elementwise("SUB", zeros, 1))
        inverse = self.elementwise("ADD", self.mul(d, -1010580540, 31), 1515870810)
        for _ in range(newton_steps):
            error = self.elementwise("SUB", 2**29, self.mul(inverse, d, 31))
            inverse = self.elementwise("ADD", inverse, self.mul(self.mul(inverse, error, 31), 4))
        shares = self.mul(exponentials, inverse, 30)
        shares = self.shift_right(shares, self.elementwise("SUB", 35, zeros))
        return self.rescale(shares, 1, "int8", after=-128)

    @staticmethod
    def _sum_type(x):
        return "int32" if x.dtype == "int8" else "int48"
