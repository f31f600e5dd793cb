"""Lets `load_parameters` take the names that MXNet 2.0 gives to a block's parameters."""

from __future__ import annotations

import functools
import inspect
import itertools
import math
import os
import struct
import sys
from collections.abc import Iterator
from typing import Any

# How a file of MXNet 1.x starts, and its first array if that was saved with NumPy's shapes.
_OWN_MAGIC = struct.pack("<2Q", 0x112, 0)
_NUMPY_SHAPE_MAGIC = struct.pack("<I", 0xF993FACA)


def _load_if_foreign(mx: Any, filename: Any) -> Any:
    if not (
        isinstance(filename, str) and os.path.isfile(filename) and os.access(filename, os.R_OK)
    ):
        return None
    with open(filename, "rb") as file:
        start = file.read(28)
    if not start.startswith(_OWN_MAGIC):
        return mx.nd.load(filename)
    if not start.endswith(_NUMPY_SHAPE_MAGIC):
        return None
    # MXNet 2.0 has them by default.
    with mx.util.np_shape(True):
        return None if mx.util.is_np_array() else mx.nd.load(filename)


def _recurrent_layers(mx: Any, block: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(block, mx.gluon.rnn.rnn_layer._RNNLayer):
        yield prefix, block
    for name, child in block._children.items():
        yield from _recurrent_layers(mx, child, f"{prefix}{name}.")


def _unpacked(layer: Any, packed: Any, what: str) -> dict[str, Any]:
    """MXNet 2.0 keeps a recurrent layer's weights as the one vector that the operator reads."""
    order = itertools.product(
        ("weight", "bias"), range(layer._num_layers), "lr", ("i2h", "h2h", "h2r")
    )
    names = [f"{side}{depth}_{gates}_{kind}" for kind, depth, side, gates in order]
    shapes = {name: layer._reg_params[name].shape for name in names if name in layer._reg_params}
    # A layer that has not run does not know the width of its input.
    open_rows = sum(shape[0] for shape in shapes.values() if shape[-1] <= 0)
    rest = packed.size - sum(math.prod(shape) for shape in shapes.values() if shape[-1] > 0)
    if (rest <= 0 or rest % open_rows) if open_rows else rest:
        raise ValueError(f"{what} has {packed.size} elements, which do not fit {layer}")
    parts, start = {}, 0
    for name, shape in shapes.items():
        shape = shape if shape[-1] > 0 else (shape[0], rest // open_rows)
        parts[name] = packed[start : start + math.prod(shape)].reshape(shape)
        start += math.prod(shape)
    return parts


def _with_own_names(mx: Any, block: Any, saved: dict[str, Any], filename: str) -> dict[str, Any]:
    # `export` puts these before the same names.
    arrays = {k[4:] if k.startswith(("arg:", "aux:")) else k: v for k, v in saved.items()}
    for prefix, layer in _recurrent_layers(mx, block):
        if (packed := f"{prefix}rnn_param") in arrays:
            parts = _unpacked(layer, arrays.pop(packed), f"'{packed}' in file '{filename}'")
            arrays.update((prefix + name, part) for name, part in parts.items())
        own = {id(p): name for name, p in layer._collect_params_with_prefix(prefix[:-1]).items()}
        for name, parameter in layer._reg_params.items():
            if prefix + name in arrays:
                arrays[own[id(parameter)]] = arrays.pop(prefix + name)
    return arrays


def accept_names_of_mxnet_2(module: Any) -> None:
    load_parameters = module.Block.load_parameters
    signature = inspect.signature(load_parameters)

    @functools.wraps(load_parameters)
    def load_any_parameters(self: Any, filename: Any, *args: Any, **kwargs: Any) -> Any:
        mx = sys.modules["mxnet"]
        saved = _load_if_foreign(mx, filename)
        if saved and isinstance(saved, list):
            raise ValueError(f"the arrays in file '{filename}' have no names")
        arrays = _with_own_names(mx, self, saved, filename) if saved else {}
        parameters = self._collect_params_with_prefix() if arrays else {}
        by_full_name = dict(self.collect_params().items()) if arrays else {}
        if len(arrays.keys() & by_full_name.keys()) > len(arrays.keys() & parameters.keys()):
            parameters = by_full_name
        if not arrays.keys() & parameters.keys():
            return load_parameters(self, filename, *args, **kwargs)
        call = signature.bind(self, filename, *args, **kwargs)
        call.apply_defaults()
        _check_names(arrays, parameters, call.arguments)
        options = {name: call.arguments[name] for name in ("ctx", "cast_dtype", "dtype_source")}
        for name, array in arrays.items():
            if name in parameters:
                array = array.as_np_ndarray() if mx.util.is_np_array() else array
                parameters[name]._load_init(array, **options)
        return None

    module.Block.load_parameters = load_any_parameters


def _check_names(arrays: dict[str, Any], parameters: dict[str, Any], call: dict[str, Any]) -> None:
    """With the frontend's classes of exception. A shared parameter needs only one of its names."""
    given = {id(parameters[name]) for name in arrays if name in parameters}
    missing = [name for name, parameter in parameters.items() if id(parameter) not in given]
    if missing and not call["allow_missing"]:
        raise AssertionError(
            f"Parameter '{missing[0]}' is missing in file '{call['filename']}', and "
            f"{len(missing) - 1} more are. Pass allow_missing=True to load the others."
        )
    extra = [name for name in arrays if name not in parameters]
    if extra and not call["ignore_extra"]:
        raise ValueError(
            f"Parameter '{extra[0]}' loaded from file '{call['filename']}' is not present in the "
            f"block, nor are {len(extra) - 1} more. Pass ignore_extra=True to load the others."
        )
