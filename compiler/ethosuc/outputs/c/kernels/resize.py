"""RESIZE_NEAREST_NEIGHBOR and RESIZE_BILINEAR, by any factor."""

from collections.abc import Callable

from ethosuc.graph.attributes import Resize
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import QUANTISED, DType
from ethosuc.outputs.c.kernels.loops import Kernel, need_types, subscript
from ethosuc.outputs.c.kernels.statements import Lines, loop
from ethosuc.outputs.c.text import c_type, plus, single

_ONE = 1024  # In the fixed-point positions of the int8 and int16 kernels.
_CORNERS = (("0", "0"), ("1", "0"), ("0", "1"), ("1", "1"))  # In the order that they are summed.

# Given the settings, the axis's name, the input's size and the step as a fraction, returns
# the statements that locate an output position in the input.
_Locator = Callable[[Resize, str, int, int, int], Lines]


def _resample(node: BoundOperator, locate: _Locator, statements: Lines, result: str) -> Lines:
    settings, before, after = node.attributes(Resize), node.input().shape, node.output().shape
    lines = loop([*statements, f"out0[{subscript(after, *'nyxc')}] = {result};"], c=after[3])
    for axis, name in ((2, "x"), (1, "y")):
        fewer = int(settings.align_corners and after[axis] > 1)
        place = locate(settings, name, before[axis], before[axis] - fewer, after[axis] - fewer)
        lines = loop([*place, *lines], **{name: after[axis]})
    return loop(lines, n=after[0])


def _scaled(settings: Resize, name: str, rise: int, run: int) -> str:
    position = f"((float){name} + 0.5f)" if settings.half_pixel_centers else f"(float){name}"
    return f"{position} * {single(rise / run)}"


def _nearest_place(settings: Resize, name: str, size: int, rise: int, run: int) -> Lines:
    place = _scaled(settings, name, rise, run)
    whole = (
        f"ethosuc_round({place}" if settings.align_corners else f"ethosuc_clamp((int32_t)({place})"
    )
    return [f"const int32_t {name}0 = {whole}, 0, {size - 1});"]


def _nearest(node: BoundOperator) -> Lines:
    source = subscript(node.input().shape, "n", "y0", "x0", "c")
    return _resample(node, _nearest_place, [], f"in0[{source}]")


def _neighbours(name: str, size: int, below: str, above: str) -> Lines:
    return [
        f"const int32_t {name}{n} = ethosuc_clamp({whole}, 0, {size - 1});"
        for n, whole in enumerate((below, above))
    ]


def _real_place(settings: Resize, name: str, size: int, rise: int, run: int) -> Lines:
    at = f"at_{name}"
    place = f"ethosuc_unfused({_scaled(settings, name, rise, run)})"
    return [
        f"const float {at} = {place}{' - 0.5f' * settings.half_pixel_centers};",
        *_neighbours(name, size, f"(int32_t)floorf({at})", f"(int32_t)ceilf({at})"),
        f"const float w{name}1 = {at} - (float){name}0, w{name}0 = 1 - w{name}1;",
    ]


def _fixed_place(settings: Resize, name: str, size: int, rise: int, run: int) -> Lines:
    at, step = f"at_{name}", (_ONE * rise + run // 2) // run
    start = step // 2 - _ONE // 2 if settings.half_pixel_centers else 0
    return [
        f"const int32_t {at} = {name} * {step}{plus(start)};",
        *_neighbours(name, size, f"{at} / {_ONE}", f"({at} + {_ONE - 1}) / {_ONE}"),
        f"const int64_t w{name}1 = {at} - {_ONE} * {name}0, w{name}0 = {_ONE} - w{name}1;",
    ]


def _bilinear(node: BoundOperator) -> Lines:
    x = node.input()
    need_types(x, node.output(), among=(DType.FLOAT32, *QUANTISED))
    kind = c_type(x.dtype)
    terms = [
        f"in0[{subscript(x.shape, 'n', f'y{row}', f'x{column}', 'c')}] * wy{row} * wx{column}"
        for row, column in _CORNERS
    ]
    if x.dtype in (DType.FLOAT32, DType.UINT8):
        total = ["float sum = 0;", *(f"sum += ethosuc_unfused({term});" for term in terms)]
        result = "sum" if x.dtype == DType.FLOAT32 else f"({kind})(sum + 0.5f)"
        return _resample(node, _real_place, total, result)
    total = ["int64_t sum = 0;", *(f"sum += {term};" for term in terms)]
    half = _ONE**2 // 2
    result = f"({kind})((sum + (sum > 0 ? {half} : -{half})) / {_ONE**2})"
    return _resample(node, _fixed_place, total, result)


KERNELS: dict[str, Kernel] = {"RESIZE_NEAREST_NEIGHBOR": _nearest, "RESIZE_BILINEAR": _bilinear}
