"""Arithmetic, logic and activations."""

from __future__ import annotations

import functools
import math
from typing import Any

from mxnet import symbol as sym

from ..node import Node, Table
from ..sizes import Symbol
from .shapes import with_rank

CONVERTERS = Table()

_UNARY = {
    "Abs": "abs",
    "Acos": "arccos",
    "Acosh": "arccosh",
    "Asin": "arcsin",
    "Asinh": "arcsinh",
    "Atan": "arctan",
    "Atanh": "arctanh",
    "Ceil": "ceil",
    "Cos": "cos",
    "Cosh": "cosh",
    "Erf": "erf",
    "Exp": "exp",
    "Expm1": "expm1",
    "Floor": "floor",
    "Identity": "identity",
    "Log": "log",
    "Log1p": "log1p",
    "Neg": "negative",
    "Not": "logical_not",
    "Reciprocal": "reciprocal",
    "Relu": "relu",
    "Sigmoid": "sigmoid",
    "Sign": "sign",
    "Sin": "sin",
    "Sinh": "sinh",
    "Softsign": "softsign",
    "Sqrt": "sqrt",
    "Tan": "tan",
    "Tanh": "tanh",
}
_BINARY = {
    "Add": "add",
    "And": "logical_and",
    "Div": "div",
    "Mul": "mul",
    "Or": "logical_or",
    "Sub": "sub",
    "Xor": "logical_xor",
}
_COMPARISONS = {
    "Equal": "equal",
    "Greater": "greater",
    "GreaterOrEqual": "greater_equal",
    "Less": "lesser",
    "LessOrEqual": "lesser_equal",
}
_VARIADIC = {"Max": "maximum", "Mean": "add", "Min": "minimum", "Sum": "add"}


def _operand(node: Node) -> Symbol:
    """Of an operator that keeps its shape, which ONNX does not infer for the first opsets."""
    node.output.shape = node.input().shape
    return node.symbol()


def _operands(node: Node) -> tuple[Symbol, Symbol]:
    """Before opset 7 the second operand could start at any axis of the first."""
    if node.opset >= 7 and node.attribute("broadcast") is None:
        return node.symbol(0), node.symbol(1)
    right, axis = node.symbol(1), node.attribute("axis")
    if node.attribute("broadcast") and axis is not None:
        ones = node.input(0).rank - node.axis(axis) - node.input(1).rank
        right = sym.reshape(right, shape=(-2, *[1] * ones)) if node.input(1).rank else right
    return _operand(node), right


@CONVERTERS(*_UNARY)
def _unary(node: Node) -> Symbol:
    return getattr(sym, _UNARY[node.op])(_operand(node))


@CONVERTERS(*_BINARY)
def _binary(node: Node) -> Symbol:
    return getattr(sym, f"broadcast_{_BINARY[node.op]}")(*_operands(node))


@CONVERTERS(*_COMPARISONS)
def _comparison(node: Node) -> Symbol:
    return sym.cast(getattr(sym, f"broadcast_{_COMPARISONS[node.op]}")(*_operands(node)), "bool")


@CONVERTERS(*_VARIADIC)
def _variadic(node: Node) -> Symbol:
    operands = [node.symbol(index) for index in range(len(node.inputs))]
    if node.opset < 8:
        node.output.shape = node.input().shape
    result = functools.reduce(getattr(sym, f"broadcast_{_VARIADIC[node.op]}"), operands)
    return result / len(operands) if node.op == "Mean" else result


@CONVERTERS("Pow")
def _power(node: Node) -> Symbol:
    (base, exponent), dtype = _operands(node), node.input(0).dtype
    if node.input(1).is_float and not node.input(0).is_float:
        power = sym.broadcast_power(sym.cast(base, "float64"), sym.cast(exponent, "float64"))
        return sym.cast(power, dtype)
    if node.input(1).dtype != dtype:
        exponent = sym.cast(exponent, dtype)
    return sym.broadcast_power(base, exponent)


@CONVERTERS("Mod")
def _mod(node: Node) -> Symbol:
    dividend, divisor = _operands(node)
    if node.input().is_float:
        raise NotImplementedError("it is supported only for integers")
    if not node.attribute("fmod"):
        return sym.broadcast_mod(dividend, divisor)
    whole = sym.broadcast_mul(sym.broadcast_div(dividend, divisor), divisor)
    return sym.broadcast_sub(dividend, whole)


@CONVERTERS("Round")
def _round(node: Node) -> Symbol:
    """ONNX rounds halves to even numbers, and MXNet away from zero."""
    x = node.symbol()
    return sym.where(sym.abs(x - sym.trunc(x)) == 0.5, 2 * sym.round(x / 2), sym.round(x))


@CONVERTERS("IsNaN")
def _is_nan(node: Node) -> Symbol:
    return sym.cast(sym.broadcast_not_equal(node.symbol(), node.symbol()), "bool")


@CONVERTERS("IsInf")
def _is_infinite(node: Node) -> Symbol:
    x = node.symbol()
    above = (x == math.inf) * int(bool(node.attribute("detect_positive")))
    below = (x == -math.inf) * int(bool(node.attribute("detect_negative")))
    return sym.cast(above + below, "bool")


@CONVERTERS("Cast", "CastLike")
def _cast(node: Node) -> Symbol:
    # The last two are for float8.
    node.ignore(1, "saturate", "round_mode")
    if isinstance(node.attribute("to"), str):
        names = {"FLOAT": "float32", "DOUBLE": "float64"}
        node.output.dtype = names.get(node.attribute("to"), node.attribute("to").lower())
    return sym.cast(_operand(node), node.output.dtype)


@CONVERTERS("Where")
def _where(node: Node) -> Symbol:
    operands = [node.symbol(index) for index in range(3)]
    if len({tensor.dims for tensor in node.inputs}) == 1:
        return sym.where(*operands)
    zeros = [sym.cast(sym.zeros_like(sym.BlockGrad(operand)), "uint8") for operand in operands]
    whole, rank = functools.reduce(sym.broadcast_add, zeros), node.output.rank
    aligned = [with_rank(x, tensor.rank, rank) for x, tensor in zip(operands, node.inputs)]
    return sym.where(*(sym.broadcast_like(operand, whole) for operand in aligned))


@CONVERTERS("Clip")
def _clip(node: Node) -> Symbol:
    x = _operand(node)
    if node.input().is_float and all(node.input(i).is_constant for i in (1, 2) if node.has(i)):
        [low], [high] = node.numbers(1, "min", [-math.inf]), node.numbers(2, "max", [math.inf])
        # Its attributes are float32.
        if node.input().dtype != "float64" or node.opset < 11:
            return sym.clip(x, a_min=min(low, high), a_max=high)
    x = sym.broadcast_maximum(x, node.symbol(1)) if node.has(1) else x
    return sym.broadcast_minimum(x, node.symbol(2)) if node.has(2) else x


@CONVERTERS("LeakyRelu", "Elu")
def _leaky_relu(node: Node) -> Symbol:
    kind = "elu" if node.op == "Elu" else "leaky"
    return sym.LeakyReLU(_operand(node), act_type=kind, slope=node.attribute("alpha"))


@CONVERTERS("Selu")
def _selu(node: Node) -> Symbol:
    elu = sym.LeakyReLU(_operand(node), act_type="elu", slope=node.attribute("alpha"))
    return elu * node.attribute("gamma")


@CONVERTERS("PRelu")
def _prelu(node: Node) -> Symbol:
    x, slope, dims, slopes = _operand(node), node.symbol(1), node.input(0).dims, node.input(1).dims
    # The first opsets have one slope for each channel, and MXNet's old exporter kept to that.
    fits_only_channels = slopes == dims[1:2] and isinstance(dims[-1], int) and slopes != dims[-1:]
    if len(slopes) == 1 and len(dims) > 2 and (node.opset < 7 or fits_only_channels):
        slope = sym.reshape(slope, shape=(-1, *[1] * (len(dims) - 2)))
    return sym.where(x < 0, sym.broadcast_mul(x, slope), x)


@CONVERTERS("Softplus")
def _softplus(node: Node) -> Symbol:
    return sym.Activation(_operand(node), act_type="softrelu")


@CONVERTERS("HardSigmoid")
def _hard_sigmoid(node: Node) -> Symbol:
    return sym.hard_sigmoid(
        _operand(node), alpha=node.attribute("alpha"), beta=node.attribute("beta")
    )


@CONVERTERS("Gelu")
def _gelu(node: Node) -> Any:
    is_exact = node.attribute("approximate") == "none"
    return sym.LeakyReLU(node.symbol(), act_type="gelu") if is_exact else None
