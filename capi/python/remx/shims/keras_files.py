"""Keras-MXNet decodes the attributes of its HDF5 files, which h5py 3 has already decoded."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import sys
from typing import Any


def read_attributes_as_bytes(_: Any) -> None:
    if importlib.util.find_spec("h5py") is None:
        return
    attributes = importlib.import_module("h5py").AttributeManager
    read, np = attributes.__getitem__, sys.modules["numpy"]

    @functools.wraps(read)
    def read_for_caller(manager: Any, name: str) -> Any:
        value = read(manager, name)
        if not str(sys._getframe(1).f_globals.get("__name__")).startswith("keras."):
            return value
        if isinstance(value, str):
            return value.encode()
        is_text = isinstance(value, np.ndarray) and value.dtype == object
        return np.char.encode(value.astype(str), "utf-8") if is_text else value

    attributes.__getitem__ = read_for_caller
