"""The frame of a page, and its file."""

from __future__ import annotations

import argparse
import os
from pathlib import Path

from ..errors import UserError
from .markup import render

STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2128; background: #fff; margin: 24px; }
h1 { font-size: 22px; } h2 { font-size: 17px; margin-top: 28px; }
h1, p, li, td { overflow-wrap: anywhere; } p, li { max-width: 100ch; }
table { border-collapse: collapse; font-size: 13px; }
th { text-align: left; position: sticky; top: 0; background: #fff; }
th, td { padding: 3px 10px; border-bottom: 1px solid #d8dee4; vertical-align: top; }
.number { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums; }
.good { color: #116329; } .bad { color: #b42318; }
svg { display: block; font: 12px system-ui, sans-serif; }
svg.graph { font-family: ui-monospace, monospace; }
svg.graph g { scroll-margin: 40vh; } svg.graph g:target rect { stroke: #0550ae; stroke-width: 3; }
svg.chart { max-width: 100%; height: auto; }
"""
POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def add_html_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--html", metavar="FILE", type=Path, help="also write the report as a page")


def require_writable(path: Path, option: str) -> Path:
    """For use before the work that fills the file. The result survives a change of folder."""
    path = path.absolute()
    is_allowed = os.access(path, os.W_OK) if path.exists() else os.access(path.parent, os.W_OK)
    if path.is_dir() or not (path.parent.is_dir() and is_allowed):
        raise UserError(f"cannot write {path}: choose another file with {option}")
    return path


def write_page(path: Path, title: str, *body: object, style: str = "") -> None:
    text = (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{render(title)}</title><style>{STYLE}{style}</style></head>\n"
        f"<body><h1>{render(title)}</h1>\n{render(body)}\n</body></html>\n"
    )
    try:
        # A path that is not UTF-8 has surrogates in it.
        path.write_text(text, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None
