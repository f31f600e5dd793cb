"""Writes a model, and its weights if they are kept beside it, whole or not at all."""

from __future__ import annotations

import os
from typing import Any

import mxnet as mx
import numpy as np
import onnx
from onnx import numpy_helper

from ...errors import last_line
from ...shims import saving
from .errors import ExportError
from .graph import OPSET, element_type
from .model import Exported

# Protocol Buffers cannot hold 2 GiB, and the nodes need some room too.
MOST_INLINE = 2**31 - 2**26
SMALLEST_EXTERNAL = 1024
# So that a runtime can map the weights into memory.
ALIGNMENT = 4096


def as_message(exported: Exported, opset: int | None) -> Any:
    model, constants = exported
    model.graph.initializer.extend(
        numpy_helper.from_array(array, name) for name, array in constants.items()
    )
    if opset in (None, OPSET):
        return model
    try:
        return onnx.version_converter.convert_version(model, opset)
    except RuntimeError as error:
        raise ExportError(
            f"onnx cannot convert the model from opset {OPSET} to {opset}: {last_line(error)}"
        ) from None


def save(
    exported: Exported,
    path: Any,
    large_model: bool = False,
    infers_shapes: bool = False,
    opset: int | None = None,
) -> None:
    path, weights = os.fsdecode(path), []
    is_large = (
        large_model or sum(array.nbytes for array in exported.constants.values()) > MOST_INLINE
    )
    if is_large:
        weights = _move_out(exported, os.path.basename(path) + ".data")
    model = as_message(exported, opset)
    if infers_shapes:
        model = onnx.shape_inference.infer_shapes(model)
    files = {path + ".data": weights} if weights else {}
    saving.write_together(mx.base, files | {path: [model.SerializeToString()]})


def _move_out(exported: Exported, location: str) -> list[Any]:
    """Replaces the large constants by references into a file, and returns the parts of that."""
    parts, size = [], 0
    for name, array in list(exported.constants.items()):
        if array.nbytes < SMALLEST_EXTERNAL:
            continue
        tensor = exported.model.graph.initializer.add(name=name, dims=array.shape)
        tensor.data_type, tensor.data_location = (
            element_type(array.dtype),
            onnx.TensorProto.EXTERNAL,
        )
        for key, value in [("location", location), ("offset", size), ("length", array.nbytes)]:
            tensor.external_data.add(key=key, value=str(value))
        parts += [
            np.ascontiguousarray(exported.constants.pop(name)).data,
            bytes(-array.nbytes % ALIGNMENT),
        ]
        size += array.nbytes + len(parts[-1])
    return parts
