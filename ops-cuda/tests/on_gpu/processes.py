"""Runs jobs side by side, each in a process of its own, with a time limit and a log.

They are forked, which spares each the import of MXNet. So this process must never use a GPU.
"""

import contextlib
import faulthandler
import os
import signal
import sys
import time
import traceback
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

# How long a job has to print its stack, once its time is up.
GRACE_SECONDS = 1


@dataclass
class Job:
    name: str
    body: Callable[[], int]
    log: Path
    seconds: float
    is_alone: bool = False
    started: float | None = None
    elapsed: float = 0
    status: int | None = None
    """Negative for a signal. None if it ran out of time, or never started."""

    def text(self):
        return self.log.read_text(errors="replace") if self.started else ""


def start(job):
    sys.stdout.flush()
    log = os.open(job.log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o666)
    job.started = time.monotonic()
    if process := os.fork():
        os.close(log)
        return process
    status = 1
    try:
        os.setsid()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        for stream in (1, 2):
            os.dup2(log, stream)
        faulthandler.enable()
        faulthandler.dump_traceback_later(job.seconds, exit=True)
        status = job.body()
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        os._exit(status)


def end(process):
    """With all that it has started. One that is stuck in the driver is not waited for."""
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process, signal.SIGKILL)


def finished(jobs, most, deadline):
    """Yields each job as it ends. None runs past the deadline."""
    waiting, running = deque(sorted(jobs, key=lambda job: not job.is_alone)), {}
    try:
        while waiting or running:
            has_room = len(running) < most and not any(job.is_alone for job in running.values())
            if waiting and has_room:
                job = waiting.popleft()
                job.seconds = min(job.seconds, deadline - time.monotonic())
                if job.seconds > 0:
                    running[start(job)] = job
                else:
                    yield job
                continue
            time.sleep(0.005)
            for process, job in list(running.items()):
                has_ended, status = os.waitpid(process, os.WNOHANG)
                job.elapsed = time.monotonic() - job.started
                if has_ended or job.elapsed > job.seconds + GRACE_SECONDS:
                    if job.elapsed < job.seconds or (has_ended and status == 0):
                        job.status = os.waitstatus_to_exitcode(status)
                    end(process)
                    yield running.pop(process)
    finally:
        for process in running:
            end(process)
