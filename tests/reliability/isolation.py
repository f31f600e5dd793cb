"""Runs trials in forked processes, and tells which of them crashed, hung or panicked."""

import contextlib
import ctypes
import mmap
import os
import resource
import signal
import tempfile
import traceback
from pathlib import Path

# A loop is caught by its processor time, so that a busy machine fails nothing.
BUSY_SECONDS = 5
BLOCKED_SECONDS = 300
SPARE_BYTES = 256 << 20


def shared_counter():
    """Forked processes see each other's changes of its `value`."""
    return ctypes.c_int64.from_buffer(mmap.mmap(-1, 8))


def limit_memory(spare_bytes):
    """Lets the process map only that much more."""
    mapped = int(Path("/proc/self/statm").read_text().split()[0]) * mmap.PAGESIZE
    ceiling = resource.getrlimit(resource.RLIMIT_AS)[1]
    resource.setrlimit(resource.RLIMIT_AS, (mapped + spare_bytes, ceiling))


def _run_until_a_fault(trials, current, log):
    for stream in (1, 2):
        os.dup2(log.fileno(), stream)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    limit_memory(SPARE_BYTES)
    while current.value < len(trials):
        signal.setitimer(signal.ITIMER_PROF, BUSY_SECONDS)
        signal.alarm(BLOCKED_SECONDS)
        log.truncate(0)
        trials[current.value]()
        # A panic is printed even if it is caught.
        if b"panicked" in os.pread(log.fileno(), 1 << 16, 0):
            return
        current.value += 1


def findings(trials):
    """Calls each trial, and yields a line for each that raised, panicked or did not return."""
    current = shared_counter()
    while current.value < len(trials):
        with tempfile.TemporaryFile("a+b", buffering=0) as log:
            if (child := os.fork()) == 0:
                try:
                    _run_until_a_fault(trials, current, log)
                except BaseException:
                    with contextlib.suppress(BaseException):
                        log.write(traceback.format_exc(limit=-2).encode())
                os._exit(0)
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            if current.value < len(trials):
                log.seek(0)
                said = _gist(log.read().decode(errors="replace"))
                yield f"{trials[current.value]} => {_ending(status)}: {said}"
                current.value += 1


def _gist(log):
    """The message, and our innermost frames if `RUST_BACKTRACE` is set."""
    message, _, frames = log.partition("stack backtrace:")
    ours = [line for line in frames.splitlines() if "remx_" in line]
    return " ".join(" ".join([message[-1500:], *ours[:3]]).split())


def _ending(status):
    if -status in (signal.SIGPROF, signal.SIGALRM):
        return "HANG"
    return f"CRASH {signal.Signals(-status).name}" if status < 0 else "FAULT"
