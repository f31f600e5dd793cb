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


def median_microseconds(call: Callable[[], Any]) -> float:
    def once() -> float:
        start = time.perf_counter()
        call().wait_to_read()
        return time.perf_counter() - start

    return 1e6 * statistics.median([once() for _ in range(2 * CALLS)][CALLS:])


def time_here(case: str, plugin: Path) -> float:
    import mxnet as mx

    class Double(mx.operator.CustomOp):
        def forward(self, is_train: bool, req: Any, in_data: Any, out_data: Any, aux: Any) -> None:
            self.assign(out_data[0], req[0], in_data[0] * 2)

    class DoubleProp(mx.operator.CustomOpProp):
        def create_operator(self, ctx: Any, shapes: Any, dtypes: Any) -> Double:
            return Double()

    if case == "custom":
        mx.operator.register("double")(DoubleProp)
        one = mx.nd.ones(1)
        return median_microseconds(lambda: mx.nd.Custom(one, op_type="double"))
    mx.library.load(str(plugin), verbose=False)
    operator, data = getattr(mx.nd, case), mx.nd.random.normal(shape=1 << 20)
    return median_microseconds(lambda: operator(data))


def compare(release: Path, sides: dict[str, tuple[str, bool]]) -> None:
    """Each of the two sides is a case, and whether it runs on remx."""
    times: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(ROUNDS):
        for name, (case, on_remx) in sides.items():
            env = {key: value for key, value in os.environ.items() if key != "MXNET_LIBRARY_PATH"}
            if on_remx:
                env["MXNET_LIBRARY_PATH"] = str(release / "libmxnet.so")
            command = [sys.executable, __file__, "--release", str(release), "--case", case]
            times[name].append(float(subprocess.check_output(command, env=env)))
    (first, ours), (second, theirs) = ((name, min(rounds)) for name, rounds in times.items())
    print(f"{first}: {ours:.0f} us, {second}: {theirs:.0f} us, speed ratio {theirs / ours:.2f}")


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
        print(time_here(args.case, release / "libswish.so"))
        return
    compare(release, {"CustomOp on remx": ("custom", True), "on stock": ("custom", False)})
    compare(release, {"user's swish": ("swish", True), "bundled sigmoid": ("sigmoid", True)})


if __name__ == "__main__":
    main()
