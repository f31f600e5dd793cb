"""An expression's formula as ONNX nodes. `core/sdk/src/expr/scalar.rs` defines each primitive."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .errors import Unsupported
from .graph import Graph
from .value import Value


def _native(kind: str) -> Callable[..., Value]:
    return lambda first, *others: first.apply(kind, *others)


def _rounding(on_floats: Callable[[Value], Value]) -> Callable[[Value], Value]:
    return lambda x: on_floats(x) if x.is_float else x


def _trunc(x: Value) -> Value:
    return (x < 0).select(x.apply("Ceil"), x.apply("Floor"))


def _round(x: Value) -> Value:
    whole = _trunc(x)
    return ((x - whole).apply("Abs") >= 0.5).select(whole + x.apply("Sign"), whole)


def _is_nonzero_constant(x: Value) -> bool:
    return x.constant is not None and bool(x.constant.all())


def _unless_zero(divide: Callable[[Value, Value], Value], a: Value, b: Value) -> Value:
    if _is_nonzero_constant(b):
        return divide(a, b)
    return b.equals(0).select(0, divide(a, b.equals(0).select(1, b)))


def _divide(a: Value, b: Value) -> Value:
    return a / b if a.is_float else _unless_zero(_native("Div"), a, b)


def _remainder(a: Value, b: Value) -> Value:
    if not a.is_float:
        return a % b
    rest = a.apply("Mod", b, fmod=1)
    return (rest.apply("Sign") * b < 0).select(rest + b, rest)


def _power(a: Value, b: Value) -> Value:
    if a.is_float:
        return a.apply("Pow", b)
    return (a.equals(0) & (b < 0)).select(np.iinfo(a.dtype).max, a.apply("Pow", b))


def _maximum(a: Value, b: Value) -> Value:
    is_relu = a.is_float and b.constant is not None and not b.rank and b.constant == 0
    return a.apply("Relu") if is_relu else a.maximum(b)


def _atan2(y: Value, x: Value) -> Value:
    angle = y.equals(0).select(y, (y / x).apply("Atan"))
    return (x < 0).select((y < 0).select(angle - math.pi, angle + math.pi), angle)


def _hypot(a: Value, b: Value) -> Value:
    a, b = a.apply("Abs"), b.apply("Abs")
    long, ratio = a.maximum(b), a.minimum(b) / a.maximum(b)
    return a.equals(b).select(long * math.sqrt(2), long * (ratio * ratio + 1).apply("Sqrt"))


def _cbrt(x: Value) -> Value:
    return x.apply("Sign") * x.apply("Abs").apply("Pow", x.graph.constant(1 / 3, x.dtype))


def _expm1(x: Value) -> Value:
    """Near 0, where `exp(x) - 1` cancels, it is `tanh(x / 2) * (exp(x) + 1)`."""
    power = x.apply("Exp")
    return (x.apply("Abs") < 0.5).select((x * 0.5).apply("Tanh") * (power + 1), power - 1)


def _log1p(x: Value) -> Value:
    """Near 0 it is `2 * atanh(x / (x + 2))`, by its series."""
    z = x / (x + 2)
    square = z * z
    series = z * (square * (square * (square * (2 / 7) + 2 / 5) + 2 / 3) + 2)
    return (x.apply("Abs") < 0.03).select(series, (x + 1).apply("Log"))


_SAME_NAME = "Add Sub Mul Min Neg Abs Sqrt Exp Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh"
PRIMITIVES: dict[str, Callable[..., Value]] = {
    **{kind.upper(): _native(kind) for kind in _SAME_NAME.split()},
    **{kind.upper(): _native(kind) for kind in ("Asinh", "Acosh", "Atanh", "Sigmoid", "Erf")},
    "DIV": _divide,
    "MOD": lambda a, b: _unless_zero(_remainder, a, b),
    "POW": _power,
    "MAX": _maximum,
    "EQ": _native("Equal"),
    "NE": lambda a, b: ~a.equals(b),
    "LT": _native("Less"),
    "LE": _native("LessOrEqual"),
    "ATAN2": _atan2,
    "HYPOT": _hypot,
    "SELECT": _native("Where"),
    "FLOOR": _rounding(_native("Floor")),
    "CEIL": _rounding(_native("Ceil")),
    "TRUNC": _rounding(_trunc),
    "ROUND": _rounding(_round),
    "ROUND_EVEN": _rounding(_native("Round")),
    "CBRT": _cbrt,
    "EXPM1": _expm1,
    "LN": _native("Log"),
    "LN1P": _log1p,
    "LOG2": lambda x: x.apply("Log") / math.log(2),
    "LOG10": lambda x: x.apply("Log") / math.log(10),
    "ROUND_TO_F16": lambda x: x.cast("float16").cast(x.dtype),
}
# These give whole numbers for whole numbers.
_WHOLE = {
    "INPUT", "ADD", "SUB", "MUL", "DIV", "MOD", "POW", "MAX", "MIN", "EQ", "NE", "LT", "LE",
    "SELECT", "NEG", "ABS", "FLOOR", "CEIL", "TRUNC", "ROUND", "ROUND_EVEN",
}  # fmt: skip


def compute_type(terms: Sequence[dict[str, Any]], dtypes: set[str]) -> str:
    """As in the library, except that one step on float16 or int32 needs no wider type."""
    steps = [term["primitive"] for term in terms if term["primitive"] != "INPUT"]
    if dtypes in ({"float16"}, {"int32"}) and steps in (["ADD"], ["SUB"], ["MUL"]):
        return next(iter(dtypes))
    if any(np.dtype(dtype).kind == "f" for dtype in dtypes):
        return "float32" if dtypes.isdisjoint({"float64", "int32", "int64"}) else "float64"
    constants = [term["constant"] for term in terms if term["primitive"] == "CONSTANT"]
    are_whole = all(
        not it.is_float if isinstance(it, Value) else float(it).is_integer() for it in constants
    )
    return "int64" if are_whole and _WHOLE.issuperset(set(steps) - {"CONSTANT"}) else "float64"


def emit(
    graph: Graph, formula: dict[str, Any], inputs: Sequence[Value], output_types: Sequence[str]
) -> list[Value]:
    """Each result has the shape that all the inputs broadcast to."""
    terms = formula["terms"]
    dtype = compute_type(terms, {*output_types, *(value.dtype.name for value in inputs)})
    # An input and a comparison keep their types until they are used, which spares casts.
    values: list[Value] = []
    reads: list[set[int]] = []
    for term in terms:
        primitive = term["primitive"]
        reads.append(set().union(*(reads[index] for index in term["operands"])))
        if primitive == "INPUT":
            values.append(inputs[term["input"]])
            reads[-1].add(term["input"])
        elif primitive == "CONSTANT":
            values.append(graph.value(_in_range(term["constant"], dtype), dtype))
        elif primitive in PRIMITIVES:
            types = ["bool" if primitive == "SELECT" else dtype, dtype, dtype]
            operands = [values[index].cast(it) for index, it in zip(term["operands"], types)]
            values.append(PRIMITIVES[primitive](*operands))
        else:
            raise Unsupported(f"ONNX has no {primitive.lower()} function")
    results = []
    for index, output_type in zip(formula["results"], output_types):
        result = values[index].cast(output_type)
        for unread in sorted(set(range(len(inputs))) - reads[index]):
            result = result.expand(inputs[unread].dims)
        results.append(result)
    return results


def _in_range(constant: Any, dtype: str) -> Any:
    if isinstance(constant, Value) or dtype != "int64":
        return constant
    return max(-(2**63), min(int(constant), 2**63 - 1))
