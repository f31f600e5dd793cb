"""Prints an SVG chart of the file that `compare.py --json` has written."""

import json
import sys
from pathlib import Path

GROUPS = ("inference", "training", "kernels")
LEFT, UNIT, ROW = 170, 100, 22


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{words}</text>'


def chart(speeds: dict[str, dict[str, float]]) -> str:
    parts, y = [text(10, 22, "Speed of remx over that of the fastest other engine")], 30
    for group, rows in speeds.items():
        y += ROW + 6
        parts.append(text(10, y, group, 'font-weight="bold"'))
        for name, speed in rows.items():
            y += ROW
            colour, width = "#2b7bba" if speed >= 1 else "#c8553d", speed * UNIT
            bar = f'<rect x="{LEFT}" y="{y - 13}" width="{width:.0f}" height="16" fill="{colour}"/>'
            label = text(LEFT + max(width, UNIT) + 6, y, f"{speed:.2f}")
            parts += [text(LEFT - 8, y, name, 'text-anchor="end"'), bar, label]
    parts.append(f'<path d="M{LEFT + UNIT} 44V{y + 10}" stroke="#222" stroke-dasharray="3"/>')
    parts.append(text(LEFT + UNIT, y + 26, "equal", 'text-anchor="middle"'))
    fastest = max(speed for rows in speeds.values() for speed in rows.values())
    size = f'width="{max(LEFT + fastest * UNIT + 60, 420):.0f}" height="{y + 40}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>"])


def main(file: str) -> None:
    speeds: dict[str, dict[str, float]] = {group: {} for group in GROUPS}
    for row in json.loads(Path(file).read_text())["rows"]:
        if row["workload"]["group"] in GROUPS and row["speedup"]["best"]:
            speeds[row["workload"]["group"]][row["workload"]["name"]] = row["speedup"]["best"]
    print(chart({group: rows for group, rows in speeds.items() if rows}))


if __name__ == "__main__":
    main(*sys.argv[1:])
