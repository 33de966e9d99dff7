"""The report's charts, as inline SVG. Each mark has a `title`, which browsers show on hover."""

from collections.abc import Sequence

from ethosuc.compiled.model import Allocation, Occupancy, Tradeoff
from ethosuc.outputs.html.markup import Markup, lines, shortened, tag

_WIDTH, _HEIGHT = 520, 250
_LEFT, _RIGHT, _TOP, _BOTTOM = 48, 498, 22, 212  # Of the plotted area.
_MOST_TICKS = 6


class _Axis:
    """Maps values from 0 to at least `most` onto pixels, with round ticks."""

    def __init__(self, most: int, start: int, end: int, unit: int = 1, exact: bool = False) -> None:
        steps = (size * 10**power * unit for power in range(20) for size in (1, 2, 5))
        step = next(step for step in steps if most <= step * _MOST_TICKS)
        self._most = max(most, 1) if exact else max(most + -most % step, step)
        self._start, self._length = start, end - start
        self.ticks = range(0, self._most + 1, step)
        self.unit = unit

    def __call__(self, value: float) -> float:
        return self._start + self._length * value / self._most


def _bytes_axis(most_bytes: int, start: int, end: int) -> tuple[_Axis, str]:
    unit, label = (1024, "KiB") if most_bytes > 4096 else (1, "bytes")
    return _Axis(most_bytes, start, end, unit), label


def _chart(x: _Axis, x_label: str, y: _Axis, y_label: str, marks: Sequence[Markup]) -> Markup:
    frame = [
        tag("text", y_label, x=0, y=11),
        tag("text", x_label, x=_RIGHT, y=_HEIGHT - 4, text_anchor="end"),
    ]
    for tick in y.ticks:
        frame.append(tag("line", x1=_LEFT, x2=_RIGHT, y1=y(tick), y2=y(tick)))
        frame.append(tag("text", tick // y.unit, x=_LEFT - 8, y=y(tick) + 4, text_anchor="end"))
    for tick in x.ticks:
        frame.append(tag("text", tick // x.unit, x=x(tick), y=_BOTTOM + 17, text_anchor="middle"))
    box, label = f"0 0 {_WIDTH} {_HEIGHT}", f"{y_label} against {x_label}"
    return tag("svg", lines([*frame, *marks]), viewBox=box, role="img", aria_label=label)


def _box(x: _Axis, steps: range, y: _Axis, span: range, style: str, hint: str) -> Markup:
    width = x(steps.stop) - x(steps.start)
    gap = 1.0 if x(1) - x(0) > 5 else 0.0
    height = max(y(span.start) - y(span.stop), 0.5)
    place = {"x": x(steps.start) + gap / 2, "y": y(span.stop), "width": max(width - gap, 0.2)}
    return tag("rect", tag("title", hint), class_=style, height=height, **place)


def occupancy_chart(steps: Sequence[Occupancy], peak: int) -> Markup:
    x = _Axis(len(steps), _LEFT, _RIGHT, exact=True)
    y, unit = _bytes_axis(steps[peak].live_bytes, _BOTTOM, _TOP)
    marks = []
    for index, step in enumerate(steps):
        names = ", ".join(map(shortened, step.layers)) or "inputs and outputs"
        hint = f"{step.live_bytes:,} bytes, {step.cycles:,} cycles: {names}"
        style = "peak" if index == peak else "mark"
        marks.append(_box(x, range(index, index + 1), y, range(step.live_bytes), style, hint))
    return _chart(x, "step", y, f"{unit} alive", marks)


def address_chart(allocations: Sequence[Allocation], steps: int, peak: int) -> Markup:
    x = _Axis(steps, _LEFT, _RIGHT, exact=True)
    y, unit = _bytes_axis(max(a.address + a.size_bytes for a in allocations), _BOTTOM, _TOP)
    marks = [
        _box(
            x,
            each.steps,
            y,
            range(each.address, each.address + each.size_bytes),
            "buffer peak" if peak in each.steps else "buffer mark",
            f"{shortened(each.name)}: {each.size_bytes:,} bytes at {each.address:,}",
        )
        for each in allocations
    ]
    return _chart(x, "step", y, f"address in {unit}", marks)


def tradeoff_chart(points: Sequence[Tradeoff]) -> Markup:
    x, sram_unit = _bytes_axis(max(point.sram_bytes for point in points), _LEFT, _RIGHT)
    most_cycles = max(point.cycles for point in points)
    units = (10**6, "million cycles"), (10**3, "thousand cycles"), (1, "cycles")
    unit, label = next((unit, label) for unit, label in units if most_cycles >= 4 * unit - 4)
    y = _Axis(most_cycles, _BOTTOM, _TOP, unit)
    corners = " ".join(f"{x(point.sram_bytes):.1f},{y(point.cycles):.1f}" for point in points)
    marks = [tag("polyline", points=corners)]
    for point in sorted(points, key=lambda point: point.chosen):
        hint = tag("title", f"{point.sram_bytes:,} bytes, {point.cycles:,} cycles")
        style, radius = ("peak", 6) if point.chosen else ("mark", 3)
        at_x, at_y = x(point.sram_bytes), y(point.cycles)
        marks.append(tag("circle", hint, class_=style, cx=at_x, cy=at_y, r=radius))
        if point.chosen:
            anchor = "end" if at_x > _RIGHT - 30 else "middle"
            marks.append(
                tag("text", "chosen", class_="label", x=at_x, y=at_y + 21, text_anchor=anchor)
            )
    return _chart(x, f"SRAM in {sram_unit}", y, label, marks)
