import itertools

import numpy as np
import pytest

from ethosuc.graph.attributes import Axis
from ethosuc.options import Options
from ethosuc.pipeline import compile_model
from ethosuc.target.resolve import resolve_target
from tests.support.builder import ModelBuilder
from tests.support.check import assert_exact, check
from tests.support.lowered import GENERATIONS

pytestmark = pytest.mark.parametrize("accelerator", GENERATIONS)
every_size = pytest.mark.parametrize("dtype", ["int8", "int16", "int32"])


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((2, 3, 4, 5), "int8"), ((20, 12, 18), "int8"), ((9, 40, 3), "int16"), ((3, 4, 5), "int32")],
)
def test_every_transposition(accelerator, shape, dtype):
    b = ModelBuilder()
    x = b.input(shape, dtype)
    outputs = [b.transpose(x, order) for order in itertools.permutations(range(len(shape)))]
    assert_exact(b.build(*outputs), accelerator, inferences=1)


@every_size
def test_slices(accelerator, dtype):
    b = ModelBuilder()
    x = b.input((2, 6, 7, 12), dtype)
    s = np.s_
    indices = [s[1:, 2:5], s[:, ::2, 1::3], s[:, :, :, 1::2], s[0, ::-1], s[:, :, ::-2, ::-1]]
    indices += [s[::-1, ::-1, ::-1], s[:, :, 3, 5], s[1, 2, 3, 4]]
    outputs = [b.strided_slice(x, *index) for index in indices]
    outputs += [b.slice(x, (0, 1, 2, 3), (2, 3, 4, 5)), *b.split(x, 3), *b.split(x, [2, 5], 2)]
    assert_exact(b.build(*outputs, *b.unpack(x, 0)), accelerator, inferences=1)


@every_size
def test_joins(accelerator, dtype):
    b = ModelBuilder()
    x = b.input((2, 3, 4, 5), dtype)
    y = b.binary("MAXIMUM", x, b.reverse(x, 1))
    outputs = [b.concatenation([x, y, x, y], axis) for axis in range(4)]
    outputs += [b.pack([b.binary("MINIMUM", x, y), x], axis) for axis in (0, 2, -1)]
    assert_exact(b.build(*outputs), accelerator, inferences=1)


def test_uint8_concatenation_rescales(accelerator):
    b = ModelBuilder()
    parts = [b.input((20, 30), "uint8", scale=s, zero_point=z) for s, z in ((0.1, 7), (0.033, 200))]
    assert_exact(b.build(b.concatenation(parts, scale=0.07, zero_point=90)), accelerator)


@every_size
def test_borders(accelerator, dtype):
    b = ModelBuilder()
    x = b.input((2, 9, 10, 6), dtype)
    outputs = [
        b.pad(x, ((0, 0), (1, 2), (3, 0), (0, 0))),
        b.pad(x, ((1, 0), (0, 0), (0, 70), (2, 31))),
    ]
    outputs += [b.pad(x, ((0, 0), (1, 1), (1, 1), (1, 0)), value=-7)] * (dtype != "int32")
    outputs += [
        b.mirror_pad(x, ((0, 1), (2, 3), (1, 4), (2, 2)), m) for m in ("REFLECT", "SYMMETRIC")
    ]
    assert_exact(b.build(*outputs), accelerator, inferences=1)


@every_size
def test_repeats_and_reversals(accelerator, dtype):
    b = ModelBuilder()
    x, column = b.input((3, 4, 10), dtype), b.input((12, 1), dtype)
    outputs = [b.tile(x, multiples) for multiples in ((2, 1, 1), (1, 7, 2), (1, 1, 5))]
    outputs += [b.broadcast_to(column, shape) for shape in ((12, 20), (9, 12, 1), (2, 12, 300))]
    outputs += [b.reverse(x, axis) for axis in range(3)]
    assert_exact(b.build(*outputs), accelerator, inferences=1)


@pytest.mark.parametrize("depth", [1, 3, 16])
def test_blocks(accelerator, depth):
    b = ModelBuilder()
    x = b.input((2, 12, 6, depth))
    batches = b.space_to_batch(x, (2, 3))
    outputs = [b.space_to_depth(x, 3), batches, b.batch_to_space(batches, (2, 3), ((0, 1), (2, 0)))]
    outputs.append(b.depth_to_space(b.input((2, 3, 5, 4 * depth))))
    assert_exact(b.build(*outputs), accelerator, inferences=1)


def test_an_int16_border_is_zero_whatever_the_zero_point(accelerator):
    b = ModelBuilder()
    x, paddings = b.input((1, 3, 3, 2), "int16", scale=0.01, zero_point=-700), [(1, 0)] * 4
    fixed = b.constant(np.arange(18).reshape(x.shape), "int16", scale=0.01, zero_point=-700)
    assert_exact(b.build(b.pad(x, paddings), b.pad(fixed, paddings)), accelerator)


def test_space_to_batch_pads_with_the_zero_point(accelerator):
    b = ModelBuilder()
    x = b.input((1, 5, 6, 3), scale=0.1, zero_point=9)
    model = b.build(b.space_to_batch(x, (2, 3), ((1, 0), (0, 3))))
    compilation = compile_model(model, resolve_target(accelerator), Options(emit=("tflite",)))
    # TFLite Micro pads with a value that it never sets.
    assert check(model, compilation, reference="litert").exact


def gather_nd(b, x, indices):
    shape = *indices.shape[:-1], *x.shape[indices.shape[-1] :]
    return b.operator("GATHER_ND", [x, indices], b.like(x, shape))


def gather_by_batch(b, x, indices):
    shape = *indices.shape, x.shape[2]
    return b.operator("GATHER", [x, indices], b.like(x, shape), Axis(1, batch_dims=1))


def test_constant_gathers(accelerator):
    b = ModelBuilder()
    x = b.input((3, 12, 10))
    frames = np.add.outer(np.arange(9), np.arange(3))
    choices = [(2, 0), ([4, 4, 4], 1), ([7, 5, 3], 1), (frames, 1), ([9, 0, 0, 3, 8, 1, 2], 2)]
    outputs = [b.gather(x, indices, axis) for indices, axis in choices]
    outputs.append(gather_nd(b, x, b.constant([[2, 11], [0, 3], [1, 1]])))
    outputs.append(gather_by_batch(b, x, b.constant([[1, 0], [5, 5], [11, 2]])))
    assert_exact(b.build(*outputs), accelerator, inferences=1)


def test_gathers_at_run_time(accelerator):
    b = ModelBuilder()
    x, indices = b.input((3, 12, 10)), b.input((3, 2), "int32")
    outputs = [b.gather(x, indices, axis) for axis in range(3)]
    outputs += [gather_nd(b, x, indices), gather_by_batch(b, x, indices)]
    values = b.random.integers(-128, 128, x.shape, np.int8), np.int32([[2, 0], [1, 1], [0, 2]])
    assert_exact(
        b.build(*outputs), accelerator, inputs=[list(values)], wholly_on_npu="u85" in accelerator
    )


def test_a_view_can_join_an_input_to_outputs(accelerator):
    b = ModelBuilder()
    x = b.input((1, 4, 6))
    flat = b.reshape(x, (-1,))
    assert_exact(b.build(flat, b.expand_dims(flat, 0), b.squeeze(x)), accelerator)


def test_state_is_read_before_it_is_overwritten(accelerator):
    b = ModelBuilder()
    x = b.input((1, 2, 1, 8))
    handle = b.variable("history", x, np.full((1, 4, 1, 8), x.zero_point))
    old = b.read_variable(handle, x, (1, 4, 1, 8))
    joined = b.concatenation([old, x], 1)
    b.assign_variable(handle, b.strided_slice(joined, slice(None), slice(2, None)))
    new = b.read_variable(handle, x, (1, 4, 1, 8))
    outputs = b.conv2d(joined, 4, (6, 1), padding="VALID"), b.sub(old, new)
    assert_exact(b.build(*outputs), accelerator, inferences=5)


def test_a_transposed_axis_with_no_small_factor(accelerator):
    b = ModelBuilder()
    x = b.unary("TANH", b.input((2, 103, 60)))
    assert_exact(b.build(b.batch_matmul(b.input((2, 9, 103)), x)), accelerator)
