"""A line chart, as SVG."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence

from .markup import Markup, element

Point = tuple[float, float]
WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 760, 340, 80, 24, 36, 44
# Okabe and Ito's colours. The dashes keep a line visible beneath an equal one.
STROKES = [("#0072b2", None), ("#e69f00", "6 5"), ("#009e73", "2 4"), ("#cc79a7", "10 4 2 4")]
LARGEST = 1e300


class Axis:
    """Maps values to pixels, between round numbers."""

    def __init__(self, values: Sequence[float], start: float, end: float, whole: bool) -> None:
        low, high = min(values, default=0.0), max(values, default=1.0)
        span = max(high - low, abs(high) * 1e-6, abs(low) * 1e-6, 1 / LARGEST) if any(values) else 1
        power = 10.0 ** math.floor(math.log10(span / 6))
        step = next(power * factor for factor in (1, 2, 5, 10) if span / (power * factor) <= 7)
        step = max(step, 1) if whole else step
        first = math.floor(low / step)
        last = max(math.ceil(high / step), first + 1)
        self.ticks = [number * step for number in range(first, last + 1)]
        self._start, self._length = start, end - start

    def __call__(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self._start + self._length * share, 1)


def line_chart(
    series: Mapping[str, Iterable[Point]],
    x_label: str,
    y_label: str,
    *,
    marks: Mapping[str, float] | None = None,
    logarithmic: bool = False,
) -> Markup:
    """A line for each named series of (x, y), with a gap where y cannot be drawn, as for a NaN.

    `marks` are named vertical lines.
    """

    def height(y: float) -> float | None:
        if not abs(y) < LARGEST or (logarithmic and y <= 0):
            return None
        return math.log10(y) if logarithmic else y

    lines = {name: [(x, height(y)) for x, y in points] for name, points in series.items()}
    xs = [x for line in lines.values() for x, _ in line] + list((marks or {}).values())
    ys = [y for line in lines.values() for _, y in line if y is not None]
    across = Axis(xs, LEFT, WIDTH - RIGHT, whole=all(x == int(x) for x in xs))
    up = Axis(ys, HEIGHT - BOTTOM, TOP, whole=logarithmic)
    parts = _grid(across, up, logarithmic)
    parts.append(element("text", x_label, x=WIDTH / 2, y=HEIGHT - 6, text_anchor="middle"))
    parts.append(element("text", y_label, x=0, y=14))
    for name, x in (marks or {}).items():
        side, offset = ("end", -5) if across(x) > WIDTH / 2 else ("start", 5)
        parts.append(element("path", d=f"M{across(x)} {TOP}V{HEIGHT - BOTTOM}", stroke="#b42318"))
        place = {"x": across(x) + offset, "y": TOP + 14, "text_anchor": side}
        parts.append(element("text", name, fill="#b42318", **place))
    for index, (name, line) in enumerate(lines.items()):
        colour, dashes = STROKES[index % len(STROKES)]
        key = WIDTH - RIGHT - 130 * (len(lines) - index)
        runs = itertools.groupby(line, lambda point: point[1] is not None)
        stretches = [[f"{across(x)} {up(y)}" for x, y in run if y is not None] for _, run in runs]
        # The closing "h0" makes a dot of a lone point.
        path = "".join(f"M{'L'.join(points)}h0" for points in stretches if points)
        stroke = {"stroke": colour, "stroke_width": 2, "stroke_dasharray": dashes, "fill": "none"}
        parts.append(element("path", d=f"M{key} 10h28{path}", stroke_linecap="round", **stroke))
        parts.append(element("text", name, x=key + 34, y=14))
    frame = {"width": WIDTH, "height": HEIGHT, "viewBox": f"0 0 {WIDTH} {HEIGHT}"}
    return element("svg", parts, class_="chart", role="img", aria_label=y_label, **frame)


def _grid(across: Axis, up: Axis, logarithmic: bool) -> list[Markup]:
    parts = []
    for tick in up.ticks:
        text = f"1e{tick:.0f}" if logarithmic else f"{tick:.8g}"
        parts.append(element("path", d=f"M{LEFT} {up(tick)}H{WIDTH - RIGHT}", stroke="#d8dee4"))
        parts.append(element("text", text, x=LEFT - 6, y=up(tick) + 4, text_anchor="end"))
    for tick in across.ticks:
        place = {"x": across(tick), "y": HEIGHT - BOTTOM + 16, "text_anchor": "middle"}
        parts.append(element("text", f"{tick:.8g}", **place))
    return parts
