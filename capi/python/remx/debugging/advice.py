"""The costs that a program could avoid, and how."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from . import text
from .layers import name_place
from .places import Places
from .timers import Timers

# A graph is rightly planned for training, for prediction, and for the last batch of each.
EXPECTED_PLANS = 4
FOR_LOADERS = {
    "DataLoader": "Give it num_workers, so that other processes prepare the batches.",
    "DataLoader with workers": "Raise its num_workers if there are idle cores, or make the "
    "dataset's items and transforms cheaper.",
    "MXDataIter": "Raise its preprocess_threads, or store the data at the size that you use.",
    "PrefetchingIter": "Make the iterator inside it faster.",
}
FOR_OTHER_LOADERS = "Wrap it in mx.io.PrefetchingIter, or use a DataLoader with num_workers."
FOR_FALLBACKS = {
    "dense": "has no sparse kernel for its operands, so it runs on dense copies. Use operators "
    "that have one (see mx.nd.sparse), or convert once with tostype('default').",
    "cpu": "has no GPU kernel for its operands, so it runs on copies on the CPU. Keep those "
    "operands on the CPU, or use other operators.",
}


class Advice(NamedTuple):
    seconds: float
    text: str


def advise(timers: Timers, detours: list[dict[str, Any]], places: Places) -> list[Advice]:
    """The largest first."""
    found = [
        *_for_eager_blocks(timers),
        *_for_loaders(timers),
        *_for_plans(timers, [it for it in detours if it["kind"] == "plan"], places),
        *_for_fallbacks([it for it in detours if it["kind"] != "plan"], places),
    ]
    return sorted(found, reverse=True)


def _some(names: Iterable[str]) -> str:
    first, rest = (listed := list(dict.fromkeys(names)))[:4], listed[4:]
    return ", ".join(first) + (f" and {len(rest)} more" if rest else "")


def _for_eager_blocks(timers: Timers) -> Iterator[Advice]:
    seconds = {name: tally.seconds for name, tally in timers.eager.items() if tally.calls > 1}
    if names := sorted(seconds, key=lambda name: -seconds[name]):
        verb, pronoun = ("is", "it") if len(names) == 1 else ("are", "them")
        yield Advice(
            sum(seconds.values()),
            f"{_some(names)} {verb} not hybridized, so Python calls each operator. Call "
            f"hybridize() on {pronoun}: that saves this time, and lets remx fuse layers.",
        )


def _for_loaders(timers: Timers) -> Iterator[Advice]:
    total = sum(tally.seconds for tally in timers.loaders.values()) + timers.loading_kernels
    if timers.loaders:
        kind = max(timers.loaders, key=lambda kind: timers.loaders[kind].seconds)
        cure = FOR_LOADERS.get(kind, FOR_OTHER_LOADERS)
        yield Advice(total, f"The program waits for its {kind}. {cure}")


def _for_plans(timers: Timers, plans: list[dict[str, Any]], places: Places) -> Iterator[Advice]:
    by_place: dict[str, list[dict[str, Any]]] = {}
    for plan in plans:
        by_place.setdefault(name_place(places[plan["place"]]), []).append(plan)
    for name, own in by_place.items():
        count, seconds = (sum(plan[key] for plan in own) for key in ("calls", "seconds"))
        shapes = {str(plan["shapes"]) for plan in own}
        tracing = timers.tracing.get(name)
        if count <= EXPECTED_PLANS:
            continue
        if tracing and tracing.calls > count / 2:
            seconds += tracing.seconds
            reason = "since its graph is built anew. Call hybridize() once, outside the loop."
        elif len(shapes) > EXPECTED_PLANS:
            reason = (
                f"for {len(shapes)} sets of shapes. Pad or bucket the inputs to fewer: "
                "the plans for at least 32 are kept."
            )
        else:
            reason = (
                "for the same shapes. Bind or hybridize once, outside the loop, and reuse that."
            )
        yield Advice(seconds, f"A plan for {name} was made {count} times, {reason}")


def _for_fallbacks(fallbacks: list[dict[str, Any]], places: Places) -> Iterator[Advice]:
    groups: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for fallback in fallbacks:
        part = fallback["parts"][0]
        operator = part["operator"] or fallback["operator"]
        operator = f"The gradient of {operator}" if fallback["is_backward"] else operator
        groups.setdefault((operator, fallback["kind"]), []).append(fallback)
    for (operator, kind), own in groups.items():
        where = _some(it["parts"][0]["layer"] or name_place(places[it["place"]]) for it in own)
        calls = text.counted(sum(it["calls"] for it in own), "call")
        seconds = sum(it["seconds"] for it in own)
        yield Advice(seconds, f"{operator} ({calls}, in {where}) {FOR_FALLBACKS[kind]}")
