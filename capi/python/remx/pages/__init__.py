"""Self-contained HTML pages, for `--html`. They have no script, and load nothing."""

from .chart import line_chart
from .markup import Markup, element, table
from .shell import add_html_option, require_writable, write_page

__all__ = [
    "Markup",
    "add_html_option",
    "element",
    "line_chart",
    "require_writable",
    "table",
    "write_page",
]
