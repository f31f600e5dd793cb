#!/usr/bin/env python3
"""Run Apache MXNet 1.9.1's Python tests against any libmxnet.so (Linux only).

The parent needs only the standard library. It starts this same file under --python as a
worker, one per test file, and starts a new one after a crash or a hang. See README.md.
"""

from __future__ import annotations

import argparse
import contextlib
import csv
import importlib
import json
import os
import random
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import traceback
import unittest
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

HERE = Path(__file__).resolve().parent
SEED = 42
STARTUP_SECONDS = 120.0
INTERRUPTED = threading.Event()
NOISE = re.compile(r"0x[0-9a-f]+|\d\d:\d\d:\d\d|(?<![\w./])\d+\.\d+(e[-+]?\d+)?")  # in messages
NEEDS_LIBRARIES = "unittest/test_extensions.py"


class Test(NamedTuple):
    id: str  # unittest/test_x.py::test_y or unittest/test_x.py::Class::test_y
    seconds: float
    group: str


class Result(NamedTuple):
    error: str  # empty when the test passed
    seconds: float = 0.0
    detail: str = ""


# ---- worker -----------------------------------------------------------------------------------


def refuse_network(event: str, args: tuple[Any, ...]) -> None:
    """Audit hook: no name lookups and no sockets other than Unix-domain ones."""
    sends = event in ("socket.connect", "socket.sendto") and args[0].family != socket.AF_UNIX
    if sends or event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        raise PermissionError("the suite does not allow network access")


def check_mapped(mx: Any) -> None:
    """The frontend falls back to the stock library on a bad path, so ask the kernel."""
    stock = Path(mx.__file__).with_name("libmxnet.so")
    want = os.path.realpath(os.environ.get("MXNET_LIBRARY_PATH", stock))
    paths = {line.split(None, 5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    mapped = {p for p in paths if p == want or os.path.basename(p).startswith("libmxnet")}
    if mapped != {want}:
        raise RuntimeError(f"only {want} should be mapped, found {sorted(mapped)}")


def disarm_placeholders() -> None:
    """The wheel's gen_*.py stand in for unregistered operators and return (0,): make them raise."""
    for module_name, module in list(sys.modules.items()):
        if re.fullmatch(r"mxnet\.(ndarray|symbol)\.gen_\w+", module_name):
            for name, function in vars(module).items():
                if getattr(function, "__module__", None) == module_name:
                    message = f"operator {name} is not registered"
                    scope: dict[str, Any] = {}
                    exec(f"def f(*a, **k): raise LookupError({message!r})", scope)
                    function.__code__ = scope["f"].__code__


def run_one(mx: Any, module: Any, name: str) -> None:
    """Seed per test, so that a result does not depend on which other tests were selected."""
    random.seed(SEED)
    sys.modules["numpy"].random.seed(SEED)
    mx.random.seed(SEED)
    owner, _, method = name.partition("::")
    target = getattr(module, owner)
    (getattr(target(method), method) if method else target)()
    mx.nd.waitall()


def describe(error: BaseException, seconds: float = 0.0) -> Result:
    lines = [s for line in str(error).splitlines() if (s := line.strip())]
    if isinstance(error, AssertionError):  # array dumps follow the line that says what is wrong
        lines = lines[:1] if not lines or lines[0] != "Items are not equal:" else lines[1:2]
    kind = "skipped" if isinstance(error, unittest.SkipTest) else type(error).__name__
    last = lines[-1].removeprefix(f"{kind}: ") if lines else ""
    return Result(f"{kind}: {last}"[:300], seconds, traceback.format_exc()[-4000:])


def worker(report_path: str, file: str, names: list[str]) -> None:
    """Append one JSON result for start-up, then one per test."""

    def report(result: Result) -> None:
        with open(report_path, "a") as out:
            print(json.dumps(result), file=out)

    sys.addaudithook(refuse_network)
    try:
        mx = importlib.import_module("mxnet")
        check_mapped(mx)
        disarm_placeholders()
        sys.path[0] = os.path.dirname(file)
        module = importlib.import_module(Path(file).stem) if names else None
    except BaseException as error:
        return report(describe(error))
    report(Result(""))
    for name in names:
        start = time.monotonic()
        try:
            run_one(mx, module, name)
            check_mapped(mx)
            result = Result("", time.monotonic() - start)
        except BaseException as error:
            result = describe(error, time.monotonic() - start)
            with contextlib.suppress(Exception):  # drop pending errors before the next test
                mx.nd.waitall()
            with contextlib.suppress(Exception):
                mx.npx.reset_np()
        report(result)


# ---- parent -----------------------------------------------------------------------------------


def environment(args: argparse.Namespace, home: str) -> dict[str, str]:
    env = {k: v for k, v in os.environ.items() if k != "MXNET_LIBRARY_PATH"}
    env.setdefault("OMP_NUM_THREADS", "1")
    env.update(MXNET_TEST_SEED=str(SEED), MXNET_MODULE_SEED=str(SEED), MXNET_TEST_COUNT="1")
    env.update(PYTHONHASHSEED="0", PYTHONFAULTHANDLER="1", MXNET_HOME=home, TMPDIR=home)
    if args.library:
        env["MXNET_LIBRARY_PATH"] = os.path.abspath(args.library)
    return env


def attempt(args: argparse.Namespace, root: Path, file: str, tests: list[Test]) -> list[Result]:
    """Run one worker. Returns its start-up result, then results up to the first crash or hang."""
    limits = [STARTUP_SECONDS] + [args.timeout or 60 + 20 * t.seconds for t in tests]
    with tempfile.TemporaryDirectory(dir=root, ignore_cleanup_errors=True) as cwd:
        report, log = Path(cwd, ".results"), Path(cwd, ".log")
        report.touch()
        command = [args.python, str(Path(__file__).resolve()), "--worker", str(report)]
        command += [str(root / "tests/python" / file), *(t.id.partition("::")[2] for t in tests)]
        with log.open("w") as out:
            process = subprocess.Popen(
                command,
                cwd=cwd,
                env=environment(args, cwd),
                stdout=out,
                stderr=out,
                stdin=subprocess.DEVNULL,
                start_new_session=True,
            )
        lines: list[str] = []
        since, problem = time.monotonic(), ""
        while len(lines) < len(limits) and not problem:
            time.sleep(0.05)
            code, seen = process.poll(), len(lines)
            lines = report.read_text().split("\n")[:-1]
            if len(lines) > seen:
                since = time.monotonic()
            elif code is not None:
                problem = f"crash: {signal.strsignal(-code) if code < 0 else f'exit status {code}'}"
            elif time.monotonic() - since > limits[seen]:
                problem = "timeout"
            elif INTERRUPTED.is_set():
                problem = "interrupted"
        with contextlib.suppress(ProcessLookupError):  # the worker and whatever it forked
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        results = [Result(*json.loads(line)) for line in lines]
        if problem:
            tail = log.read_text(errors="replace")[-4000:]
            results.append(Result(problem, time.monotonic() - since, tail))
        return results


def run_file(args: argparse.Namespace, root: Path, file: str, tests: list[Test]) -> list[Result]:
    results: list[Result] = []
    while len(results) < len(tests):
        startup, *more = attempt(args, root, file, tests[len(results) :])
        results += [startup] * (len(tests) - len(results)) if startup.error else more
    passed = sum(not r.error for r in results)
    print(f"{file}: {passed}/{len(tests)}", file=sys.stderr, flush=True)
    return results


def summarize(outcome: dict[Test, Result]) -> int:
    by_error, by_group = defaultdict(list), defaultdict(list)
    for test, result in outcome.items():
        by_group[test.group].append(result)
        if result.error:
            by_error[NOISE.sub("#", result.error)].append(test.id)
    for error, ids in sorted(by_error.items(), key=lambda item: (-len(item[1]), item[0])):
        more = [f"... and {len(ids) - 10} more (see --json)"] if len(ids) > 10 else []
        print(f"{len(ids):5} x {error}", *ids[:10], *more, sep="\n          ")
    print(f"\n{'group':<14}{'passed':>8}{'total':>8}{'percent':>9}{'seconds':>9}")
    for group, results in sorted(by_group.items()):
        good, seconds = sum(not r.error for r in results), sum(r.seconds for r in results)
        print(f"{group:<14}{good:8}{len(results):8}{100 * good / len(results):9.1f}{seconds:9.1f}")
    passed = sum(not r.error for r in outcome.values())
    print(f"{passed} passed, {len(outcome) - passed} failed")
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--source", type=Path, required=True, metavar="DIR", help="apache/mxnet checkout at 1.9.1")
    add("--python", default=sys.executable, metavar="EXE", help="interpreter with the stock wheel")
    add("--library", metavar="PATH", help="library under test (default: the wheel's own)")
    add("--extensions", type=Path, metavar="DIR", help="the libraries of test_extensions.py")
    add("--expect", type=Path, default=HERE / "stock-passing.tsv", metavar="TSV", help="test list")
    add("--group", action="append", metavar="NAME", help="only this group (repeatable)")
    add("-k", default="", metavar="SUBSTR", help="only ids that contain SUBSTR")
    add("--max-seconds", type=float, default=float("inf"), metavar="X", help="stock time below X")
    add("--jobs", type=int, default=1, help="test files to run at once")
    add("--timeout", type=float, help="seconds per test (default: 60 + 20 x its stock time)")
    add("--json", type=Path, metavar="OUT", help="write every result, with tracebacks")
    add("--min-percent", type=float, default=100, metavar="P", help="pass rate needed to exit 0")
    args = parser.parse_args()
    table = csv.DictReader(args.expect.read_text().splitlines(), delimiter="\t")
    listed = [Test(row["id"], float(row["seconds"]), row["group"]) for row in table]
    if unknown := set(args.group or ()) - {t.group for t in listed}:
        parser.error(f"unknown group: {', '.join(sorted(unknown))}")
    files: dict[str, list[Test]] = defaultdict(list)
    for t in listed:
        if args.k in t.id and t.seconds < args.max_seconds and t.group in (args.group or [t.group]):
            files[t.id.partition("::")[0]].append(t)
    if not args.extensions and (left_out := files.pop(NEEDS_LIBRARIES, None)):
        print(f"left out without --extensions: {len(left_out)} tests of {NEEDS_LIBRARIES}")
    if not files:
        parser.error("no test selected")
    if not (python := shutil.which(args.python)):
        parser.error(f"cannot run {args.python}")
    args.python = os.path.abspath(python)
    for number in (signal.SIGINT, signal.SIGTERM):  # workers are in process groups of their own
        signal.signal(number, lambda *_: INTERRUPTED.set())

    with tempfile.TemporaryDirectory(prefix="mxsuite", ignore_cleanup_errors=True) as scratch:
        root = Path(scratch)
        # A copy: the tests write beside themselves, and would import the checkout's python/.
        for part in ("tests/python", "amalgamation/python"):
            if not (args.source / part).is_dir():
                parser.error(f"{args.source / part} is missing")
            shutil.copytree(args.source / part, root / part)
        if args.extensions:
            shutil.copytree(args.extensions, root / "build")
        startup = attempt(args, root, "", [])[0]
        if startup.error:
            outcome = {t: startup for tests in files.values() for t in tests}
        else:
            with ThreadPoolExecutor(args.jobs) as pool:
                runs = pool.map(lambda file: run_file(args, root, file, files[file]), files)
                outcome = {
                    t: r
                    for ts, rs in zip(files.values(), runs, strict=True)
                    for t, r in zip(ts, rs, strict=True)
                }
    if args.json:
        rows = [{"id": t.id, "group": t.group, **r._asdict()} for t, r in outcome.items()]
        args.json.write_text(json.dumps(rows, indent=1) + "\n")
    enough = 100 * summarize(outcome) >= args.min_percent * len(outcome)
    return 0 if enough and not INTERRUPTED.is_set() else 1


if __name__ == "__mp_main__":  # a process that a test spawned
    sys.addaudithook(refuse_network)
elif __name__ == "__main__" and sys.argv[1:2] == ["--worker"]:
    worker(sys.argv[2], sys.argv[3], sys.argv[4:])
elif __name__ == "__main__":
    sys.exit(main())
