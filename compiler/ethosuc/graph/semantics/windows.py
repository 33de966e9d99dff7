"""Where the windows of convolutions and pools lie."""

from ethosuc.graph.attributes import Window
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.semantics.sums import WEIGHTS


def window_size(node: BoundOperator) -> tuple[int, int]:
    """Return the height and width of a pool's window or of a convolution's kernel, in taps."""
    if size := node.attributes(Window).size:
        return size
    _, height, width, _ = node.input(WEIGHTS).shape
    return height, width


def padding_before(node: BoundOperator) -> tuple[int, int]:
    """Return the rows and columns that TFLite pads with above and to the left.

    For a TRANSPOSE_CONV, they are those of the convolution that it undoes.
    """
    window, size = node.attributes(Window), window_size(node)
    image = node.output() if node.kind == "TRANSPOSE_CONV" else node.input()

    def before(axis: int) -> int:
        length, stride = image.shape[1 + axis], window.stride[axis]
        reach = (size[axis] - 1) * window.dilation[axis] + 1
        return max((length - 1) // stride * stride + reach - length, 0) // 2

    return (0, 0) if window.padding == "VALID" else (before(0), before(1))
