"""What the extension's callbacks for a `CustomOp` call.

The frontend builds thirteen ctypes callbacks at each eager call. These classes take their place,
with the same checks and messages.
"""

from __future__ import annotations

import traceback
from collections.abc import Callable, Sequence
from typing import Any

from .replacing import replacing

_REQUESTS = ("null", "write", "inplace", "add")
# The tags of a pass's arrays.
_INPUT, _OUTPUT, _INPUT_GRADIENT, _OUTPUT_GRADIENT, _STATE = range(5)
_BACKWARD_GROUPS = {
    _OUTPUT_GRADIENT: "output gradient",
    _INPUT: "input",
    _OUTPUT: "output",
    _INPUT_GRADIENT: "input gradient",
    _STATE: "aux",
}
# By an operator's name: `mx.operator`, the class of the properties, and whether it is of `mx.np`.
_registered: dict[str, tuple[Any, Callable[..., Any], bool]] = {}
# The methods of `CustomOpProp`.
_defaults: dict[str, Any] = {}


def speed_up(module: Any, extension: Any) -> None:
    _defaults.update(vars(module.CustomOpProp))

    @replacing(module)
    def register(reg_name: str) -> Callable[[Any], Any]:
        def do_register(prop_cls: Any) -> Any:
            is_numpy = hasattr(module, "_np_ndarray_cls") and module.is_np_array()
            _registered[reg_name] = module, prop_cls, is_numpy
            extension.register_custom(reg_name, _Properties)
            return prop_cls

        return do_register


def _report(owner: str, callback: str, *error: Any) -> None:
    print(f"Error in {owner}.{callback}: {''.join(traceback.format_exception(*error))}")


class _Properties:
    def __init__(self, name: str, keys: list[str], values: list[str]) -> None:
        self._frontend, create, self._is_numpy = _registered[name]
        self._name, self._user = name, create(**dict(zip(keys, values)))
        # Of the arguments, outputs and states. The library lists those first.
        self._counts = [0, 0, 0]

    def report(self, callback: str, *error: Any) -> None:
        _report(self._name, "infer_type" if "storage" in callback else callback, *error)

    def list_arguments(self) -> list[str]:
        names = [*self._user.list_arguments()]
        self._counts[0] = len(names)
        return names

    def list_outputs(self) -> list[str]:
        names = [*self._user.list_outputs()]
        self._counts[1] = len(names)
        return names

    def list_auxiliary_states(self) -> list[str]:
        names = [*self._user.list_auxiliary_states()]
        self._counts[2] = len(names)
        return names

    def _joined(self, answer: Sequence[Any], method: str, title: str, items: str) -> list[Any]:
        """The answer of an inference as one list."""
        if len(answer) not in (2, 3):
            raise AssertionError(f"{method} must return 2 or 3 lists")
        inputs, outputs, states = answer if len(answer) == 3 else (*answer, ())
        counts = [len(inputs), len(outputs), len(states)]
        if counts != self._counts:
            kind = next(kind for kind in (1, 0, 2) if counts[kind] != self._counts[kind])
            raise AssertionError(
                f"{title} Error: expecting {self._counts[kind]} entries in returned "
                f"{('input', 'output', 'aux state')[kind]} {items}, got {counts[kind]}."
            )
        return [*inputs, *outputs, *states]

    def infer_shape(self, shapes: list[list[int]]) -> list[Any]:
        answer = self._user.infer_shape(shapes[: self._counts[0]])
        return self._joined(answer, "infer_shape", "InferShape", "shapes")

    def _inherits(self, method: str) -> bool:
        function = getattr(getattr(self._user, method), "__func__", None)
        return function is _defaults[method]

    def infer_type(self, codes: list[int]) -> list[int]:
        inputs = self._counts[0]
        if inputs and self._inherits("infer_type"):
            return codes[:inputs] + codes[:1] * (len(codes) - inputs)
        dtypes, codes_of = self._frontend._DTYPE_MX_TO_NP, self._frontend._DTYPE_NP_TO_MX
        answer = self._user.infer_type([dtypes[code] for code in codes[: self._counts[0]]])
        return [codes_of[it] for it in self._joined(answer, "infer_type", "InferType", "types")]

    def infer_storage_type(self, codes: list[int]) -> list[int]:
        are_dense = not any(codes)
        if are_dense and self._inherits("infer_storage_type"):
            return codes
        names, codes_of = self._storage_tables()
        answer = self._user.infer_storage_type([names[code] for code in codes[: self._counts[0]]])
        joined = self._joined(answer, "infer_storage_type", "InferStorageType", "stypes")
        return [codes_of[name] for name in joined]

    def infer_storage_type_backward(self, codes: list[int], tags: list[int]) -> list[int]:
        names, codes_of = self._storage_tables()
        given = [
            [names[code] for code, tag in zip(codes, tags) if tag == group]
            for group in _BACKWARD_GROUPS
        ]
        answer = self._user.infer_storage_type_backward(*given)
        if len(answer) not in (4, 5):
            raise AssertionError("infer_storage_type_backward must return 4 or 5 lists")
        for index, group in enumerate(_BACKWARD_GROUPS.values()):
            assert len(answer[index]) == len(given[index]), (
                f"InferStorageTypeBackward Error: expecting == {len(given[index])} entries in "
                f"returned {group} stypes, got {len(answer[index])}."
            )
        joined = [name for group in answer for name in group]
        for name in joined:
            assert name != "undefined", "stype should not be undefined"
            assert name in codes_of, (
                f"Provided stype: {name} is not valid valid stypes are default, row_sparse, csr"
            )
        return [codes_of[name] for name in joined]

    def _storage_tables(self) -> tuple[dict[int, str], dict[str, int]]:
        return self._frontend._STORAGE_TYPE_ID_TO_STR, self._frontend._STORAGE_TYPE_STR_TO_ID

    def declare_backward_dependency(self) -> Any:
        inputs, outputs, _ = self._counts
        numbers = list(range(inputs + 2 * outputs))
        groups = numbers[:outputs], numbers[outputs:-outputs], numbers[-outputs:]
        return self._user.declare_backward_dependency(*groups)

    def create_operator(self, device: str, shapes: list[list[int]], codes: list[int]) -> _Instance:
        kind, _, number = device[:-1].partition("(")
        context = self._frontend.context.Context(kind, int(number))
        user = self._user.create_operator(context, shapes, codes)
        # As the frontend does, so an answer that is no `CustomOp`, such as None, fails here.
        user._ref_holder = None
        return _Instance(user, context, self._is_numpy)


class _Instance:
    def __init__(self, user: Any, context: Any, is_numpy: bool) -> None:
        self._user, self._context, self.is_numpy = user, context, is_numpy

    def report(self, callback: str, *error: Any) -> None:
        _report("CustomOp", callback, *error)

    def forward(self, arrays: Sequence[Any], requests: list[int], is_train: int) -> None:
        with self._context:
            self._user.forward(
                is_train=is_train,
                req=[_REQUESTS[request] for request in requests],
                in_data=arrays[_INPUT],
                out_data=arrays[_OUTPUT],
                aux=arrays[_STATE],
            )

    def backward(self, arrays: Sequence[Any], requests: list[int], _: int) -> None:
        with self._context:
            self._user.backward(
                req=[_REQUESTS[request] for request in requests],
                in_data=arrays[_INPUT],
                out_data=arrays[_OUTPUT],
                in_grad=arrays[_INPUT_GRADIENT],
                out_grad=arrays[_OUTPUT_GRADIENT],
                aux=arrays[_STATE],
            )
