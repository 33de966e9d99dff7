"""What kernels are made of: loops over strided arrays, and the steps of quantised arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import QUANTISED, DType
from ethosuc.graph.kinds import Trait, kinds_with
from ethosuc.graph.model import Tensor
from ethosuc.graph.semantics.scales import REAL_RANGES, activation_range
from ethosuc.graph.semantics.sums import largest_sum
from ethosuc.graph.strided import StridedView, packed_strides
from ethosuc.numerics.fixed_point import Scale
from ethosuc.outputs.c.text import c_type, indented, integer, plus, single

Lines: TypeAlias = list[str]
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


def block(opening: str, body: Sequence[str]) -> Lines:
    return [f"{opening} {{".lstrip(), *indented(body), "}"]


def loop(body: Sequence[str], **counts: int) -> Lines:
    """Nest a loop for each keyword, the first outermost."""
    lines = list(body)
    for counter, count in reversed(counts.items()):
        lines = block(f"for (int32_t {counter} = 0; {counter} < {count}; {counter}++)", lines)
    return lines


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


def nested_loops(
    arrays: Sequence[StridedView], body: Callable[..., Lines], counter: str = "i"
) -> Lines:
    """Loop over arrays of one shape, in as few loops as they allow. `body` gets subscripts."""
    axes: list[tuple[int, list[int]]] = []
    for axis, size in enumerate(arrays[0].shape):
        strides = [array.strides[axis] for array in arrays]
        if size != 1:
            if axes and axes[-1][1] == [size * stride for stride in strides]:
                size *= axes.pop()[0]
            axes.append((size, strides))
    names = [counter] if len(axes) == 1 else [f"{counter}{axis}" for axis in range(len(axes))]
    subscripts = (
        linear(*zip(names, (strides[n] for _, strides in axes), strict=True), offset=array.offset)
        for n, array in enumerate(arrays)
    )
    counts = {name: size for name, (size, _) in zip(names, axes, strict=True)}
    return loop(body(*subscripts), **counts)


def centred(value: str, tensor: Tensor) -> str:
    """Return a stored value less its zero point, as one factor."""
    return f"({value}{plus(-tensor.zero_point)})" if tensor.zero_point else value


def rescaled(value: str, scale: Scale, is_long: bool = False) -> str:
    """Return the product of a value and a scale. `is_long` is for an int64_t value."""
    return f"ethosuc_rescale{'_long' * is_long}({value}, {scale.multiplier}, {scale.shift})"


def needs_long_sums(node: BoundOperator) -> bool:
    """Tell whether what a quantised operator rescales can be too large for an int32_t."""
    return largest_sum(node) >= 2**31


def stored(value: str, tensor: Tensor, activation: str = "NONE") -> str:
    """Return a centred result with its activation and zero point applied, in the tensor's type."""
    need(activation == "NONE" or activation in REAL_RANGES, f"with a fused {activation}")
    dtype, zero_point = tensor.dtype, tensor.zero_point
    if dtype in QUANTISED:
        low, high = activation_range(activation, tensor)
        clamped = f"ethosuc_clamp({value}, {low - zero_point}, {high - zero_point})"
        return f"({c_type(dtype)})({clamped}{plus(zero_point)})"
    if activation == "NONE":
        return value
    least, most = REAL_RANGES[activation]
    if dtype == DType.FLOAT32:
        return f"ethosuc_clampf({value}, {single(least)}, {single(most)})"
    limit = integer(int(min(most, dtype.maximum)))
    return f"({c_type(dtype)})ethosuc_clamp64({value}, {int(least)}, {limit})"
