"""The parts of the pages that `--html` writes."""

import math
import random
import re
from xml.etree import ElementTree

import pytest

from remx import pages
from remx.errors import UserError

HOSTILE = '</title><script>alert(1)</script>"\' onload="x &amp; <!--'


def test_text_stays_text(tmp_path):
    chart = pages.line_chart({HOSTILE: [(0, 1)]}, HOSTILE, HOSTILE, marks={HOSTILE: 0})
    body = pages.element("p", chart, pages.table([HOSTILE], [[HOSTILE]]), title=HOSTILE)
    tree = ElementTree.fromstring(body.source)
    assert tree.get("title") == HOSTILE
    assert list(tree.itertext()).count(HOSTILE) == 6
    pages.write_page(tmp_path / "page.html", HOSTILE + "\udcff", body, HOSTILE)
    assert "<script" not in (tmp_path / "page.html").read_text()


def test_any_numbers_stay_inside_a_chart():
    rng = random.Random(0)
    odd = [math.nan, math.inf, -math.inf, 0.0, 1.0, 1e308, -1e299, 5e-324]
    for _ in range(300):
        scale = 10.0 ** rng.randint(-40, 40)
        values = [rng.choice([*odd, scale, scale * rng.random()]) for _ in range(rng.randint(0, 4))]
        chart = pages.line_chart({"a": enumerate(values)}, "x", "y", logarithmic=rng.random() < 0.5)
        line = ElementTree.fromstring(chart.source).findall("path")[-1].get("d")
        for x, y in re.findall(r"[ML]([^ ]+) ([^MLh]+)", line):
            assert 0 <= float(x) <= 760 and 0 <= float(y) <= 340, values


def test_a_file_that_cannot_be_written_is_refused(tmp_path):
    for path in [tmp_path, tmp_path / "missing" / "page.html"]:
        with pytest.raises(UserError, match="choose another file with --html"):
            pages.require_writable(path, "--html")
