"""Gives old code what `numpy.ndarray` could do: convert one element to a number, and some methods.

The class itself is changed, since a subclass would not reach the results of NumPy's functions.
"""

from __future__ import annotations

import functools
import gc
from collections.abc import Callable
from typing import Any

from .callers import is_old_code

_IMMUTABLE_TYPE = 1 << 8
# The words between an object's header and `tp_flags` in `PyTypeObject`.
_WORDS_BEFORE_FLAGS = 19


def _add_attribute(owner: type, name: str, value: object) -> None:
    import ctypes

    (namespace,) = gc.get_referents(vars(owner))
    namespace[name] = value
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(owner))


def _set_special_method(owner: type, name: str, method: object) -> None:
    """Only `setattr` updates the slot through which C code converts, as for `"%f" % array`."""
    import ctypes

    offset = object.__basicsize__ + _WORDS_BEFORE_FLAGS * ctypes.sizeof(ctypes.c_void_p)
    flags = ctypes.c_ulong.from_address(id(owner) + offset)
    if flags.value != owner.__flags__:
        return  # an interpreter with another layout
    immutable = flags.value & _IMMUTABLE_TYPE
    flags.value &= ~_IMMUTABLE_TYPE
    try:
        setattr(owner, name, method)
    finally:
        flags.value |= immutable


def convert_one_element(np: Any) -> None:

    def lenient(convert: Callable[[Any], Any]) -> Callable[[Any], Any]:
        @functools.wraps(convert)
        def to_number(array: Any) -> Any:
            if array.ndim and array.size == 1 and is_old_code():
                array = np.asarray(array).reshape(())
            return convert(array)

        return to_number

    for name in ("__complex__", "__float__", "__int__"):
        _set_special_method(np.ndarray, name, lenient(getattr(np.ndarray, name)))


def take_empty_as_false(np: Any) -> None:
    is_true = np.ndarray.__bool__

    @functools.wraps(is_true)
    def to_truth(array: Any) -> Any:
        return False if array.size == 0 and is_old_code() else is_true(array)

    _set_special_method(np.ndarray, "__bool__", to_truth)


class _DroppedMethod:
    def __init__(self, name: str, method: Callable[..., Any], today: Any) -> None:
        self._name, self._method, self._today = name, method, today

    def __get__(self, instance: Any, owner: type) -> Any:
        method = self._method if is_old_code(self._name) else self._today
        if method is None:
            raise AttributeError(f"'numpy.{owner.__name__}' object has no attribute {self._name!r}")
        return method.__get__(instance, owner)


def restore_methods(np: Any) -> None:
    def itemset(array: Any, *arguments: Any) -> None:
        *index, value = arguments
        if len(index) == 1 and isinstance(index[0], tuple):
            array[index[0]] = value
        elif len(index) > 1:
            array[tuple(index)] = value
        elif index or array.size == 1:
            array.flat[index[0] if index else 0] = value
        else:
            raise ValueError("can only convert an array of size 1 to a Python scalar")

    def newbyteorder(array: Any, order: str = "S") -> Any:
        return array.view(array.dtype.newbyteorder(order))

    methods: dict[str, Callable[..., Any]] = {
        "itemset": itemset,
        "newbyteorder": newbyteorder,
        "ptp": lambda array, *args, **kwargs: np.ptp(np.asarray(array), *args, **kwargs),
        "tostring": lambda array, *args, **kwargs: array.tobytes(*args, **kwargs),
    }
    for owner, sample in ((np.ndarray, np.zeros(1)), (np.generic, np.float32(0))):
        for name, method in methods.items():
            # `tostring` has warned for as long as NumPy had it.
            if name == "tostring" or not hasattr(sample, name):
                _add_attribute(owner, name, _DroppedMethod(name, method, vars(owner).get(name)))


def read_bytes_in_fromstring(np: Any) -> None:
    fromstring = np.fromstring

    @functools.wraps(fromstring)
    def from_bytes_or_text(
        string: Any, dtype: Any = float, count: int = -1, *a: Any, **k: Any
    ) -> Any:
        if any(a[:1]) or k.get("sep") or not is_old_code():
            return fromstring(string, dtype, count, *a, **k)
        return np.frombuffer(
            string.encode() if isinstance(string, str) else string, dtype, count
        ).copy()

    np.fromstring = from_bytes_or_text
