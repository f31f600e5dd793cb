"""A model as `export_model` takes it: as files or as objects, with or without NumPy's shapes."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import mxnet as mx

from .host import symbol_json


def needs_numpy_shapes(symbol_json: bytes) -> bool:
    """Whether it has scalars and empty arrays. `mx.sym.cumsum` is `_np_cumsum` too."""
    return bool(re.search(rb'"op"\s*:\s*"_np(?!_cumsum)|"is_np_shape"\s*:', symbol_json))


@contextlib.contextmanager
def _numpy_shapes(are_on: bool) -> Iterator[None]:
    """`mx.np_shape` refuses to turn them off after `npx.set_np`."""
    if are_on == mx.is_np_shape():
        yield
        return
    former, choose = ctypes.c_int(), mx.base._LIB.MXSetIsNumpyShape
    mx.base.check_call(choose(int(are_on), ctypes.byref(former)))
    try:
        yield
    finally:
        mx.base.check_call(choose(former.value, ctypes.byref(former)))


@contextlib.contextmanager
def opened(sym: Any, params: Any) -> Iterator[tuple[Any, dict[str, Any]]]:
    """The symbol and the arrays by name. Meanwhile the thread is in the symbol's mode."""
    sym, params = (os.fspath(it) if isinstance(it, os.PathLike) else it for it in (sym, params))
    for path in (sym, params):
        if isinstance(path, str) and not os.path.isfile(path):
            raise ValueError(f"{path} is not a file")
    if not isinstance(sym, (str, mx.sym.Symbol)):
        raise ValueError(f"sym is a {type(sym).__name__}, not a Symbol or the path of one")
    text = Path(sym).read_bytes() if isinstance(sym, str) else symbol_json(sym)
    with _numpy_shapes(needs_numpy_shapes(text)):
        yield mx.sym.load(sym) if isinstance(sym, str) else sym, _arrays(params)


def _arrays(params: Any) -> dict[str, Any]:
    if isinstance(params, str):
        try:
            params = mx.nd.load(params)
        except mx.MXNetError as error:
            if "is_np_shape" not in str(error):
                raise
            with _numpy_shapes(not mx.is_np_shape()):
                params = mx.nd.load(params)
    parts = params if isinstance(params, Sequence) else [params]
    if not all(isinstance(part, Mapping) for part in parts):
        raise ValueError(
            "params must be a dict of arrays, a list of two, or the path of their file"
        )
    return {
        re.sub("^(arg|aux):", "", name): array for part in parts for name, array in part.items()
    }
