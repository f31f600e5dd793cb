"""The checks that need a GPU, or the simulator.

Each runs in a process of its own. Those that fail are repeated with the libraries' logging on, and
under compute-sanitizer if there is one. In the folder of logs, report.txt has all that went wrong.
"""

import argparse
import functools
import importlib
import os
import platform
import re
import shutil
import signal
import sys
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import mxnet as mx
import numpy as np
from checking import SKIPPED_STATUS, checks_of, perform, unexpected_warnings
from processes import Job, finished

import remx

# The slowest are first, so that they do not end the run alone.
GROUPS = """whole_steps training graphs large networks detectors expressions tensors layers vision
    devices"""
LOGGING = {
    "CUBLASLT_LOG_LEVEL": "5",
    "CUDA_LAUNCH_BLOCKING": "1",
    "CUDA_LOG_FILE": "stderr",
    "CUDNN_LOGDEST_DBG": "stderr",
    "CUDNN_LOGLEVEL_DBG": "3",
    "NCCL_DEBUG": "INFO",
    "RUST_BACKTRACE": "1",
}
MIB_FOR_EACH_PROCESS = 3000
# Of the time, what the repeats can count on.
SHARE_OF_REPEATS = 0.3


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"of {', '.join(GROUPS.split())} (default: all)")
    parser.add_argument("-k", default="", help="only the checks whose names match this pattern")
    parser.add_argument("--logs", type=Path, default="build/gpu-logs", help="default: %(default)s")
    parser.add_argument("--jobs", type=int, help="default: by the cores and the GPU's memory")
    parser.add_argument("--minutes", type=float, default=9, help="for all; default: %(default)s")
    parser.add_argument("--patience", type=float, default=1, help="scales each check's time limit")
    parser.add_argument("--no-repeats", action="store_true", help="run failures only once")
    parser.add_argument(
        "--here", metavar="CHECK", help="run one in this process, as for a debugger"
    )
    return parser.parse_args()


def print_inventory():
    try:
        mx.nd.zeros(1, mx.gpu()).wait_to_read()
    except mx.MXNetError as error:
        print(error)
        return 1
    print(remx.function("remx.cuda_inventory")())
    print(f"{os.environ['MXNET_LIBRARY_PATH']}, Python {platform.python_version()}", end="")
    print(f", NumPy {np.__version__}")
    return 0


def verdict(job, check=None):
    if job.status is None:
        return "TIMEOUT" if job.started else "NOT RUN"
    if job.status < 0:
        return signal.Signals(-job.status).name
    if job.status == 0 and check and unexpected_warnings(check, job.text()):
        return "WARNED"
    return {0: "ok", SKIPPED_STATUS: "skipped"}.get(job.status, "FAILED")


def remark(job):
    text = job.text()
    if job.status == SKIPPED_STATUS:
        return text.rpartition("skipped ")[2].strip()
    passed, failed = (len(re.findall(f"^{word} ", text, re.M)) for word in ("passed", "FAILED"))
    return f"{passed} passed" + f", {failed} failed" * (failed > 0)


def excerpt(log, most_lines):
    """Without the comparisons that passed, and without the middle if it is long."""
    lines = re.sub(
        r"^(begin .*\n(?=passed |FAILED )|passed .*\n)", "", log, flags=re.M
    ).splitlines()
    if len(lines) > most_lines:
        lines[most_lines // 2 : -most_lines // 2] = [f"[{len(lines) - most_lines} more lines]"]
    return "\n".join(f"    {line}" for line in lines)


def repeats(failed, checks, folder):
    sanitizer = shutil.which("compute-sanitizer", path=f"{os.environ['PATH']}:/usr/local/cuda/bin")
    for job in failed:
        logged = replace(checks[job.name], settings=checks[job.name].settings | LOGGING)
        bodies = {"logged": functools.partial(perform, logged)}
        if sanitizer:
            command = [sanitizer, "--error-exitcode", "1", sys.executable, __file__]
            command += ["--here", job.name]
            bodies["sanitized"] = functools.partial(os.execv, sanitizer, command)
        for way, body in bodies.items():
            name = f"{job.name}.{way}"
            yield Job(name, body, folder / f"{name}.log", job.seconds, job.is_alone)


def run_all(checks, args, report):
    def say(text):
        for file in (sys.stdout, report):
            print(text, file=file, flush=True)

    began, seconds, folder = time.monotonic(), 60 * args.minutes, args.logs / "checks"
    [inventory] = finished([Job("", print_inventory, folder / "inventory.log", 60)], 1, np.inf)
    if inventory.status != 0:
        report.write(inventory.text())
        return f"error: these checks need a GPU ({verdict(inventory)}). {inventory.text().strip()}"
    say(inventory.text())
    fitting = int(re.search(r"(\d+) MiB", inventory.text())[1]) // MIB_FOR_EACH_PROCESS
    most = args.jobs or max(1, min(len(os.sched_getaffinity(0)), fitting))
    jobs = [
        Job(
            name,
            functools.partial(perform, check),
            folder / f"{name}.log",
            check.seconds * args.patience,
            check.is_alone,
        )
        for name, check in checks.items()
    ]
    counts, failed = Counter(), []
    for job in finished(jobs, most, began + seconds * (1 - SHARE_OF_REPEATS)):
        outcome = verdict(job, checks[job.name])
        say(f"{outcome:8}{job.name} ({job.elapsed:.1f} s, {remark(job)})")
        counts[outcome] += 1
        if job.started and outcome not in ("ok", "skipped"):
            failed.append(job)
    for job in failed:
        say(f"\n== {job.name}: {verdict(job, checks[job.name])}\n{excerpt(job.text(), 400)}")
    again = [] if args.no_repeats else repeats(failed, checks, folder)
    for job in finished(again, most, began + seconds):
        say(f"\n== {job.name}: {verdict(job)}")
        print(excerpt(job.text(), 120), file=report, flush=True)
    summary = ", ".join(f"{count} {outcome}" for outcome, count in counts.items())
    say(f"\n{summary}, in {time.monotonic() - began:.0f} s. See {report.name}")
    return int(bool(counts.keys() - {"ok", "skipped"}))


def main():
    args = parse_arguments()
    groups = [args.here.partition(".")[0]] if args.here else args.groups or GROUPS.split()
    checks = [check for group in groups for check in checks_of(importlib.import_module(group))]
    checks = {check.name: check for check in checks if re.search(args.k, check.name)}
    if not checks or (args.here and args.here not in checks):
        return f"error: no check is named like {args.here or args.k}"
    if args.here:
        return perform(checks[args.here])
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("error: terminated"))
    (args.logs / "checks").mkdir(parents=True, exist_ok=True)
    with open(args.logs / "report.txt", "w") as report:
        return run_all(checks, args, report)


if __name__ == "__main__":
    sys.exit(main())
