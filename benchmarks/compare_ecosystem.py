"""Times the GluonCV, GluonNLP and GluonTS runs of tests/ecosystem on stock MXNet and on remx.

Each library gets a fresh process for each model. After two warm-up calls, the fastest call counts.
CPU time is there for a busy machine, on which wall time says little.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import mxnet as mx

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from ecosystem.catalog import MODULES, build  # noqa: E402

Times = dict[str, list[float]]


def fastest(call: Callable[[], object], repeats: int) -> list[float]:
    """Wall and CPU time, in milliseconds."""
    samples = []
    for _ in range(2 + repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        call()
        mx.nd.waitall()
        samples.append((time.perf_counter() - wall, time.process_time() - cpu))
    return [1000 * min(column) for column in zip(*samples[2:], strict=True)]


def time_here(model: str, repeats: int) -> Times:
    workload, times = build(model), {}
    for phase, call in (("inference", workload.infer), ("training", workload.train)):
        workload.retrace()
        times[phase] = fastest(call, repeats)
    return times


def time_on(library: Path | None, model: str, repeats: int) -> Times:
    env = {key: value for key, value in os.environ.items() if key != "MXNET_LIBRARY_PATH"}
    env.setdefault("OMP_NUM_THREADS", str(len(os.sched_getaffinity(0))))
    if library:
        env["MXNET_LIBRARY_PATH"] = str(library.resolve())
    command = [sys.executable, __file__, "--here", "--repeats", str(repeats), model]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{model} failed on {library or 'stock'}:\n{done.stderr}")
    times: Times = json.loads(done.stdout.splitlines()[-1])
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"of {', '.join(MODULES)} (default: all)")
    parser.add_argument("--library", type=Path, default=ROOT / "target/release/libmxnet.so")
    parser.add_argument("--repeats", type=int, default=5, help="timed calls of each kind")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if unknown := set(args.models) - set(MODULES):
        parser.error(f"there is no model {min(unknown)}")
    if args.repeats < 1:
        parser.error("--repeats must be at least 1")
    if args.here:
        print(json.dumps(time_here(args.models[0], args.repeats)))
        return
    if not args.library.is_file():
        parser.error(f"{args.library} does not exist: run `cargo build --release`")

    print(f"{'':<30}{'wall ms':>27}{'CPU ms':>27}")
    print(f"{'':<30}" + f"{'stock':>9}{'remx':>9}{'speed':>9}" * 2)
    for model in args.models or MODULES:
        stock, remx = (time_on(library, model, args.repeats) for library in (None, args.library))
        for phase in stock:
            pairs = zip(stock[phase], remx[phase], strict=True)
            figures = "".join(f"{a:9.1f}{b:9.1f}{a / b:8.2f}x" for a, b in pairs)
            print(f"{model + ' ' + phase:<30}{figures}", flush=True)


if __name__ == "__main__":
    main()
