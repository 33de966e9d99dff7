"""What kernels are made of: loops over strided arrays, and the steps of quantised arithmetic."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import QUANTISED, DType
from ethosuc.graph.kinds import Trait, kinds_with
from ethosuc.graph.model import Tensor
from ethosuc.graph.semantics.scales import REAL_RANGES, activation_range
from ethosuc.graph.semantics.sums import largest_sum
from ethosuc.graph.strided import StridedView, packed_strides
from ethosuc.numerics.fixed_point import LARGEST_FLOAT32, Scale
from ethosuc.outputs.c.kernels.lanes import SCALAR, Lanes, Place, across
from ethosuc.outputs.c.kernels.statements import Lines, loop
from ethosuc.outputs.c.text import integer, plus, single

Kernel: TypeAlias = Callable[[BoundOperator], Lines]

WEIGHTED = kinds_with(Trait.WEIGHTED)


class NoKernelError(Exception):
    """The kernel does not cover this case. The text continues "there is no kernel for X ..."."""


def need(condition: object, case: str) -> None:
    if not condition:
        raise NoKernelError(case)


def need_types(*tensors: Tensor, among: Iterable[DType], alike: bool = True) -> None:
    dtypes = [tensor.dtype for tensor in tensors]
    fits = set(dtypes) <= set(among) and (not alike or len(set(dtypes)) == 1)
    need(fits, "on " + ", ".join(dtype.value for dtype in dtypes))


def need_constant(node: BoundOperator, position: int) -> list[Any]:
    """Return the elements of an input that sets the operator up."""
    data = node.input(position).data
    if data is None:
        raise NoKernelError(f"whose input {node.input(position).name!r} is not constant")
    return list(data.ravel().tolist())


def is_quantised(tensor: Tensor) -> bool:
    return tensor.dtype in QUANTISED and tensor.quantization is not None


def elements(shape: Sequence[int]) -> StridedView:
    """Return a packed array whose strides count elements, as C's subscripts do."""
    return StridedView(0, DType.INT8, tuple(shape), packed_strides(tuple(shape), 1))


def linear(*terms: tuple[str, int], offset: int = 0) -> str:
    """Return the sum of expressions times factors."""
    parts = [str(offset)] * (offset > 0)
    for expression, factor in terms:
        if factor and expression != "0":
            product = expression if abs(factor) == 1 else f"{expression} * {abs(factor)}"
            parts.append(f"{'-' if factor < 0 else '+'} {product}")
    return (" ".join(parts).removeprefix("+ ") or "0") + plus(min(offset, 0))


def subscript(shape: Sequence[int], *indices: str) -> str:
    return linear(*zip(indices, packed_strides(tuple(shape), 1), strict=True))


def fewest_axes(arrays: Sequence[StridedView]) -> list[StridedView]:
    """Return arrays of one shape with axes of size 1 dropped, and others merged where all allow."""
    axes: list[tuple[int, list[int]]] = []
    for axis, size in enumerate(arrays[0].shape):
        strides = [array.strides[axis] for array in arrays]
        if size != 1:
            if axes and axes[-1][1] == [size * stride for stride in strides]:
                size *= axes.pop()[0]
            axes.append((size, strides))
    shape = [size for size, _ in axes]
    return [
        each.restride(shape, [strides[n] for _, strides in axes]) for n, each in enumerate(arrays)
    ]


def _walk(arrays: Sequence[StridedView], counter: str) -> tuple[dict[str, int], list[str]]:
    """Return the count of each loop over arrays of one shape, and each array's subscript."""
    shape = arrays[0].shape
    names = [counter] if len(shape) == 1 else [f"{counter}{axis}" for axis in range(len(shape))]
    subscripts = [linear(*zip(names, a.strides, strict=True), offset=a.offset) for a in arrays]
    return dict(zip(names, shape, strict=True)), subscripts


def nested_loops(
    arrays: Sequence[StridedView], body: Callable[..., Lines], counter: str = "i"
) -> Lines:
    """Loop over arrays of one shape, in as few loops as they allow. `body` gets subscripts."""
    counts, subscripts = _walk(fewest_axes(arrays), counter)
    return loop(body(*subscripts), **counts)


def nested_across(arrays: Mapping[str, StridedView], body: Callable[..., Lines]) -> Lines:
    """Loop likewise over named arrays, but `across` the last axis. `body` gets lanes and places."""
    views = fewest_axes(list(arrays.values()))
    counts, subscripts = _walk(views, "i")
    strides = [view.strides[-1] if counts else 0 for view in views]
    places = list(map(Place, arrays, subscripts, strides))
    if not counts:
        return body(SCALAR, *places)
    counter, count = counts.popitem()
    return loop(across(counter, count, lambda lanes: body(lanes, *places)), **counts)


def centred(value: str, tensor: Tensor) -> str:
    """Return a stored value less its zero point, as one factor."""
    return f"({value}{plus(-tensor.zero_point)})" if tensor.zero_point else value


def rescaled(lanes: Lanes, value: str, scale: Scale, is_long: bool = False) -> str:
    """Return the product of a value and a scale. `is_long` is for an int64_t value."""
    return lanes.call("ethosuc_rescale" + "_long" * is_long, value, *scale)


def needs_long_sums(node: BoundOperator) -> bool:
    """Tell whether what a quantised operator rescales can be too large for an int32_t."""
    return largest_sum(node) >= 2**31


def stored(lanes: Lanes, value: str, tensor: Tensor, activation: str = "NONE") -> str:
    """Return a centred result with its fused activation and its zero point applied."""
    need(activation == "NONE" or activation in REAL_RANGES, f"with a fused {activation}")
    dtype, zero_point = tensor.dtype, tensor.zero_point
    if dtype in QUANTISED:
        low, high = activation_range(activation, tensor)
        clamped = lanes.call("ethosuc_clamp", value, low - zero_point, high - zero_point)
        return clamped + plus(zero_point)
    if activation == "NONE":
        return lanes.call("ethosuc_finite", value) if dtype == DType.FLOAT32 else value
    least, most = REAL_RANGES[activation]
    if dtype == DType.FLOAT32:
        return lanes.call(
            "ethosuc_clampf", value, single(least), single(min(most, LARGEST_FLOAT32))
        )
    return lanes.call("ethosuc_clamp64", value, int(least), integer(int(min(most, dtype.maximum))))
