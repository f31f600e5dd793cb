"""Gives `mx.contrib.amp` the cast policies that plugins declare."""

from __future__ import annotations

import functools
from collections.abc import Callable, Container, Iterable
from types import FunctionType
from typing import Any

from .. import publishing, registry
from .plugins import is_on_remx

# The function of `amp` that lists the operators of each policy.
LISTS = {"target": "list_lp16_ops", "float32": "list_fp32_ops", "widest": "list_widest_type_cast"}


def _with_declared(lists: dict[str, list[str]], conditional: Iterable[Any]) -> dict[str, list[str]]:
    """Adds each operator that none of the lists has. AMP leaves `mx.np` alone."""
    listed = {name for names in lists.values() for name in names} | {it[0] for it in conditional}
    for name, notes in registry.notes().items():
        policy = dict(notes).get("amp")
        if policy and name not in listed and not name.startswith(("_np_", "_npi_", "_npx_")):
            lists = lists | {policy: [*lists[policy], name]}
    return lists


def honour(amp: Any) -> None:
    if not (is_on_remx() and hasattr(amp, LISTS["target"])):
        return
    defaults = {policy: getattr(amp, name) for policy, name in LISTS.items()}
    wrap_functions = amp._wrap_symbol_functions

    def extended(policy: str) -> Callable[[Any], list[str]]:
        @functools.wraps(defaults[policy])
        def listing(target_dtype: Any) -> list[str]:
            lists = {key: default(target_dtype) for key, default in defaults.items()}
            return _with_declared(lists, amp.list_conditional_fp32_ops(target_dtype))[policy]

        return listing

    def wrap_now_and_after_each_load(
        module: Any, dtype: Any, target: Any = None, conditional: Any = None, float32: Any = None
    ) -> None:
        chosen = {"target": target, "float32": float32, "widest": None}
        lists = {key: defaults[key](dtype) if it is None else it for key, it in chosen.items()}
        if conditional is None:
            conditional = amp.list_conditional_fp32_ops(dtype)

        def wrap(only: Container[str] | None = None) -> None:
            own = {
                policy: [name for name in names if only is None or name in only]
                for policy, names in _with_declared(lists, conditional).items()
            }
            conditions = [it for it in conditional if only is None or it[0] in only]
            # It takes the other lists as arguments, and looks this one up.
            scope = vars(amp) | {LISTS["widest"]: lambda _: own["widest"]}
            function = FunctionType(wrap_functions.__code__, scope)
            function(module, dtype, own["target"], conditions, own["float32"])

        wrap()
        publishing.listeners.append(wrap)

    amp._wrap_symbol_functions = wrap_now_and_after_each_load
    for policy, name in LISTS.items():
        setattr(amp, name, extended(policy))
