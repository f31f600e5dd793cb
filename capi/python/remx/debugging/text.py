"""Figures and tables for a terminal."""

from __future__ import annotations

from collections.abc import Collection, Sequence


def printable(text: object) -> str:
    """A layer's name may have line breaks or escape codes in it."""
    return "".join(it if it.isprintable() else ascii(it)[1:-1] for it in str(text))


def size(count: float) -> str:
    for unit, factor in [("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)]:
        if count >= factor:
            return f"{count / factor:.1f} {unit}"
    return f"{count:.0f} B"


def milliseconds(seconds: float) -> str:
    return f"{1000 * seconds:.{1 if seconds >= 0.01 else 3}f}"


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{milliseconds(seconds)} ms"


def shape(lengths: Sequence[int]) -> str:
    return "x".join(map(str, lengths)) or "scalar"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def table(rows: Sequence[Sequence[object]], numeric: Collection[int] = ()) -> str:
    """The columns in `numeric` are aligned to the right. The last may be of any width."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]

    def pad(column: int, cell: str) -> str:
        return (cell.rjust if column in numeric else cell.ljust)(widths[column])

    return "\n".join("  ".join(map(pad, range(len(row)), row)).rstrip() for row in cells)
