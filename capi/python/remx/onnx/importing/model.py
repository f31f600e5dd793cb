"""Turns a model into a symbol and its parameters."""

from __future__ import annotations

from typing import Any, NamedTuple

import mxnet as mx
import onnx
from mxnet import symbol as sym

from .graph import Graph, initializers, naming, opset_of
from .sizes import Dim, Symbol
from .tensor import Tensor, dtype_of
from .variables import Variables


class Model(NamedTuple):
    symbol: Symbol
    inputs: list[Symbol]
    arg_params: dict[str, Any]
    aux_params: dict[str, Any]
    constants: set[str]


def _input(value: Any) -> Tensor:
    if not value.type.HasField("tensor_type"):
        raise NotImplementedError("it is not a tensor")
    declared, dims = value.type.tensor_type, list[Any]()
    for dim in declared.shape.dim:
        named = Dim(1, (dim.dim_param,))
        if dim.HasField("dim_value") and dim.dim_value == 0:
            raise NotImplementedError("it is empty, and MXNet's symbols cannot be")
        # Some exporters give every dynamic size one name, such as "?" or "None".
        is_named = dim.dim_param.isidentifier() and dim.dim_param != "None" and named not in dims
        dims.append(dim.dim_value if dim.dim_value > 0 else named if is_named else Dim.unknown())
    shape = tuple(dims) if declared.HasField("shape") else None
    tensor = Tensor(value.name, dtype_of(declared.elem_type), shape)
    # MXNet's programs pass indices and masks as float32.
    variable = _variable(tensor)
    tensor.symbol = variable if tensor.dtype == "float32" else sym.cast(variable, tensor.dtype)
    return tensor


def _variable(tensor: Tensor) -> Symbol:
    return sym.var(tensor.name, dtype=tensor.dtype)


def _with_sizes_checked(tensor: Tensor) -> Symbol:
    """Views that fail for an input of other sizes than the declared ones."""
    checked = _variable(tensor)
    for axis, dim in enumerate(tensor.shape or ()):
        if isinstance(dim, int):
            shape = [dim if other == axis else 0 for other in range(tensor.rank)]
            name = f"{tensor.name}_must_have_size_{dim}_on_axis_{axis}"
            checked = sym.reshape(checked, shape=tuple(shape), name=name)
    return checked


def convert(model: Any) -> Model:
    graph, opset = model.graph, opset_of(model.opset_import)
    if opset > onnx.defs.onnx_opset_version():
        raise NotImplementedError(f"the model has opset {opset}, which needs a newer onnx package")
    tensors, inputs = initializers(graph), []
    for value in graph.input:
        if value.name not in tensors:
            with naming(f"input {value.name!r}"):
                inputs.append(tensors.setdefault(value.name, _input(value)))
    variables = Variables(tensor.name for tensor in inputs)
    names = [value.name for value in graph.output]
    outputs: list[Symbol] = []
    for tensor in Graph(variables, model.functions).run(graph.node, opset, tensors, names):
        with naming(f"output {tensor.name!r}"):
            output = variables.symbol(tensor)
        is_own = output.get_children() is not None and all(output is not o for o in outputs)
        outputs.append(output if is_own else sym.identity(output))
    symbol = outputs[0] if len(outputs) == 1 else sym.Group(outputs)
    if variables.relies_on_sizes:
        used = set(symbol.list_arguments())
        symbol = symbol(**{t.name: _with_sizes_checked(t) for t in inputs if t.name in used})

    def values(names: list[str]) -> dict[str, Any]:
        arrays = {name: variables.values[name] for name in names if name in variables.values}
        return {name: mx.nd.array(array, dtype=array.dtype) for name, array in arrays.items()}

    arguments, states = values(symbol.list_arguments()), values(symbol.list_auxiliary_states())
    return Model(symbol, list(map(_variable, inputs)), arguments, states, variables.constants)
