"""The frontend's functions for export, on this exporter. They load NumPy and `onnx` late."""

from __future__ import annotations

import importlib.util
import logging
import sys
from typing import Any

# Where `MXNetGraph` is in MXNet 1.9, and where it was before.
GRAPH_MODULES = ("mxnet.onnx.mx2onnx._export_onnx", "mxnet.contrib.onnx.mx2onnx.export_onnx")


def _runs_on_remx() -> bool:
    """A comparison runs stock under the same shims."""
    return hasattr(sys.modules["mxnet.base"]._LIB, "RemxDescribeCall")


def replace_functions(module: Any) -> None:
    if _runs_on_remx():
        module.export_model = _old_export_model if _is_old(module) else export_model
        module.get_operator_support = get_operator_support


def replace_graph_builder(module: Any) -> None:
    if _runs_on_remx():
        module.MXNetGraph.create_onnx_graph_proto = (
            _old_graph if _is_old(module) else _create_onnx_graph_proto
        )


def _is_old(module: Any) -> bool:
    """Whether it is from before MXNet 1.9."""
    return bool(module.__name__.startswith("mxnet.contrib."))


def require_onnx() -> None:
    if importlib.util.find_spec("onnx") is None:
        raise ImportError("exporting needs the onnx package: run `pip install onnx`")


def export_model(
    sym: Any,
    params: Any,
    in_shapes: Any = None,
    in_types: Any = "float32",
    onnx_file_path: Any = "model.onnx",
    verbose: bool = False,
    dynamic: bool = False,
    dynamic_input_shapes: Any = None,
    run_shape_inference: bool = False,
    input_type: Any = None,
    input_shape: Any = None,
    large_model: bool = False,
    opset_version: int | None = None,
) -> Any:
    """Writes a model as an ONNX file, and returns `onnx_file_path`.

    Parameters
    ----------
    sym : Symbol, or the path of its JSON file
    params : dict of arrays, a list of `arg_params` and `aux_params`, or the path of their file
    in_shapes : list of tuple
        For each variable that has no value in `params`, in the order of `sym.list_inputs()`.
    in_types : a data type, or a list with one for each input
    onnx_file_path : str
    verbose : bool
        Logs each layer.
    dynamic : bool
        Lets the inputs have other lengths than those in `in_shapes`.
    dynamic_input_shapes : list of tuple
        With `dynamic`, the shapes with None or a name for each length that may change. By default
        all may.
    run_shape_inference : bool
        Stores the shapes of the inner values too.
    input_type, input_shape
        The former names of `in_types` and `in_shapes`.
    large_model : bool
        Puts the weights into a second file, with `.data` added to the name. From 2 GiB on they go
        there anyway.
    opset_version : int
        Has `onnx` convert the model from opset 17 to this one.
    """
    require_onnx()
    from .saving import save

    shapes = in_shapes if input_shape is None else input_shape
    types = in_types if input_type is None else input_type
    exported = _export(sym, params, shapes, types, verbose, dynamic, dynamic_input_shapes)
    save(exported, onnx_file_path, large_model, run_shape_inference, opset_version)
    logging.info("Exported ONNX file %s saved to disk", onnx_file_path)
    return onnx_file_path


def get_operator_support(opset_version: int | None = None) -> list[str]:
    """The operators that are known to export. Others do if they are made of these."""
    require_onnx()
    from .support import supported_operators

    return supported_operators()


def _create_onnx_graph_proto(
    self: Any,
    sym: Any,
    params: Any,
    in_shapes: Any,
    in_types: Any,
    verbose: bool = False,
    opset_version: int | None = None,
    dynamic: bool = True,
    dynamic_input_shapes: Any = None,
) -> Any:
    """The graph alone, for the opset that `make_model` will state. The types are ONNX's codes."""
    require_onnx()
    import onnx

    from .saving import as_message

    codes = in_types if isinstance(in_types, (list, tuple)) else [in_types] * len(in_shapes)
    types = [onnx.helper.tensor_dtype_to_np_dtype(code) for code in codes]
    exported = _export(sym, params, in_shapes, types, verbose, dynamic, dynamic_input_shapes)
    return as_message(exported, opset_version or onnx.defs.onnx_opset_version()).graph


def _old_export_model(
    sym: Any,
    params: Any,
    input_shape: Any,
    input_type: Any = "float32",
    onnx_file_path: Any = "model.onnx",
    verbose: bool = False,
    opset_version: int | None = None,
) -> Any:
    """Writes a model as an ONNX file, and returns `onnx_file_path`."""
    return export_model(
        sym, params, input_shape, input_type, onnx_file_path, verbose, opset_version=opset_version
    )


def _old_graph(
    self: Any,
    sym: Any,
    params: Any,
    in_shape: Any,
    in_type: Any,
    verbose: bool = False,
    opset_version: int | None = None,
) -> Any:
    return _create_onnx_graph_proto(
        self, sym, params, in_shape, in_type, verbose, opset_version, False
    )


def _export(
    sym: Any, params: Any, shapes: Any, types: Any, verbose: bool, dynamic: bool, declared: Any
) -> Any:
    from .loading import opened
    from .model import Input, export, input_names

    if shapes is None or not all(hasattr(shape, "__len__") for shape in shapes):
        raise ValueError(f"in_shapes is {shapes}, not a list of shapes such as [(1, 3, 224, 224)]")
    if declared is not None and not dynamic:
        raise ValueError("dynamic_input_shapes needs dynamic=True")
    if declared is None:
        declared = [[None] * len(shape) for shape in shapes] if dynamic else shapes
    if not isinstance(types, (list, tuple)):
        types = [types] * len(shapes)
    for name, given in (("in_types", types), ("dynamic_input_shapes", declared)):
        if len(given) != len(shapes):
            raise ValueError(f"{name} has {len(given)} items, and in_shapes {len(shapes)}")
    with opened(sym, params) as (symbol, arrays):
        names = input_names(symbol, arrays, len(shapes))
        return export(
            symbol, arrays, dict(zip(names, map(Input, shapes, types, declared))), verbose
        )
