"""The process in which the script runs."""

from __future__ import annotations

import ctypes
import io
import os
import pickle
import runpy
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from ... import activation
from ...errors import last_line
from ...shims.import_hook import Watcher
from . import landlock
from .job import Job, Outcome, Role
from .redirection import redirect_mxnet, redirect_python
from .shadow import Shadow

PR_SET_PDEATHSIG = 1
SYSTEM_FOLDERS = ["/dev", "/proc"]


class Run:
    def __init__(self, job: Job, role: Role) -> None:
        self.job, self.role, self.outcome, self.process = job, role, Outcome(), os.getpid()
        self.last_task: Callable[[], None] = lambda: None
        self._script = os.path.abspath(job.script)

    def finish(self, failure: str | None = None) -> NoReturn:
        """No handler of the script can keep it going."""
        self.outcome.failure = failure
        try:
            if os.getpid() == self.process or failure:
                self._answer()
            if os.getpid() != self.process and failure:
                os.kill(self.process, signal.SIGKILL)
            # The answer so far stands if this crashes, as stock does on some operators alone.
            if os.getpid() == self.process and not failure:
                self.last_task()
                self._answer()
        finally:
            os._exit(0)

    def _answer(self) -> None:
        (self.job.folder(self.role) / "outcome").write_bytes(pickle.dumps(self.outcome))

    def note(self, text: str) -> None:
        if text not in self.outcome.notes:
            self.outcome.notes.append(text)

    def line_among(self, frames: traceback.StackSummary) -> str:
        lines = [frame.lineno for frame in frames if frame.filename == self._script]
        return f" at line {lines[-1]}" if lines else ""

    def execute(self) -> NoReturn:
        sys.argv = [self.job.script, *self.job.arguments]
        sys.path.insert(0, os.path.dirname(os.path.realpath(self._script)))
        try:
            runpy.run_path(self._script, run_name="__main__")
        except SystemExit as stop:
            if stop.code or os.getpid() != self.process:
                print(*[stop.code] * isinstance(stop.code, str), file=sys.stderr, flush=True)
                os._exit(stop.code if isinstance(stop.code, int) else int(bool(stop.code)))
        except BaseException as error:
            place = self.line_among(traceback.extract_tb(error.__traceback__))
            self.finish(f"failed{place}: {type(error).__name__}: {last_line(error)}")
        for thread in threading.enumerate():
            if not thread.daemon and thread is not threading.current_thread():
                thread.join()
        self.finish()


class NoKeyboard(io.TextIOBase):
    def __init__(self, run: Run) -> None:
        self._run, self.buffer = run, self

    def fileno(self) -> int:
        return 0

    def read(self, *_: Any) -> NoReturn:
        place = self._run.line_among(traceback.extract_stack())
        self._run.finish(f"asks for input{place}: give it arguments instead")

    readline = read


def serve() -> NoReturn:
    folder = Path(sys.argv[1])
    run = Run(*pickle.loads((folder / "job").read_bytes()))
    job, scratch = run.job, str(run.job.scratch)
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    if job.is_guarded:
        landlock.allow_changes_only_in([scratch, *SYSTEM_FOLDERS])
    if run.role.library == "stock":
        activation.switch_to_stock(job.stock)
    shadow = Shadow(str(folder / "files"), [scratch, "/sys", *SYSTEM_FOLDERS])
    redirect_python(shadow)
    # These import NumPy, whose threads must start under the guard.
    from . import repeatable
    from .hooks import Hooks
    from .steps import Observer

    def attach(mx: Any) -> None:
        if run.role.library == "stock" and hasattr(mx.base._LIB, "RemxVersion"):
            run.finish("loaded remx: --stock names stock MXNet's library")
        redirect_mxnet(shadow, mx.base._LIB)
        repeatable.prepare_mxnet(mx, job.seed, run.note)
        Hooks(mx, Observer(mx, run)).install()

    repeatable.seed_python(job.seed)
    # The script may set MXNet's variables before it imports that.
    sys.meta_path.insert(0, Watcher("mxnet".__eq__, lambda _: None, attach))
    sys.stdin = NoKeyboard(run)
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    run.execute()
