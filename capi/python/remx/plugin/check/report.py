"""Prints the outcomes. A check that was not made is never shown as passed."""

from ...loading import KERNEL, OPERATOR, Plugin
from .outcome import Outcome, Verdict

_WORDS = {
    Verdict.FAILED: "FAILED",
    Verdict.NOT_CHECKED: "NOT CHECKED",
    Verdict.PASSED: "passed",
    Verdict.NOT_APPLICABLE: "not applicable",
}


def verdict_of(outcomes: dict[str, Outcome]) -> Verdict:
    found = {outcome.verdict for outcome in outcomes.values()}
    return next(verdict for verdict in _WORDS if verdict in found)


def print_operator(name: str, outcomes: dict[str, Outcome]) -> None:
    verdict = verdict_of(outcomes)
    print(f"{name}: {'INCOMPLETE' if verdict is Verdict.NOT_CHECKED else _WORDS[verdict]}")
    alike: dict[Outcome, list[str]] = {}
    for check, outcome in outcomes.items():
        alike.setdefault(outcome, []).append(check)
    for outcome in sorted(alike, key=lambda outcome: -outcome.verdict):
        line = f"    {_WORDS[outcome.verdict]}: {', '.join(alike[outcome])}"
        reason = outcome.reason.replace("\n", "\n        ")
        print(f"{line}: {reason}" if reason else line, flush=True)


def print_summary(plugin: Plugin, verdicts: dict[str, Verdict]) -> None:
    def having(verdict: Verdict) -> list[str]:
        return [name for name in verdicts if verdicts[name] is verdict]

    passed, failed, incomplete = map(having, (Verdict.PASSED, Verdict.FAILED, Verdict.NOT_CHECKED))
    print(f"\noperators: {len(passed)} passed, {len(failed)} failed, {len(incomplete)} incomplete")
    if failed:
        print(f"failed: {', '.join(failed)}")
    if incomplete:
        print(f"incomplete: {', '.join(incomplete)} (--param, --shapes and --values give hints)")
    for kind, names in plugin.offers.items():
        if kind not in (OPERATOR, KERNEL):
            print(f"not checked, since it is no operator: {kind} {', '.join(names)}")
