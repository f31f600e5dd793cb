"""Scripts give GluonTS frequencies such as "1H" and "M", which pandas 3 spells in other ways."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any

_RENAMED = {
    "A": "YE", "AS": "YS", "BA": "BYE", "BH": "bh", "BM": "BME", "BQ": "BQE", "H": "h", "L": "ms",
    "M": "ME", "N": "ns", "Q": "QE", "S": "s", "T": "min", "U": "us", "Y": "YE",
}  # fmt: skip


def _in_any_spelling(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(freq: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return function(freq, *args, **kwargs)
        except ValueError:
            if not isinstance(freq, str):
                raise
        renamed = re.sub(r"[A-Za-z]+", lambda unit: _RENAMED.get(unit[0], unit[0]), freq)
        return function(renamed, *args, **kwargs)

    return call


def take_old_spellings(module: Any) -> None:
    for name in vars(module).keys() & {"get_seasonality", "to_offset"}:
        setattr(module, name, _in_any_spelling(getattr(module, name)))
