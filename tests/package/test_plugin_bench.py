"""`remx plugin bench`: what it runs and reports. No time is asserted."""

import re

from support.programs import built_plugin

NUMBER = r" +\d+\.\d+"


def test_both_passes_beside_a_copy_and_another_operator(remx_plugin):
    done = remx_plugin(
        *("bench", built_plugin("moving_average"), "--seconds=0.01", "--dtype=float64"),
        *("--shapes=moving_average=99", "--param=moving_average.window=3"),
        *("--against=softmax", "--param=softmax.axis=0"),
    )
    own = rf"{NUMBER} ms{NUMBER} GB/s +\d+% of a copy's{NUMBER} GB/s"
    other = rf"{NUMBER} ms  moving_average takes{NUMBER} times as long"
    expected = [
        r"moving_average\(data: float64\[99\], window=3\)",
        f"    forward{own}",
        f"    backward{own}",
        r"  against softmax\(data: float64\[99\], axis=0\)",
        f"    forward{other}",
        f"    backward{other}",
    ]
    assert re.fullmatch("\n".join(expected), done.stdout.rstrip()), done.stdout + done.stderr


def test_declared_shapes_grow_where_they_may_and_a_failure_is_reported(remx_plugin):
    only = ("--only=needs_hints", "--only=declares_hints")
    done = remx_plugin("bench", built_plugin("flawed"), "--seconds=0.01", *only)
    assert done.returncode == 1
    assert "needs_hints: NOT TIMED: cannot guess the parameter unit" in done.stdout
    (rows,) = re.findall(r"declares_hints\(data: float32\[(\d+), 5\]", done.stdout)
    assert int(rows) > 7 and int(rows) % 7 == 0
