"""What an extension costs: a Python CustomOp beside stock, and a user's Rust operator beside ours.

Run it with a Python that has the stock wheel. Each figure is the best of several rounds, and a
round is the median call, with the wait for its result, in a fresh process.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROUNDS = 5
CALLS = 1000


def median_microseconds(*calls: Callable[[], Any]) -> list[float]:
    """The calls take turns, and the first half of the turns warms up."""

    def once(call: Callable[[], Any]) -> float:
        start = time.perf_counter()
        call().wait_to_read()
        return 1e6 * (time.perf_counter() - start)

    turns = [[once(call) for call in calls] for _ in range(2 * CALLS)][CALLS:]
    return [statistics.median(times) for times in zip(*turns, strict=True)]


def time_here(case: str, release: Path) -> list[float]:
    import mxnet as mx

    class Double(mx.operator.CustomOp):
        def forward(self, is_train: bool, req: Any, in_data: Any, out_data: Any, aux: Any) -> None:
            self.assign(out_data[0], req[0], in_data[0] * 2)

    class DoubleProp(mx.operator.CustomOpProp):
        def create_operator(self, ctx: Any, shapes: Any, dtypes: Any) -> Double:
            return Double()

    if case == "python":
        mx.operator.register("double")(DoubleProp)
        one = mx.nd.ones(1)
        return median_microseconds(lambda: mx.nd.Custom(one, op_type="double"))
    # This plugin of the tests has an operator with the formula of a bundled one, x + 100.
    mx.library.load(str(release / "libmisbehaving.so"), verbose=False)
    data = mx.nd.random.normal(shape=1 << 20)
    return median_microseconds(
        lambda: mx.nd.first_of_many(data), lambda: mx.nd._internal._plus_scalar(data, scalar=100)
    )


def time_in_child(case: str, release: Path, on_remx: bool) -> list[float]:
    env = {key: value for key, value in os.environ.items() if key != "MXNET_LIBRARY_PATH"}
    if on_remx:
        env["MXNET_LIBRARY_PATH"] = str(release / "libmxnet.so")
    command = [sys.executable, __file__, "--release", str(release), "--case", case]
    return [float(word) for word in subprocess.check_output(command, env=env).split()]


def report(names: tuple[str, str], one_round: Callable[[], list[float]]) -> None:
    first, second = map(min, zip(*(one_round() for _ in range(ROUNDS)), strict=True))
    print(f"{names[0]}: {first:.0f} us, {names[1]}: {second:.0f} us, speed {second / first:.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = Path(__file__).parents[1] / "target/release"
    parser.add_argument("--release", type=Path, default=default, help="what `make build` made")
    parser.add_argument("--case", help=argparse.SUPPRESS)
    args = parser.parse_args()
    release = args.release.resolve()
    if not (release / "libmxnet.so").is_file():
        parser.error(f"{release} has no libmxnet.so: run `make build`")
    if args.case:
        print(*time_here(args.case, release))
        return
    report(
        ("CustomOp on remx", "on stock"),
        lambda: time_in_child("python", release, True) + time_in_child("python", release, False),
    )
    report(("a user's operator", "a bundled one"), lambda: time_in_child("rust", release, True))


if __name__ == "__main__":
    main()
