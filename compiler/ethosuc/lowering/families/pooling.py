"""Pools. TFLite pools the stored values, so zero points play no part."""

import itertools
from collections.abc import Iterator

from ethosuc.graph.attributes import Window
from ethosuc.lowering.builder import Builder, Lowering
from ethosuc.lowering.quantization import activation_range
from ethosuc.lowering.sweep import MAX_STRIDE
from ethosuc.lowering.windows import kernel_of, padding_before, pool, unpadded_input
from ethosuc.npu.primitives import Kernel, Op
from ethosuc.numerics.fixed_point import Scale
from ethosuc.placement.node import Node

_MAX_PADDED_AVERAGE = 8


def _window(node: Node) -> tuple[Kernel, tuple[int, int], tuple[int, int]]:
    """Return the kernel, the padding before it and the clamp."""
    window = node.attributes(Window)
    assert window.size is not None
    kernel = kernel_of(window, window.size)
    before = padding_before(window, kernel, node.input().shape, node.output().shape)
    return kernel, before, activation_range(window.activation, node.output())


def _max_pool(builder: Builder, node: Node) -> None:
    kernel, before, clamp = _window(node)
    x, before = unpadded_input(builder, node, before, node.input().dtype.minimum)
    out = builder.result(node).with_zero_point(0)
    pool(builder, Op.MAX_POOL, out, x.with_zero_point(0), kernel, before, clamp=clamp)


def _average_pool(builder: Builder, node: Node) -> None:
    kernel, before, clamp = _window(node)
    x, out = builder.read(node).with_zero_point(0), builder.result(node).with_zero_point(0)
    rows = list(_even_runs(x.shape[1], out.shape[1], kernel.height, kernel.stride_y, before[0]))
    columns = list(_even_runs(x.shape[2], out.shape[2], kernel.width, kernel.stride_x, before[1]))
    is_small = max(kernel[:2]) <= _MAX_PADDED_AVERAGE and max(kernel[2:4]) <= MAX_STRIDE
    if is_small and len(rows) * len(columns) > 1:
        pool(builder, Op.AVERAGE_POOL, out, x, kernel, before, clamp=clamp)
        return
    for (top, height, y, taps_y), (left, width, x0, taps_x) in itertools.product(rows, columns):
        part = out.slice(1, top, height).slice(2, left, width)
        pool(
            builder,
            Op.SUM_POOL,
            part,
            x,
            kernel._replace(height=taps_y, width=taps_x),
            (-y, -x0),
            scale=_reciprocal(taps_y * taps_x),
            rounding="natural",
            clamp=clamp,
        )


def _even_runs(
    size: int, outputs: int, taps: int, stride: int, before: int
) -> Iterator[tuple[int, int, int, int]]:
    """Yield runs of windows that lie wholly within the input once they are cut to it.

    Each is its first output, its count of outputs, its first input and its count of taps.
    """
    index = 0
    while index < outputs:
        start = index * stride - before
        is_inside = 0 <= start <= size - taps
        count = min(outputs - index, (size - taps - start) // stride + 1) if is_inside else 1
        yield index, count, max(start, 0), min(start + taps, size) - max(start, 0)
        index += count


def _reciprocal(count: int) -> Scale:
    """Return a little more than 1 / count, so that halves round away from zero."""
    shift = 30 + (count - 1).bit_length()
    return Scale((1 << shift) // count + 1, shift)


LOWERINGS: dict[str, Lowering] = {"AVERAGE_POOL_2D": _average_pool, "MAX_POOL_2D": _max_pool}
