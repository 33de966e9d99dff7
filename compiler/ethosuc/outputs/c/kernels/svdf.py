"""SVDF, which other compilers leave on the CPU in models that come compiled."""

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Tensor
from ethosuc.graph.semantics.sums import svdf_factor
from ethosuc.numerics.fixed_point import Scale, quantize_scale
from ethosuc.outputs.c.kernels.lanes import SCALAR, Place
from ethosuc.outputs.c.kernels.loops import (
    Kernel,
    centred,
    need_types,
    needs_long_sums,
    rescaled,
    stored,
)
from ethosuc.outputs.c.kernels.rows import (
    dot_product,
    moved,
)
from ethosuc.outputs.c.kernels.statements import Lines, loop


def _scale(values: Tensor, weights: Tensor, result: Tensor) -> Scale:
    return quantize_scale(svdf_factor(values, weights, result))


def _svdf(node: BoundOperator) -> Lines:
    x, features, times, state, out = (*map(node.input, (0, 1, 2, 4)), node.output())
    need_types(x, features, out, among=[DType.INT8])
    need_types(times, state, among=[DType.INT8, DType.INT16])
    (batch, units), (filters, memory), depth = out.shape, times.shape, x.shape[-1]
    span = filters // units * memory  # Of the state, for one unit.
    newest = stored(SCALAR, rescaled(SCALAR, "sum", _scale(x, features, state)), state)
    rows = Place("in0", f"n * {depth}"), Place("in1", f"f * {depth}")
    last = Place("in4", f"(n * {filters} + f) * {memory} + {memory - 1}")
    remember = [
        "int32_t sum = 0;",
        dot_product(depth, x.dtype, rows[0], x.zero_point, rows[1], 0),
        *SCALAR.store(state.dtype, last, newest),
    ]
    past = centred(f"in4[(n * {units} + u) * {span} + k]", state)
    is_long = needs_long_sums(node)
    result = stored(SCALAR, rescaled(SCALAR, "sum", _scale(state, times, out), is_long), out)
    weigh = [
        f"int{64 if is_long else 32}_t sum = {'in3[u]' if node.has_input(3) else 0};",
        *loop([f"sum += {past} * in2[u * {span} + k];"], k=span),
        *SCALAR.store(out.dtype, Place("out0", f"n * {units} + u"), result),
    ]
    return [
        moved("in4", "in4 + 1", state.size_bytes - state.dtype.size_bytes),
        *loop(remember, n=batch, f=filters),
        *loop(weigh, n=batch, u=units),
    ]


KERNELS: dict[str, Kernel] = {"SVDF": _svdf}
