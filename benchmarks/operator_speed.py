"""Time common operators on two libraries, by the CPU time of one thread.

    python operator_speed.py "python -m remx run" "MXNET_LIBRARY_PATH= python"

Each argument is the settings and the Python of one library: the subject, and then its reference.
The two take turns at each row. A row marked `+grad` is a recorded call and its backward pass.
The exit status is 1 if the subject is slower than the limit in any row, or alone refuses one.
"""

from __future__ import annotations

import argparse
import functools
import itertools
import math
import os
import re
import select
import shlex
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

from operator_cases import Indices, Row, Shape, rows

SECONDS_PER_ROW = 0.012
LONG_CALL = 0.15


# The worker.


def prepare(row: Row) -> Callable[[], None]:
    import mxnet as mx
    import numpy

    rng, counter = numpy.random.default_rng(0), itertools.count(1)
    is_numpy = bool(re.search(r"\bnp\.|a > 1", row.case.code))

    def make(operand: Shape | Indices) -> Any:
        if isinstance(operand, Indices):
            return mx.nd.array(rng.integers(1, operand.bound, operand.shape))
        values = rng.random(operand, dtype="f")
        is_weights = "RNN" in row.case.code
        values = (values - 0.5) / 10 if is_weights else values + 0.5
        array = mx.nd.array(values if "float" in row.dtype else values * 60, dtype=row.dtype)
        array = array.as_np_ndarray() if is_numpy else array
        if row.has_gradient:
            array.attach_grad()
        return array

    names = dict(zip("abcde", map(make, row.case.operands), strict=False))
    names |= {"nd": mx.nd, "np": mx.np, "npx": mx.npx, "fresh": lambda: 1 + next(counter) / 1e5}
    compute = functools.partial(eval, compile(row.case.code, "case", "eval"), names)

    def call() -> None:
        with mx.util.np_shape(is_numpy):
            if row.has_gradient:
                with mx.autograd.record():
                    result = compute()
                result.backward()
            else:
                result = compute()
        mx.nd.waitall()

    return call


def seconds_of(call: Callable[[], None]) -> float:
    """The median, after a first call that counts only if it is long."""
    times: list[float] = []
    while not times or (
        times[0] < LONG_CALL and (len(times) < 4 or sum(times[1:]) < SECONDS_PER_ROW)
    ):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return statistics.median(times[1:] or times)


def serve() -> None:
    import mxnet as mx

    table = rows()
    with os.fdopen(os.dup(1), "w") as answers:
        os.dup2(2, 1)
        for line in sys.stdin:
            try:
                seconds = seconds_of(prepare(table[int(line)]))
            except (mx.MXNetError, ValueError, TypeError):
                seconds = math.nan
            print(seconds, file=answers, flush=True)


# The table.


class Library:
    def __init__(self, command: str, timeout: float) -> None:
        words = ["OMP_NUM_THREADS=1", "OPENBLAS_NUM_THREADS=1", *shlex.split(command)]
        self.command, self.timeout = ["env", *words, os.path.abspath(__file__), "--serve"], timeout
        self.process: subprocess.Popen[str] | None = None

    def time(self, index: int) -> float:
        """NaN if the library refuses the row or crashes, and infinity if it takes too long."""
        pipe = subprocess.PIPE
        process = self.process = self.process or subprocess.Popen(
            self.command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True
        )
        assert process.stdin and process.stdout
        print(index, file=process.stdin, flush=True)
        is_ready = select.select([process.stdout], [], [], self.timeout)[0]
        if is_ready and (answer := process.stdout.readline()):
            return float(answer)
        process.kill()
        process.wait()
        self.process = None
        return math.nan if is_ready else math.inf


def main() -> int:
    if sys.argv[1:] == ["--serve"]:
        serve()
        return 0
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("subject", help="such as 'python -m remx run'")
    parser.add_argument("reference", help="the same for the library to compare with")
    parser.add_argument("--match", default="", help="only the rows that this expression finds")
    parser.add_argument("--limit", type=float, default=1.25, help="the slowest ratio that passes")
    parser.add_argument("--timeout", type=float, default=60, help="seconds for one side of a row")
    arguments = parser.parse_args()
    sides = [Library(side, arguments.timeout) for side in (arguments.subject, arguments.reference)]
    ratios = []
    print(f"{'subject':>9} {'reference':>9} {'ratio':>7}    (times in ms)")
    for index, row in enumerate(rows()):
        if re.search(arguments.match, str(row)):
            ours, theirs = (side.time(index) for side in sides)
            if ours / theirs > arguments.limit:
                ours, theirs = min(ours, sides[0].time(index)), min(theirs, sides[1].time(index))
            # A row that only the subject refuses must not pass for a fast one.
            is_lost = math.isnan(ours) and not math.isnan(theirs)
            ratios.append(math.inf if is_lost else ours / theirs)
            mark = "SLOW" if ratios[-1] > arguments.limit else ""
            print(
                f"{ours * 1e3:9.3f} {theirs * 1e3:9.3f} {ratios[-1]:7.2f} {mark:4} {row}",
                flush=True,
            )
    known = [ratio for ratio in ratios if 0 < ratio < math.inf]
    slow = sum(ratio > arguments.limit for ratio in ratios)
    mean = statistics.geometric_mean(known) if known else math.nan
    print(
        f"{len(ratios)} rows, {len(known)} compared, {slow} slow; geometric mean ratio {mean:.2f}"
    )
    return int(slow > 0 or not known)


if __name__ == "__main__":
    sys.exit(main())
