"""`remx run --trap-nan`: reports the first operator that makes a NaN or an infinity."""

from __future__ import annotations

import atexit
import contextlib
import linecache
import os
import sys
from collections.abc import Callable, Iterable
from typing import Any

from . import text
from .host import CHECKS, Observer
from .places import Line, Place, Places

ALLOWED = "remx: allow-nan"
# The end of the library's error for a finding.
STOPPED = "--trap-nan is on"
MADE = {"nan": "a NaN", "infinity": "an infinity"}


class Trap:
    """Is on from when it is made, which is once `mxnet` has been imported."""

    def __init__(self, mx: Any) -> None:
        self._places, self._process = Places(mx, depth=8), os.getpid()
        self._has_found = False
        # By a node's name, which need not be unique: where such nodes were made.
        self._origins: dict[str, dict[Place, None]] = {}
        for name in ("MXSymbolCompose", "NNSymbolCompose"):
            setattr(mx.base._LIB, name, self._noting_origins(getattr(mx.base._LIB, name)))
        self._former_hook, sys.excepthook = sys.excepthook, self._show_other_errors
        atexit.register(self._fail_if_found)
        Observer(self._places.locate, self._stops_at).switch(CHECKS)

    def _noting_origins(self, compose: Callable[..., int]) -> Callable[..., int]:
        def noting(handle: Any, name: Any, *rest: Any) -> int:
            if getattr(name, "value", None):
                origins = self._origins.setdefault(name.value.decode(errors="replace"), {})
                origins[self._places.here()] = None
            return compose(handle, name, *rest)

        return noting

    def _stops_at(self, finding: dict[str, Any]) -> bool:
        here, called = self._places.here(), self._places[finding["place"]]
        # A callback's calls have the place of the operator that they work for.
        forward = called if finding["is_backward"] else here
        made = list(self._origins.get(finding["layer"], ()))
        origins = list({it.lines[0]: it for it in made if it.lines}.values()) or [forward]
        if any(ALLOWED in _source(line) for it in [*origins, forward, here] for line in it.lines):
            return False
        layer = finding["layer"] or forward.block or called.block
        # A Python operator is known by the name that it was registered under.
        operator = finding["attrs"].get("op_type", finding["operator"])
        operator = f"{operator} in layer {layer}" if layer else operator
        operator = f"the gradient of {operator}" if finding["is_backward"] else operator
        if finding["kind"] not in MADE:
            where = f" at {origins[-1].lines[0]}" if origins[-1].lines else ""
            _tell(f"remx: note: {operator}{where} reads a NaN that no operator made, as in data")
            return False
        self._fail_if_found()
        self._has_found = True
        _tell(f"remx: {operator} made {MADE[finding['kind']]}")
        print(_operands(finding), file=sys.stderr)
        for index, origin in enumerate(origins[-3:]):
            _show_lines("or at" if index else "written at", origin.lines)
        _show_lines("run from", [line for line in here.lines if line not in origins[-1].lines])
        _tell(f"If that is intended, end the line with `# {ALLOWED}`.")
        return True

    def _show_other_errors(self, kind: Any, error: BaseException, traceback: Any) -> None:
        if STOPPED in str(error):
            # A worker process has printed the finding, if this one has not.
            self._has_found = False
        else:
            self._former_hook(kind, error, traceback)

    def _fail_if_found(self) -> None:
        """For a program that has caught the error."""
        if self._has_found and os.getpid() == self._process and not hasattr(sys, "ps1"):
            for stream in (sys.stdout, sys.stderr):
                with contextlib.suppress(OSError, ValueError):
                    stream.flush()
            os._exit(1)


def _tell(line: str) -> None:
    print(text.printable(line), file=sys.stderr, flush=True)


def _source(line: Line) -> str:
    return linecache.getline(*line).strip()


def _show_lines(title: str, lines: Iterable[Line]) -> None:
    for index, line in enumerate(lines):
        _tell(f"  {'' if index else title:<10}  {line}  {_source(line)}".rstrip())


def _contents(operand: dict[str, Any]) -> str:
    counts = [(operand.get("nans"), "NaN"), (operand.get("infinities"), "infinite")]
    parts = [f"{count} {kind}" for count, kind in counts if count]
    if operand.get("range"):
        low, high = operand["range"]
        values = f"all {low:.6g}" if low == high else f"from {low:.6g} to {high:.6g}"
        parts.append(f"the rest {values.removeprefix('all ')}" if parts else values)
    return ", ".join(parts)


def _operands(finding: dict[str, Any]) -> str:
    rows = []
    for side, verb in [("inputs", "reads"), ("outputs", "makes")]:
        for operand in finding[side]:
            kind = f"{operand['dtype']} {operand['storage']}".removesuffix(" default")
            rows.append(["", verb, operand["name"], tuple(operand["shape"]), kind])
            rows[-1].append(_contents(operand))
    return text.table(rows)
