"""Runs fashion_mnist.py on stock MXNet and on remx, in alternating fresh processes.

Short trials first find stock's fastest settings. remx runs the same script with its defaults.
"""

import argparse
import itertools
import json
import os
import re
import statistics
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
CORES = len(os.sched_getaffinity(0))
TRIAL_STEPS = 40


class Setup(NamedTuple):
    name: str
    env: dict[str, str]
    options: list[str]

    def __str__(self) -> str:
        return " ".join([*(f"{key}={value}" for key, value in self.env.items()), *self.options])


class Result(NamedTuple):
    is_remx: bool
    seconds: float
    peak_mib: float
    accuracy: float


def measure(setup: Setup, options: list[str]) -> Result:
    env = {key: value for key, value in os.environ.items() if key != "MXNET_LIBRARY_PATH"}
    command = [sys.executable, str(HERE / "fashion_mnist.py"), *setup.options, *options]
    done = subprocess.run(command, env=env | setup.env, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{setup.name} failed with status {done.returncode}:\n{done.stderr}")
    result = Result(**json.loads(done.stdout.splitlines()[-1]))
    if result.is_remx != (setup.name == "remx"):
        sys.exit(f"the run meant for {setup.name} loaded the other library")
    return result


def fastest_stock(options: list[str]) -> Setup:
    trials = []
    engines = ["ThreadedEnginePerDevice", "NaiveEngine"]
    for engine, static in itertools.product(engines, [False, True]):
        env = {"OMP_NUM_THREADS": str(CORES), "MXNET_ENGINE_TYPE": engine}
        setup = Setup("stock", env, ["--static"] if static else [])
        seconds = measure(setup, [*options, "--steps", str(TRIAL_STEPS)]).seconds
        print(f"stock, {TRIAL_STEPS} batches: {seconds:.2f} s with {setup}", flush=True)
        trials.append((seconds, setup))
    return min(trials, key=lambda trial: trial[0])[1]


def print_row(label: str, result: Result) -> None:
    figures = f"{result.seconds:10.2f}{result.peak_mib:10.0f}{result.accuracy:10.2%}"
    print(f"{label:<16}{figures}", flush=True)


def median_of(results: list[Result]) -> Result:
    figures = zip(*(result[1:] for result in results), strict=True)
    return Result(results[0].is_remx, *map(statistics.median, figures))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="folder of idx files (default: Debian's package)")
    parser.add_argument("--library", type=Path, default=HERE.parent / "target/release/libmxnet.so")
    parser.add_argument("--rounds", type=int, default=3, help="epochs on each library")
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not args.library.is_file():
        parser.error(f"{args.library} does not exist: run `cargo build --release`")
    options = ["--data", args.data] if args.data else []

    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"{CORES} cores", *models[:1], sep=", ")
    setups = [
        fastest_stock(options),
        Setup("remx", {"MXNET_LIBRARY_PATH": str(args.library.resolve())}, []),
    ]
    print(f"stock runs with {setups[0]}\n\n{'':<16}{'epoch s':>10}{'peak MiB':>10}{'accuracy':>10}")
    results: dict[str, list[Result]] = {"stock": [], "remx": []}
    for number, setup in itertools.product(range(1, args.rounds + 1), setups):
        results[setup.name].append(measure(setup, options))
        print_row(f"{setup.name}, round {number}", results[setup.name][-1])

    stock, remx = median_of(results["stock"]), median_of(results["remx"])
    print_row("stock, median", stock)
    print_row("remx, median", remx)
    ratios = f"{remx.seconds / stock.seconds:10.2f}{remx.peak_mib / stock.peak_mib:10.2f}"
    print(f"{'remx / stock':<16}{ratios}")


if __name__ == "__main__":
    main()
