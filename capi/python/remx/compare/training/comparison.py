"""Decides which runs a comparison needs."""

from __future__ import annotations

import sys

from ...errors import UserError
from . import verdict
from .job import OUTPUT, WEIGHT, Job, Outcome, Role
from .report import Entry, describe, make_report
from .runs import run

DOINGS = {
    Role.RECORD: "training on stock",
    Role.FREE: "training on remx",
    Role.GAUGE: "training on stock again, to see what rounding does to this model",
    Role.LOCKSTEP: "training on remx again, in lockstep",
}


def _train(job: Job, role: Role) -> Outcome:
    if sys.stderr.isatty():
        print(f"{DOINGS[role]} ...", file=sys.stderr)
    outcome = run(job, role)
    if not outcome.steps:
        raise UserError(
            f"on {role.library}, {job.script} never trained: it ended without an update by a "
            "Trainer or a Module. To compare inference, name the exported model"
        )
    return outcome


def compare_training(job: Job, tolerance: float) -> Entry:
    job.records.mkdir()
    stock = _train(job, Role.RECORD)
    job = job._replace(steps=len(stock.steps))
    judged = free = _train(job, Role.FREE)
    difference = None
    if verdict.exceeds(free.steps, tolerance) or len(free.steps) < job.steps:
        # Both runs began with the same weights. Much more than this would be no rounding.
        job = job._replace(rounding=min(free.steps[0].largest(OUTPUT) or 0, tolerance / 10))
        gauge, judged = _train(job, Role.GAUGE), _train(job, Role.LOCKSTEP)
        if verdict.exceeds(judged.steps, tolerance):
            difference = _first_difference(job, gauge, judged, tolerance)
    if not difference and len(judged.steps) < job.steps:
        nothing = dict.fromkeys(["array", "layer", "operator", "result", "relative", "allowed"])
        difference = {"step": len(judged.steps) + 1, "kind": "end", **nothing}
    return make_report(job, tolerance, (stock, free, judged), difference)


def _first_difference(
    job: Job, gauge: Outcome, lockstep: Outcome, tolerance: float
) -> Entry | None:
    if not verdict.repeats(gauge.steps):
        raise UserError(
            f"on stock, {job.script} trains differently each time, so nothing can be compared: "
            "look for a seed from the clock, or for threads that draw random numbers"
        )
    found = verdict.first_difference(lockstep.steps, gauge.steps, tolerance)
    found = found or verdict.masked_difference(lockstep.steps, lockstep.calls, tolerance)
    if not found:
        return None
    calls = lockstep.calls if found.key.kind != WEIGHT else []
    if calls and found.step > 1:
        until_then = job._replace(steps=found.step, probed_step=found.step)
        _train(until_then, Role.GAUGE)
        calls = _train(until_then, Role.LOCKSTEP).calls
    return describe(found, verdict.culprit(calls, found.key.kind, tolerance), lockstep.steps)
