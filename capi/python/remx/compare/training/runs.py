"""Starts one run of the script in a process of its own, and waits for its outcome."""

from __future__ import annotations

import contextlib
import os
import pickle
import shutil
import signal
import subprocess
import sys
import time

from ...errors import UserError, last_line
from .job import Job, Outcome, Role

START = "import sys; del sys.path[0]; from remx.compare.training.child import serve; serve()"
ENVIRONMENT = {
    "PYTHONDONTWRITEBYTECODE": "1",
    # Neither a window nor Cython's classes, which cannot be patched.
    "MPLBACKEND": "Agg",
    "MXNET_ENABLE_CYTHON": "0",
}


def run(job: Job, role: Role) -> Outcome:
    folder = job.folder(role)
    (folder / "tmp").mkdir(parents=True)
    (folder / "job").write_bytes(pickle.dumps((job, role)))
    own = {"TMPDIR": str(folder / "tmp"), "PYTHONHASHSEED": str(job.seed)}
    # With -P or PYTHONSAFEPATH, the first entry of sys.path would not be the working folder.
    inherited = {key: value for key, value in os.environ.items() if key != "PYTHONSAFEPATH"}
    with open(folder / "log", "wb") as log:
        process = subprocess.Popen(
            [sys.executable, "-c", START, str(folder)],
            env=inherited | ENVIRONMENT | own,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        has_ended = _wait(process, job, role)
    finally:
        # Its workers go with it.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    outcome = Outcome()
    if (folder / "outcome").exists():
        outcome = pickle.loads((folder / "outcome").read_bytes())
    elif not has_ended:
        outcome.failure = f"took no training step for {job.timeout:g} seconds (see --timeout)"
    elif process.returncode < 0:
        outcome.failure = f"crashed: {signal.strsignal(-process.returncode)}"
    else:
        said = last_line((folder / "log").read_text(errors="replace")[-2000:])
        outcome.failure = f"ended with status {process.returncode}: {said}"
    shutil.rmtree(folder, ignore_errors=True)
    if outcome.failure:
        raise UserError(f"on {role.library}, {job.script} {outcome.failure}")
    return outcome


def _wait(process: subprocess.Popen[bytes], job: Job, role: Role) -> bool:
    """False if the run has stalled. It appends to its `progress` file at each step."""
    progress, size, since = job.folder(role) / "progress", 0, time.monotonic()
    progress.touch()
    while time.monotonic() - since < job.timeout:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(0.2)
            return True
        if size != (size := progress.stat().st_size):
            since = time.monotonic()
    return False
