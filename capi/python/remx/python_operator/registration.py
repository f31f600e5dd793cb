"""Registers a Python operator with the frontend's `CustomOp`, and calls it through `Custom`."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import mxnet as mx

from .arguments import NUMPY_STYLE
from .node import Node, store

if TYPE_CHECKING:
    from . import Operator

# `results`: those of the eager call that is being made. `failure`: an operator's name and error.
_thread = threading.local()


@contextlib.contextmanager
def _noting_failure(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        _thread.failure = name, error
        raise


@functools.cache
def _chain_failures() -> None:
    """The library learns only that a callback has failed. This adds why to its error."""
    fetch = getattr(mx.base, "get_last_ffi_error", None)

    def with_cause() -> BaseException:
        assert fetch
        error: BaseException = fetch()
        name, cause = getattr(_thread, "failure", ("", None))
        if cause and f"{name}: " in str(error):
            del _thread.failure
            error = type(error)(f"{error}: {type(cause).__name__}: {cause}")
            error.__cause__ = cause
        return error

    mx.base.get_last_ffi_error = with_cause


def _classic(arrays: Sequence[Any]) -> list[Any]:
    return [array.as_nd_ndarray() for array in arrays]


class _Computation(mx.operator.CustomOp):
    def __init__(self, node: Node, results: list[Any]) -> None:
        self._node, self._results = node, results

    def forward(self, is_train: bool, req: Any, in_data: Any, out_data: Any, aux: Any) -> None:
        with _noting_failure(self._node.operator.name):
            results = self._results or self._node.compute(_classic(in_data))
            if not self._results:
                shapes, types = zip(*((out.shape, out.dtype) for out in out_data))
                self._node.check(results, shapes, types)
            for result, output in zip(results, _classic(out_data)):
                store(result, output)

    def backward(
        self, req: Any, out_grad: Any, in_data: Any, out_data: Any, in_grad: Any, aux: Any
    ) -> None:
        with _noting_failure(self._node.operator.name):
            gradients = self._node.gradients(*map(_classic, (out_grad, in_data, out_data)))
            for gradient, array, request in zip(gradients, _classic(in_grad), req):
                if request != "null" and gradient is not None:
                    store(gradient, array)


class _Properties(mx.operator.CustomOpProp):
    def __init__(self, operator: Operator, /, **attrs: str) -> None:
        super().__init__()
        self._node, self._results = Node(operator, attrs), getattr(_thread, "results", [])
        self._name, self._count = operator.name, operator.outputs

    def list_arguments(self) -> list[str]:
        return [name.replace("#", "") for name in self._node.arguments.inputs]

    def list_outputs(self) -> list[str]:
        return ["output"] if self._count == 1 else [f"output{i}" for i in range(self._count)]

    def infer_shape(self, in_shape: Any) -> Any:
        shapes, is_numpy = list(map(tuple, in_shape)), mx.util.is_np_shape()
        if any(-1 in it if is_numpy else 0 in it or not it for it in shapes):
            return in_shape, [()] * self._count, []
        with _noting_failure(self._name):
            return in_shape, self._node.shapes(shapes, self._results), []

    def infer_type(self, in_type: Any) -> Any:
        usual = next(dtype for dtype in in_type if dtype is not None)
        types = [usual if dtype is None else dtype for dtype in in_type]
        return types, self._node.types(types), []

    def infer_storage_type(self, in_stype: Any) -> Any:
        return in_stype, ["default"] * self._count, []

    def infer_storage_type_backward(self, *stypes: Any) -> Any:
        heads, inputs, outputs, gradients, states = stypes
        return heads, inputs, outputs, ["default"] * len(gradients), states

    def create_operator(self, ctx: Any, in_shapes: Any, in_dtypes: Any) -> _Computation:
        return _Computation(self._node, self._results)


def register(operator: Operator) -> Callable[..., Any]:
    """Returns the function that calls it."""
    _chain_failures()
    mx.operator.register(operator.name)(functools.partial(_Properties, operator))
    return functools.partial(_invoke, operator)


def _is_input(value: Any) -> bool:
    return isinstance(value, (mx.nd.NDArray, mx.sym.Symbol))


def _invoke(operator: Operator, args: Any, kwargs: dict[str, Any], name: str | None) -> Any:
    if not any(map(_is_input, [*args, *kwargs.values()])):
        return operator.function(*args, **kwargs)
    inputs, attrs = operator.signature.split(args, kwargs, _is_input)
    are_symbols = {isinstance(it, mx.sym.Symbol) for it in inputs}
    if len(are_symbols) > 1:
        raise TypeError(f"{operator.name} got both arrays and symbols")
    is_np = isinstance(inputs[0], (mx.np.ndarray, mx.sym.np._Symbol))
    attrs |= {NUMPY_STYLE: "True"} if is_np and not operator.takes_numpy else {}
    if are_symbols.pop():
        name = mx.name.NameManager.current.get(name, operator.name) if name is None else name
        node = _call_symbol(operator, inputs, attrs, name)
        outputs = [node[index] for index in range(operator.outputs)]
    else:
        outputs = _call_eagerly(operator, _classic(inputs), attrs)
    outputs = [output.as_np_ndarray() for output in outputs] if is_np else outputs
    return outputs[0] if operator.outputs == 1 else tuple(outputs)


def _call_symbol(operator: Operator, inputs: list[Any], attrs: dict[str, str], name: str) -> Any:
    """The name has its prefix already."""
    with mx.name.NameManager():
        return mx.sym.Custom(*_classic(inputs), op_type=operator.name, name=name, **attrs)


def _call_eagerly(operator: Operator, inputs: list[Any], attrs: dict[str, str]) -> list[Any]:
    """The function runs first, so that it raises its own errors and its results tell the shapes."""
    node = Node(operator, attrs)
    with mx.autograd.pause(train_mode=mx.autograd.is_training()):
        results = node.compute(inputs)
        shapes = node.shapes([array.shape for array in inputs], results)
        node.check(results, shapes, node.types([array.dtype for array in inputs]))
    _thread.results = results
    try:
        outputs = mx.nd.Custom(*inputs, op_type=operator.name, **attrs)
    finally:
        # The tape keeps the operator, which must not keep these.
        vars(_thread).pop("results").clear()
    return [outputs] if operator.outputs == 1 else list(outputs)
