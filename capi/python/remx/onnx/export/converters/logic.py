"""NumPy's bitwise operators, on booleans. For integers, opset 17 has none."""

from __future__ import annotations

from ..value import Value
from .registry import Call, converter


@converter(
    "_npi_bitwise_and",
    "_npi_bitwise_or",
    "_npi_bitwise_xor",
    takes=lambda call: call.outputs[0].dtype == "bool",
)
def bitwise(call: Call, lhs: Value, rhs: Value) -> Value:
    return lhs.apply(call.operator.removeprefix("_npi_bitwise_").title(), rhs)
