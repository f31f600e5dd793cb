"""A graph as SVG: a row for each node, in order, with the edges in lanes beside them."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from .markup import Markup, element

ROW, BOX, LANE, MOST_LANES = 26, 20, 9, 16
NAME_WIDTH, NAME_LENGTH, DETAIL_LENGTH = 620, 84, 64
# Where each detail stands after the name, and which of its ends.
DETAILS = [(85, "end"), (195, "end"), (210, "start")]
WIDTH, EDGE = NAME_WIDTH + 680, "#6e7781"


class Box(NamedTuple):
    key: Hashable
    # The keys of the nodes that it reads.
    sources: Sequence[Hashable]
    name: str
    # Two figures and a text.
    details: Sequence[str]
    seconds: float


def graph_sections(graphs: Mapping[str, Sequence[Box]]) -> list[Markup]:
    """Each graph under its title, with one scale of colours for all."""
    longest = max((box.seconds for boxes in graphs.values() for box in boxes), default=0) or 1
    parts = []
    for index, (title, boxes) in enumerate(graphs.items()):
        note = "Darker is slower. In the bar each node is as wide as its time, and is a link."
        parts += [element("h2", title), element("p", note) if index == 0 else Markup("")]
        parts += [_bar(boxes, longest, f"g{index}"), _graph(boxes, longest, f"g{index}")]
    return parts


def _colour(share: float) -> str:
    """From pale yellow to red. Black text can be read on all of them."""
    share **= 0.5
    return f"hsl({50 - 42 * share:.0f} 95% {94 - 32 * share:.0f}%)"


def _shortened(text: str, length: int) -> str:
    half = length // 2
    return text if len(text) <= length else f"{text[: half - 1]}…{text[-half:]}"


def _bar(boxes: Sequence[Box], longest: float, prefix: str) -> Markup:
    scale, start, parts = WIDTH / (sum(box.seconds for box in boxes) or 1), 0.0, []
    for row, box in enumerate(boxes):
        place = {"x": f"{start:.2f}", "width": f"{box.seconds * scale:.2f}", "height": 28}
        look = {"fill": _colour(box.seconds / longest), "stroke": EDGE, "stroke_width": 0.25}
        piece = element("rect", element("title", f"{box.name}\n{box.details[0]}"), **place, **look)
        parts.append(element("a", piece, href=f"#{prefix}-{row}"))
        start += box.seconds * scale
    return element("svg", parts, class_="chart", width=WIDTH, viewBox=f"0 0 {WIDTH} 40")


def _edges(boxes: Sequence[Box]) -> tuple[str, int]:
    """A path for all edges, with the boxes' left side at 0; and the number of lanes."""
    rows = {box.key: row for row, box in enumerate(boxes)}
    readers: dict[int, set[int]] = {}
    for row, box in enumerate(boxes):
        for source in (rows[key] for key in box.sources if rows.get(key, row) < row):
            readers.setdefault(source, set()).add(row)
    path: list[str] = []
    busy_until: list[int] = []
    for source in sorted(readers):
        if source + 1 in readers[source]:
            path.append(f"M24 {source * ROW + BOX}v{ROW - BOX}")
        if far := sorted(readers[source] - {source + 1}):
            free = (lane for lane, end in enumerate(busy_until) if end <= source)
            lane = next(free, min(len(busy_until), MOST_LANES - 1))
            busy_until[lane : lane + 1] = [max([far[-1], *busy_until[lane : lane + 1]])]
            x = -LANE * (lane + 1)
            path.append(f"M0 {source * ROW + BOX - 5}H{x}V{far[-1] * ROW + 5}")
            path += [f"M{x} {row * ROW + 5}H0m-4 -2.5l4 2.5l-4 2.5" for row in far]
    return "".join(path), len(busy_until)


def _graph(boxes: Sequence[Box], longest: float, prefix: str) -> Markup:
    path, lanes = _edges(boxes)
    parts = [element("path", d=path, stroke=EDGE, stroke_width=1.3, fill="none")]
    for row, box in enumerate(boxes):
        look = {"fill": _colour(box.seconds / longest), "stroke": EDGE, "rx": 4}
        top, line = row * ROW, row * ROW + BOX - 6
        details = [
            element(
                "text", _shortened(it, DETAIL_LENGTH), x=NAME_WIDTH + x, y=line, text_anchor=end
            )
            for it, (x, end) in zip(box.details, DETAILS)
        ]
        frame = element("rect", y=top, width=NAME_WIDTH, height=BOX, **look)
        name = element("text", _shortened(box.name, NAME_LENGTH), x=8, y=line)
        title = element("title", "\n".join([box.name, *box.details]))
        parts.append(element("g", title, frame, name, details, id=f"{prefix}-{row}"))
    left, height = LANE * lanes + 2, ROW * len(boxes)
    size = {"width": left + WIDTH, "height": height}
    view = f"{-left} -1 {left + WIDTH} {height}"
    return element("svg", parts, class_="graph", viewBox=view, **size)
