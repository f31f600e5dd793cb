"""One call of an operator, and the ways to run it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import mxnet as mx
import numpy as np
from mxnet._ctypes.ndarray import _imperative_invoke
from mxnet._ctypes.symbol import _symbol_creator
from numpy.typing import NDArray

from ..schema import Schema
from .hints import Shape
from .outcome import Failed
from .pairing import zip_equal

Array = NDArray[Any]
Gradients = dict[int, Array]

NODE = "op"
# The host's words for a fault of the plugin, as opposed to a refusal of the arguments.
_FAULTS = ("panicked:", "its body gives")


def is_fault(error: Exception) -> bool:
    return any(words in str(error) for words in _FAULTS)


def is_float(array: Array) -> bool:
    return bool(array.dtype.kind == "f")


def to_mx(array: Array) -> Any:
    result = mx.nd.empty(array.shape, dtype=array.dtype)
    if array.size:
        result._sync_copyfrom(array)
    return result


def to_numpy(arrays: Sequence[Any]) -> list[Array]:
    return [array.asnumpy() for array in arrays]


def _listed(result: Any) -> list[Any]:
    return list(result) if isinstance(result, (list, tuple)) else [result]


class Node:
    """An operator with its parameters, which settle its inputs."""

    def __init__(self, schema: Schema, params: Mapping[str, str]) -> None:
        self.schema, self.params = schema, dict(params)
        self._attrs = list(params), list(params.values())
        self.symbol = _symbol_creator(schema.handle, None, {}, *self._attrs, NODE, False, False)
        self.variables: list[str] = self.symbol.list_inputs()
        self.names = [name.removeprefix(f"{NODE}_") for name in self.variables]
        self._order = self.symbol.list_arguments() + self.symbol.list_auxiliary_states()
        self.mutated = {self.variables.index(name) for name in self.symbol.list_auxiliary_states()}

    def infer_shapes(self, known: Mapping[int, Shape]) -> tuple[list[Any], list[Any]]:
        """Of the inputs and of the outputs, as far as they follow."""
        return self._infer(self.symbol.infer_shape_partial, known)

    def infer_types(self, known: Mapping[int, Any]) -> tuple[list[Any], list[Any]]:
        return self._infer(self.symbol.infer_type_partial, known)

    def _infer(
        self, rule: Callable[..., Any], known: Mapping[int, Any]
    ) -> tuple[list[Any], list[Any]]:
        arguments, outputs, states = rule(**{self.variables[i]: v for i, v in known.items()})
        if outputs is None:
            return [known.get(i) for i in range(len(self.variables))], []
        found = dict(zip_equal(self._order, arguments + states))
        return [found[name] for name in self.variables], outputs

    def invoke(self, inputs: list[Any], out: list[Any] | None = None) -> list[Any]:
        handle = self.schema.handle
        return _listed(_imperative_invoke(handle, inputs, *self._attrs, out, False, False))


@dataclass(frozen=True)
class Call:
    """Each run starts from fresh arrays and the same seed, so that runs can be compared."""

    node: Node
    inputs: list[Array]
    seed: int = 1

    def __str__(self) -> str:
        inputs = zip_equal(self.node.names, self.inputs)
        words = [f"{name}: {array.dtype}{list(array.shape)}" for name, array in inputs]
        words += [f"{key}={value}" for key, value in self.node.params.items()]
        return f"{self.node.schema.name}({', '.join(words)})"

    def as_type(self, dtype: str) -> Call:
        """The first input gets `dtype`, and so does each other float that the rule leaves open."""
        types, _ = self.node.infer_types({0: dtype} if self.inputs else {})
        inputs = zip_equal(self.inputs, types)
        return replace(
            self, inputs=[a.astype(t or (dtype if is_float(a) else a.dtype)) for a, t in inputs]
        )

    def with_input(self, index: int, array: Array) -> Call:
        return replace(self, inputs=[*self.inputs[:index], array, *self.inputs[index + 1 :]])

    def differentiable_inputs(self) -> list[int]:
        return [i for i, a in enumerate(self.inputs) if is_float(a) and i not in self.node.mutated]

    def real_inputs(self) -> list[int]:
        """Whole numbers stand for indices and counts, which have no derivative."""
        return [index for index in self.differentiable_inputs() if (self.inputs[index] % 1).any()]

    def gradient_name(self, index: int) -> str:
        return f"the gradient of {self.node.names[index]}"

    def arrays(self) -> list[Any]:
        return [to_mx(array) for array in self.inputs]

    def run(
        self,
        arrays: list[Any],
        out: list[Any] | None = None,
        hybridized: bool = False,
        training: bool = True,
    ) -> list[Any]:
        mx.random.seed(self.seed)
        with mx.autograd.train_mode() if training else mx.autograd.predict_mode():
            if hybridized:
                return _listed(mx.nd.CachedOp(self.node.symbol)(*arrays))
            return self.node.invoke(arrays, out)

    def forward(self) -> list[Array]:
        return to_numpy(self.run(self.arrays()))

    @cached_property
    def is_repeatable(self) -> bool:
        return all(map(same, self.forward(), self.forward()))

    @cached_property
    def is_random(self) -> bool:
        first = self.forward()
        others = (replace(self, seed=self.seed + step).forward() for step in (1, 2, 3))
        return not all(all(map(same, first, other)) for other in others)

    def backward(
        self, heads: list[Array], start: float, request: str = "write", hybridized: bool = False
    ) -> Gradients:
        """The inputs' gradients, in buffers that were filled with `start`."""
        arrays, wanted = self.arrays(), self.differentiable_inputs()
        buffers = [to_mx(np.full_like(self.inputs[index], start)) for index in wanted]
        mx.autograd.mark_variables([arrays[index] for index in wanted], buffers, request)
        with mx.autograd.record():
            outputs = self.run(arrays, hybridized=hybridized)
        head_arrays = [to_mx(h.astype(o.dtype)) for h, o in zip_equal(heads, outputs)]
        mx.autograd.backward(outputs, head_arrays)
        return dict(zip_equal(wanted, to_numpy(buffers)))


def close(first: Array, second: Array) -> Array:
    """For each element, whether the two agree within the rounding of the narrower type."""
    if not (is_float(first) and is_float(second)):
        return np.asarray(first == second)
    tolerance = {2: 2e-2, 4: 1e-3, 8: 1e-6}[min(first.itemsize, second.itemsize)]
    return np.asarray(np.isclose(first, second, tolerance, tolerance / 10, equal_nan=True))


def same(first: Array, second: Array) -> bool:
    return first.shape == second.shape and bool(close(first, second).all())


def require_same(what: str, first: tuple[Array, str], second: tuple[Array, str]) -> None:
    """Each side is an array, and the words that say how it was made."""
    (a, how_a), (b, how_b) = first, second
    if a.shape != b.shape:
        raise Failed(f"{what} has the shape {a.shape} {how_a}, but {b.shape} {how_b}")
    if not (agree := close(a, b)).all():
        at = tuple(np.argwhere(~agree)[0].tolist())
        raise Failed(f"{what} at {list(at)} is {a[at]:.6g} {how_a}, but {b[at]:.6g} {how_b}")
