"""Reads ONNX models, with the signatures and results of `mxnet.contrib.onnx`.

The frontend calls `install` while it loads, so onnx and the converters are imported only at need.
"""

from __future__ import annotations

import functools
import os
from typing import Any

__all__ = ["get_model_metadata", "import_model", "import_to_gluon", "install"]


def install(module: Any) -> None:
    for function in (get_model_metadata, import_model, import_to_gluon):
        former = getattr(module, function.__name__, None)
        setattr(module, function.__name__, _or_former(function, former) if former else function)


def _is_onnx_too_old() -> bool:
    try:
        import onnx
    except ImportError:
        return False
    return tuple(map(int, onnx.__version__.split(".")[:2])) < (1, 16)


def _or_former(function: Any, former: Any) -> Any:
    """Whoever has kept an old onnx keeps the frontend's importer, which was written for it."""

    @functools.wraps(function)
    def import_with_either(*args: Any, **kwargs: Any) -> Any:
        return (former if _is_onnx_too_old() else function)(*args, **kwargs)

    return import_with_either


def _read(model_file: Any, with_weights: bool = True) -> Any:
    try:
        import onnx
        from google.protobuf.message import DecodeError
    except ImportError as error:
        raise ImportError("importing an ONNX model needs onnx: pip install onnx") from error

    if isinstance(model_file, onnx.ModelProto):
        return model_file
    is_path = isinstance(model_file, (str, os.PathLike))
    name = os.fspath(model_file) if is_path else "the stream"
    try:
        # onnx refuses external data that lies outside the model's folder.
        model = onnx.load_model(name if is_path else model_file, load_external_data=with_weights)
    except (DecodeError, ValueError, onnx.checker.ValidationError) as error:
        raise ValueError(f"cannot load {name} as an ONNX model: {error}") from None
    if not model.graph.output:
        raise ValueError(f"cannot load {name} as an ONNX model: it has no graph with outputs")
    return model


def get_model_metadata(model_file: Any) -> dict[str, list[tuple[Any, ...]]]:
    """Each input's name, shape and ONNX type, and each output's name and shape. 0 is any size."""

    def describe(value: Any) -> tuple[str, tuple[int, ...]]:
        return value.name, tuple(max(dim.dim_value, 0) for dim in value.type.tensor_type.shape.dim)

    graph = _read(model_file, with_weights=False).graph
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in weights]
    return {
        "input_tensor_data": [(*describe(v), v.type.tensor_type.elem_type) for v in inputs],
        "output_tensor_data": [describe(value) for value in graph.output],
    }


def _convert(model_file: Any) -> Any:
    model = _read(model_file)
    if _is_onnx_too_old():
        raise ImportError("this needs onnx 1.16 or later; mxnet.contrib.onnx takes an older one")
    from .model import convert

    return convert(model)


def import_model(model_file: Any) -> tuple[Any, dict[str, Any], dict[str, Any]]:
    """The symbol, its arguments' values and its auxiliary states' values."""
    model = _convert(model_file)
    return model.symbol, model.arg_params, model.aux_params


def import_to_gluon(model_file: Any, ctx: Any = None) -> Any:
    """A `SymbolBlock` with its parameters on `ctx`. It takes the model's inputs in their order."""
    import mxnet as mx

    model = _convert(model_file)

    def in_mode(value: Any) -> Any:
        return value.as_np_ndarray() if mx.util.is_np_array() else value

    net = mx.gluon.SymbolBlock(list(map(in_mode, model.symbol)), list(map(in_mode, model.inputs)))
    values = {**model.arg_params, **model.aux_params}
    for name, parameter in net.collect_params().items():
        parameter.shape, parameter.dtype = values[name].shape, values[name].dtype
        if name in model.constants:
            parameter.grad_req = "null"
        parameter._load_init(in_mode(values[name]), ctx)
    return net
