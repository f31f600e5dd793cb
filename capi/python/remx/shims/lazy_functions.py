"""Makes each operator's function when it is first used. The frontend compiles 3,000 at import."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

from .. import fast_path

# Compiles a function, from its operator's handle and name, and its own name.
Maker = Callable[[Any, str, str], Any]


class LazyFunction:
    def __init__(self, make: Maker, handle: Any, operator: str, name: str) -> None:
        self._origin = make, handle, operator, name
        self.__name__ = self.__qualname__ = name

    @functools.cached_property
    def _plain(self) -> Any:
        make, *arguments = self._origin
        return make(*arguments)

    @functools.cached_property
    def __doc__(self) -> Any:  # type: ignore[override]
        doc, operator = self._plain.__doc__, self._origin[2]
        is_numpy = self._plain.__globals__["_is_np_op"](operator)
        return doc.replace("NDArray", "ndarray") if is_numpy else doc

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So `inspect`, `help` and `mock` take it for the function that it stands for."""
        return FunctionType

    def __getattr__(self, name: str) -> Any:
        if name not in vars(FunctionType):
            raise AttributeError(f"'function' object has no attribute {name!r}")
        return getattr(self._plain, name)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self._plain(*arguments, **keywords)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> str:
        return self.__qualname__

    def __repr__(self) -> str:
        return f"<function {self.__qualname__} at {id(self):#x}>"


def lazy_function(make: Maker, handle: Any, operator: str, name: str) -> LazyFunction:
    is_eager = make.__name__ == "_make_ndarray_function"
    kind = _class_on(fast_path.extension) if is_eager and fast_path.extension else LazyFunction
    return kind(make, handle, operator, name)


@functools.cache
def _class_on(extension: Any) -> type[LazyFunction]:
    from ..fast_path.calls import describe

    members = {"_describe": describe, "__doc__": vars(LazyFunction)["__doc__"]}
    return type("NativeFunction", (extension.Operator, LazyFunction), members)


def make_on_demand(base: Any) -> None:
    add_classic, add_numpy = base._init_op_module, base._init_np_op_module

    @functools.wraps(add_classic)
    def add_lazy_classic(root_namespace: str, module_name: str, make_op_func: Maker) -> None:
        add_classic(root_namespace, module_name, functools.partial(lazy_function, make_op_func))

    @functools.wraps(add_numpy)
    def add_lazy_numpy(
        root_module_name: str, np_module_name: str, mx_module_name: str | None, make_op_func: Maker
    ) -> None:
        """The frontend edits each docstring, or else replaces it by one of its own."""
        made = []

        def without_doc(*origin: Any) -> LazyFunction:
            made.append(lazy_function(make_op_func, *origin))
            made[-1].__doc__ = ""
            return made[-1]

        add_numpy(root_module_name, np_module_name, mx_module_name, without_doc)
        for function in made:
            if function.__doc__ == "":
                del function.__doc__

    base._init_op_module, base._init_np_op_module = add_lazy_classic, add_lazy_numpy
