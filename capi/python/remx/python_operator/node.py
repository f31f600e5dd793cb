"""What a node of a Python operator computes: its shapes, types, outputs and gradients."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import mxnet as mx
import numpy as np

from .arguments import Arguments

if TYPE_CHECKING:
    from . import Operator

Shape = tuple[int, ...]


def _as_stored(shape: Sequence[int]) -> Shape:
    """Outside NumPy mode a scalar has the shape (1,)."""
    return tuple(map(int, shape)) or (() if mx.util.is_np_shape() else (1,))


def _is_float(dtype: Any) -> bool:
    """The frontend's bfloat16 is a record."""
    return np.dtype(dtype).kind in "fV"


class Node:
    """Its methods take classic MXNet arrays."""

    def __init__(self, operator: Operator, attrs: dict[str, str]) -> None:
        self.operator, self.arguments = operator, Arguments(operator.signature, attrs)
        self._probed: dict[tuple[Shape, ...], list[Shape]] = {}

    def _for_user(self, arrays: Sequence[Any]) -> list[Any]:
        if self.operator.takes_numpy:
            return [array.asnumpy() for array in arrays]
        # Copies, since the function may write them or attach gradients.
        copies = [array.tostype("default") for array in arrays]
        return [it.as_np_ndarray() if self.arguments.takes_np_arrays else it for it in copies]

    def _array(self, result: Any, what: str) -> Any:
        if isinstance(result, mx.nd.NDArray):
            return result.as_nd_ndarray()
        if (array := np.asarray(result)).dtype.kind not in "biuf":
            found = array.dtype if isinstance(result, np.ndarray) else type(result).__name__
            raise TypeError(
                f"{self.operator.name}: {what} is {found}, not an array of real numbers"
            )
        return array

    def compute(self, inputs: Sequence[Any]) -> list[Any]:
        return self._outputs(self._for_user(inputs))

    def _outputs(self, inputs: Sequence[Any]) -> list[Any]:
        name, count = self.operator.name, self.operator.outputs
        try:
            results = self.arguments.call(self.operator.function, inputs)
        except (AssertionError, AttributeError, TypeError) as error:
            if self.operator.takes_numpy and any(it in str(error) for it in ("NDArray", "asnumpy")):
                raise TypeError(
                    f"{name} gets NumPy arrays. For MXNet's, use @remx.operator(arrays='mxnet')."
                ) from error
            raise
        is_many = isinstance(results, tuple) or (isinstance(results, list) and count > 1)
        results = results if is_many else [results]
        if len(results) != count:
            raise ValueError(
                f"{name} returned {len(results)} arrays, not {count}: "
                f"use @remx.operator(outputs={len(results)})"
            )
        return [self._array(result, "a result") for result in results]

    def shapes(self, inputs: list[Shape], results: Sequence[Any]) -> list[Shape]:
        """By the rule, or else from the `results` if it has run already, or else from a trial."""
        operator = self.operator
        if operator.shape_rule:
            given = self.arguments.call_rule(operator.shape_rule, [], inputs)
            try:
                shapes = [given] if operator.outputs == 1 else list(given)
                shapes = [_as_stored([it] if isinstance(it, int) else it) for it in shapes]
            except (TypeError, ValueError):
                shapes = []
            if len(shapes) != operator.outputs:
                raise ValueError(
                    f"the shape rule of {operator.name} must give a shape for each of its "
                    f"{operator.outputs} outputs, not {given!r}"
                )
            return shapes
        if results:
            return [_as_stored(result.shape) for result in results]
        if (key := tuple(inputs)) not in self._probed:
            self._probed = {key: self._probe(inputs)}
        return self._probed[key]

    def _probe(self, shapes: list[Shape]) -> list[Shape]:
        """Types are not known yet. If the trial fails, the real call checks the guess."""
        state = np.random.get_state()
        with contextlib.suppress(Exception), np.errstate(all="ignore"), mx.autograd.pause():
            try:
                results = self.compute([mx.nd.full(shape, 0.5) for shape in shapes])
            finally:
                np.random.set_state(state)
            for result in results:
                getattr(result, "wait_to_read", lambda: None)()
            return [_as_stored(result.shape) for result in results]
        return [shapes[0]] * self.operator.outputs

    def types(self, inputs: Sequence[Any]) -> list[Any]:
        usual = next(filter(_is_float, inputs), inputs[0])
        return [usual if it is None else np.dtype(it).type for it in self.operator.dtypes]

    def check(self, results: Sequence[Any], shapes: Sequence[Shape], types: Sequence[Any]) -> None:
        name = self.operator.name
        for result, shape, dtype, stated in zip(results, shapes, types, self.operator.dtypes):
            if _as_stored(result.shape) != tuple(shape):
                cure = "mend its shape rule" if self.operator.shape_rule else f"add @{name}.shape"
                raise ValueError(f"{name} returned the shape {result.shape}, not {shape}: {cure}")
            if stated is None and result.dtype != dtype and not _converts(result, dtype):
                own = np.dtype(result.dtype).name
                raise TypeError(
                    f"{name} returned {own} values that {np.dtype(dtype).name} cannot hold: "
                    f"use @remx.operator(dtype='{own}')"
                )

    def gradients(
        self, heads: Sequence[Any], inputs: Sequence[Any], outputs: Sequence[Any]
    ) -> list[Any]:
        """One for each input, where None stands for zeros."""
        name, rule = self.operator.name, self.operator.gradient_rule
        if not rule and self.operator.takes_numpy:
            raise ValueError(f"{name} has no gradient: add one with @{name}.gradient")
        if not rule:
            return self._derive(heads, inputs, outputs)
        heads, given, outputs = (self._for_user(it) for it in (heads, inputs, outputs))
        output = outputs[0] if len(outputs) == 1 else tuple(outputs)
        results = self.arguments.call_rule(rule, heads, given, output=output)
        results = list(results) if isinstance(results, (tuple, list)) else [results]
        if len(results) != len(inputs):
            raise ValueError(
                f"the gradient of {name} returned {len(results)} values, but needs an array or "
                f"None for each of its inputs: {', '.join(self.arguments.inputs)}"
            )
        return [
            None if result is None else self._sum_to(result, array.shape, key)
            for result, array, key in zip(results, inputs, self.arguments.inputs)
        ]

    def _sum_to(self, result: Any, shape: Shape, key: str) -> Any:
        """An input that was broadcast gets the sum of its gradient's parts."""
        gradient = self._array(result, f"the gradient for {key}")
        has = _as_stored(gradient.shape)
        padded = (1,) * (len(has) - len(shape)) + shape
        if len(has) < len(shape) or any(own not in (1, full) for own, full in zip(padded, has)):
            raise ValueError(
                f"the gradient of {self.operator.name} has the shape {has} for {key}, "
                f"whose shape is {shape}"
            )
        axes = tuple(axis for axis, length in enumerate(has) if length != padded[axis])
        return gradient.sum(axis=axes, keepdims=True) if axes else gradient

    def _derive(
        self, heads: Sequence[Any], inputs: Sequence[Any], outputs: Sequence[Any]
    ) -> list[Any]:
        """Runs the function again, on the tape."""
        name, variables = self.operator.name, self._for_user(inputs)
        floats = [variable for variable in variables if _is_float(variable.dtype)]
        for variable in floats:
            variable.attach_grad()
        with mx.autograd.record(train_mode=mx.autograd.is_training()):
            results = self._outputs(variables)
        for result, output in zip(results, outputs):
            if not isinstance(result, mx.nd.NDArray) or not _is_repeated(result, output):
                raise ValueError(
                    f"the gradient of {name} cannot be derived, since it does not compute its "
                    f"results from its inputs alone, with MXNet's operators: add @{name}.gradient"
                )
        mx.autograd.backward(results, list(heads), train_mode=mx.autograd.is_training())
        return [it.grad.as_nd_ndarray() if _is_float(it.dtype) else None for it in variables]


def _converts(result: Any, dtype: Any) -> bool:
    """Floats may be rounded to other floats. All else must keep its value."""
    if _is_float(result.dtype) and _is_float(dtype):
        return True
    values = result if isinstance(result, np.ndarray) else result.asnumpy()
    with np.errstate(all="ignore"):
        return bool((values.astype(dtype).astype(values.dtype) == values).all())


def _is_repeated(result: Any, output: Any) -> bool:
    again, first = (it.astype("float64").asnumpy().ravel() for it in (result, output))
    scale = np.abs(first[np.isfinite(first)]).max(initial=0)
    tolerance = 1e-2 if np.dtype(output.dtype).itemsize == 2 else 1e-4
    return np.allclose(again, first, rtol=0, atol=tolerance * scale, equal_nan=True)


def store(result: Any, array: Any) -> None:
    if isinstance(result, mx.nd.NDArray):
        result.astype(array.dtype, copy=False).reshape_like(array).copyto(array)
    else:
        array._sync_copyfrom(np.asarray(result, array.dtype).reshape(array.shape))
