"""Builds HTML and SVG. Whatever is not `Markup` is text, and is escaped."""

from __future__ import annotations

import html
from collections.abc import Collection, Iterable, Sequence


class Markup:
    """Not a `str`, so that joining it to a user's text cannot pass that off as markup."""

    def __init__(self, source: str) -> None:
        self.source = source


def render(content: object) -> str:
    """Lists and generators are joined, and None is left out."""
    if isinstance(content, Markup):
        return content.source
    if isinstance(content, Iterable) and not isinstance(content, (str, bytes)):
        return "".join(map(render, content))
    return "" if content is None else html.escape(str(content))


def element(tag: str, /, *children: object, **attributes: object) -> Markup:
    """`class_` stands for `class`, and `stroke_width` for `stroke-width`. None is left out."""
    listed = "".join(
        f' {name.rstrip("_").replace("_", "-")}="{html.escape(str(value))}"'
        for name, value in attributes.items()
        if value is not None
    )
    return Markup(f"<{tag}{listed}>{render(children)}</{tag}>")


def table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], numeric: Collection[int] = ()
) -> Markup:
    """The columns whose positions are in `numeric` are aligned to the right."""

    def row(tag: str, cells: Sequence[object]) -> Markup:
        kinds = ("number" if column in numeric else None for column in range(len(cells)))
        return element("tr", [element(tag, cell, class_=kind) for cell, kind in zip(cells, kinds)])

    head = element("thead", row("th", headings))
    return element("table", head, element("tbody", [row("td", cells) for cells in rows]))
