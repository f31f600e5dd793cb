"""Self-contained HTML pages, for `--html`. They have no script, and load nothing."""

from .chart import line_chart
from .graph import Box, graph_sections
from .markup import Markup, element, table
from .shell import add_html_option, require_writable, write_page

__all__ = [
    "Box",
    "Markup",
    "add_html_option",
    "element",
    "graph_sections",
    "line_chart",
    "require_writable",
    "table",
    "write_page",
]
