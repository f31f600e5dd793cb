"""NumPy 2 prints its scalars, and promotes them, in other ways than the frontend expects."""

import functools
import re
from collections.abc import Callable
from typing import Any

# NumPy 2 prints (2, True) as (np.int64(2), np.True_) when the items are its own scalars.
_SCALAR = re.compile(r"\bnp\.(?:(?:u?int|float)\d+\(([^()]*)\)|(True|False)_)")


def plain_text(text: str) -> str:
    return _SCALAR.sub(r"\1\2", text) if "np." in text and text[0] in "([" else text


def plain_operator_attributes(module: Any) -> None:
    """The text ends up in symbol files and in CustomOps, where others have to parse it."""
    to_c = module.c_str_array
    module.c_str_array = lambda strings: to_c([plain_text(text) for text in strings])


def plain_symbol_attributes(module: Any) -> None:
    set_attr = module.Symbol._set_attr

    @functools.wraps(set_attr)
    def set_plain_attr(self: Any, **attrs: Any) -> None:
        set_attr(self, **{k: plain_text(v) if isinstance(v, str) else v for k, v in attrs.items()})

    module.Symbol._set_attr = set_plain_attr


def metric_sums_in_float64(module: Any) -> None:
    """In NumPy 2 a Python float plus a float32 is a float32, too narrow for an epoch's total."""

    def widening(reset: Callable[[Any], None], *sums: str) -> Callable[[Any], None]:
        @functools.wraps(reset)
        def reset_to_float64(metric: Any) -> None:
            reset(metric)
            for name in sums:
                setattr(metric, name, module.numpy.float64(0))

        return reset_to_float64

    base = module.EvalMetric
    base.reset = widening(base.reset, "sum_metric", "global_sum_metric")
    base.reset_local = widening(base.reset_local, "sum_metric")
