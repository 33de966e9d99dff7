"""When resizes run on the NPU."""

from __future__ import annotations

from collections.abc import Iterator

from ethosuc.graph.attributes import Resize
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.npu.generation import Features
from ethosuc.numerics.sampling import Line, bilinear_line
from ethosuc.placement.rule import QUANTISED, Rule, constraint, same_type

_MAX_SIDE = 32768
_MAX_WEIGHT_BITS = 14


def _sizes(node: BoundOperator) -> list[tuple[int, int]]:
    return list(zip(node.input().shape[1:3], node.output().shape[1:3], strict=True))


def _change(node: BoundOperator) -> str:
    x, y = node.input(), node.output()
    return f"'{x.name}' goes from {x.shape[1]}x{x.shape[2]} to {y.shape[1]}x{y.shape[2]}"


def bilinear_lines(node: BoundOperator) -> tuple[Line, Line]:
    """Return where RESIZE_BILINEAR samples rows, and columns."""
    rows, columns = (bilinear_line(*sizes, *node.attributes(Resize)) for sizes in _sizes(node))
    return rows, columns


@constraint(f"The input and output must have four axes, of at most {_MAX_SIDE} elements.")
def _images(node: BoundOperator) -> Iterator[str]:
    for tensor in (node.input(), node.output()):
        if len(tensor.shape) != 4 or max(tensor.shape) > _MAX_SIDE:
            yield f"'{tensor.name}' has shape {list(tensor.shape)}"


@constraint(
    "The kernel's 10-bit positions must stay inside the input.",
    "Enlarge by a power of two, or in several steps.",
)
def _inside(node: BoundOperator) -> Iterator[str]:
    for line, (size, new_size) in zip(bilinear_lines(node), _sizes(node), strict=True):
        if line.offset + line.step * (new_size - 1) >= size * line.unit:
            yield _change(node)


@constraint(
    "For uint8 and int16, positions must be whole multiples of 2^-a rows and 2^-b columns, with "
    f"a + b at most {_MAX_WEIGHT_BITS}.",
    "Quantise to int8, or resize by a power of two.",
)
def _short_weights(node: BoundOperator) -> Iterator[str]:
    dtype, settings = node.input().dtype, node.attributes(Resize)
    rows, columns = lines = bilinear_lines(node)
    fits = dtype is DType.INT8 or rows.unit * columns.unit <= 2**_MAX_WEIGHT_BITS
    if dtype is DType.UINT8:  # Its kernel works in floats, and agrees only where nothing rounds.
        for line, (size, new_size) in zip(lines, _sizes(node), strict=True):
            trim = int(settings.align_corners and new_size > 1)
            exact = line.step * (new_size - trim) == line.unit * (size - trim)
            centred = 2 * line.offset == (line.step - line.unit) * settings.half_pixel_centers
            fits &= size == 1 or (exact and centred)
    if not fits:
        yield _change(node)


def rules(features: Features) -> dict[str, Rule]:
    common = same_type(0), _images
    return {
        "RESIZE_NEAREST_NEIGHBOR": Rule(QUANTISED, common, quantised=False),
        "RESIZE_BILINEAR": Rule(QUANTISED, (*common, _inside, _short_weights), quantised=False),
    }
