"""The report of a comparison of training: the dictionary that `--json` prints, text, and a page."""

from __future__ import annotations

import math
import shlex
import statistics
from pathlib import Path
from typing import Any

from ...pages import element, line_chart, table, write_page
from .job import GRADIENT, OUTPUT, WEIGHT, CallError, Job, Outcome, Step
from .verdict import Difference

Entry = dict[str, Any]
HEADINGS = ["step", "stock's loss", "remx's loss", "outputs", "gradients", "updates"]


def _number(value: float | None) -> float | None:
    """JSON has no NaN."""
    return value if value is not None and math.isfinite(value) else None


def describe(
    difference: Difference, culprit: tuple[CallError, str] | None, steps: list[Step]
) -> Entry:
    number, key, error, allowed = difference
    entry = {"step": number, "kind": key.kind, "array": key.name}
    entry |= {"layer": None if key.kind == OUTPUT else key.layer, "operator": None, "result": None}
    if key.kind == WEIGHT:
        # A step finds the weights as the last one that had them has left them.
        updates = [n for n in range(1, number) if key in steps[n - 1].errors]
        entry["step"] = updates[-1] if updates else 0
        entry["operator"] = steps[updates[-1] - 1].optimizer if updates else None
    if culprit:
        entry |= {"layer": culprit[0].layer, "operator": culprit[0].operator, "result": culprit[1]}
    return entry | {"relative": _number(error), "allowed": _number(allowed)}


def _largest(steps: list[Step], index: int, kind: str) -> float | None:
    return _number(steps[index].largest(kind)) if index < len(steps) else None


def make_report(
    job: Job,
    tolerance: float,
    outcomes: tuple[Outcome, Outcome, Outcome],
    difference: Entry | None,
) -> Entry:
    """The outcomes are stock's, remx's, and that of the run whose arrays were judged."""
    stock, remx, judged = outcomes
    sides, rows = {"remx": remx, "stock": stock}, []
    for index in range(len(stock.steps)):
        losses = {
            name: _number(side.steps[index].loss) if index < len(side.steps) else None
            for name, side in sides.items()
        }
        errors = {kind: _largest(judged.steps, index, kind) for kind in (OUTPUT, GRADIENT)}
        errors["update"] = _largest(judged.steps, index + 1, WEIGHT)
        rows.append({"step": index + 1, "loss": losses, "relative": errors})
    notes = list(dict.fromkeys(stock.notes + remx.notes))
    if judged is not remx:
        notes.append(
            "The losses are of runs left to themselves. The differences are of one in lockstep, "
            "in which each step starts from stock's weights, so that rounding cannot grow."
        )
    return {
        "agree": difference is None,
        "script": [job.script, *job.arguments],
        "seed": job.seed,
        "tolerance": tolerance,
        "steps": rows,
        "first_difference": difference,
        "milliseconds": {name: _milliseconds(side.steps) for name, side in sides.items()},
        "peak_mib": {name: side.peak_mib for name, side in sides.items()},
        "notes": notes,
    }


def _milliseconds(steps: list[Step]) -> float:
    """The first step has all that the script did before it."""
    return 1000 * statistics.median(step.seconds for step in steps[1:] or steps)


def _rows(report: Entry) -> list[list[str]]:
    def cells(values: list[float | None], form: str) -> list[str]:
        return ["-" if value is None else format(value, form) for value in values]

    return [
        [
            str(row["step"]),
            *cells([row["loss"]["stock"], row["loss"]["remx"]], ".6g"),
            *cells(list(row["relative"].values()), ".1e"),
        ]
        for row in report["steps"]
    ]


def _facts(report: Entry) -> list[tuple[str, str]]:
    time, peak = report["milliseconds"], report["peak_mib"]
    speed = f"{time['stock'] / time['remx']:.2f} times stock's speed"
    return [
        ("time", f"remx {time['remx']:.2f} ms, stock {time['stock']:.2f} ms a step: {speed}"),
        ("memory", f"remx {peak['remx']:.0f} MiB, stock {peak['stock']:.0f} MiB at the peak"),
        *[("note", note) for note in report["notes"]],
    ]


def _verdict(report: Entry) -> str:
    count, found = len(report["steps"]), report["first_difference"]
    if not found:
        return f"The training is the same, but for rounding, in {count} step{'s' * (count > 1)}."
    if found["kind"] == "end":
        return f"The training differs: on remx the script ends before step {found['step']}."
    place = f"at step {found['step']}" if found["step"] else "in its first weights"
    if found["layer"]:
        place += f", in {found['layer']}" + f" ({found['operator']})" * bool(found["operator"])
    subject = {
        OUTPUT: found["array"],
        WEIGHT: f"the {'update' if found['step'] else 'value'} of {found['array']}",
    }.get(
        found["kind"], f"the {found['kind']} {'of ' * (found['kind'] == GRADIENT)}{found['array']}"
    )
    amount = "has another shape or type, or NaN or infinity in other places"
    if found["relative"] is not None:
        amount = (
            f"is off by {found['relative']:.1e}, where rounding explains {found['allowed']:.1e}"
        )
    cause = f" Run alone, that operator gives another {found['result']}." * bool(found["result"])
    return f"The training first differs {place}: {subject} {amount}.{cause}"


def print_report(report: Entry) -> None:
    print(f"script   {shlex.join(report['script'])}, seed {report['seed']}\n")
    print(f"{'':34}{'largest relative difference':>33}")
    for row in [HEADINGS, *_rows(report)]:
        print("".join(map(str.rjust, row, (4, 15, 15, 11, 11, 11))))
    print()
    for label, text in _facts(report):
        print(f"{label:9}{text}")
    print(f"\n{_verdict(report)}")


def write_report_page(report: Entry, path: Path) -> None:
    def curve(part: str, name: str) -> list[tuple[float, float]]:
        values = [(row["step"], row[part][name]) for row in report["steps"]]
        return [(step, math.nan if value is None else value) for step, value in values]

    found = report["first_difference"]
    marks = {f"differs: {found['layer'] or found['array']}": found["step"]} if found else {}
    losses = {name: curve("loss", name) for name in ("stock", "remx")}
    errors = {f"{kind}s": curve("relative", kind) for kind in (OUTPUT, GRADIENT, "update")}
    write_page(
        path,
        f"remx compare {shlex.join(report['script'])}",
        element("p", _verdict(report), class_="good" if report["agree"] else "bad"),
        line_chart(losses, "step", "loss", marks=marks),
        element("ul", [element("li", f"{label}: {text}") for label, text in _facts(report)]),
        element("h2", "The largest difference from stock"),
        line_chart(errors, "step", "relative difference", marks=marks, logarithmic=True),
        table(HEADINGS, _rows(report), numeric=range(len(HEADINGS))),
    )
