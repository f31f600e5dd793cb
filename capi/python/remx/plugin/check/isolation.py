"""Checks each operator in a process of its own, so that a crash or a hang ends nothing else."""

from __future__ import annotations

import multiprocessing
import os
import signal
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...system import IS_LINUX
from .outcome import CHECKS, SHAPES, Outcome, Verdict


class Reporter:
    """The child's end of the pipe."""

    def __init__(self, pipe: Any) -> None:
        self._pipe = pipe

    def begin(self, check: str, what: str) -> None:
        self._pipe.send((check, what))

    def end(self, check: str, outcome: Outcome) -> None:
        self._pipe.send((check, outcome))


def _child_main(work: Callable[[Reporter], None], pipe: Any, log: Path) -> None:
    with open(log, "wb") as file:
        os.dup2(file.fileno(), 2)
    work(Reporter(pipe))
    pipe.send(None)


def run_isolated(work: Callable[[Reporter], None], timeout: float) -> dict[str, Outcome]:
    """An outcome for each check. `timeout` is for one check of one call.

    `work` must be one that can be pickled, since only Linux forks safely."""
    context: Any = multiprocessing.get_context("fork" if IS_LINUX else "spawn")
    pipe, child_end = context.Pipe(duplex=False)
    outcomes: dict[str, Outcome] = {}
    check, what, trouble = SHAPES, "its start", ""
    # Panics are in the report already, so the child's own messages matter only after a crash.
    with tempfile.TemporaryDirectory() as folder, pipe:
        (log := Path(folder, "log")).touch()
        child = context.Process(target=_child_main, args=(work, child_end, log), daemon=True)
        child.start()
        child_end.close()
        try:
            while pipe.poll(timeout):
                if (message := pipe.recv()) is None:
                    break
                check, news = message
                if isinstance(news, str):
                    what = news
                elif check not in outcomes or news.verdict > outcomes[check].verdict:
                    outcomes[check] = news
            else:
                trouble = f"it hangs: no answer in {timeout:g} s (see --timeout)"
        except (EOFError, BrokenPipeError):
            child.join(timeout)
            said = log.read_text("utf-8", "replace").splitlines()
            trouble = "\n".join([_crash(child.exitcode), *said[-5:]])
        finally:
            child.kill()
            child.join()
    if trouble:
        outcomes[check] = Outcome(Verdict.FAILED, f"{trouble}\nin {what}")
    # A search that finds no call reports under the first check, and speaks for all.
    missing = outcomes[SHAPES]
    if missing.verdict is not Verdict.NOT_CHECKED:
        missing = Outcome(Verdict.NOT_CHECKED, "the failure ended the checks")
    return {check: outcomes.get(check, missing) for check in CHECKS}


def _crash(status: int | None) -> str:
    if status is not None and status < 0:
        return f"it crashed: {signal.strsignal(-status)}"
    return f"it ended the process with status {status}"
