"""Builds small models, and compares the imported one with ONNX Runtime."""

import mxnet as mx
import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper


def parse(text, opset=18, **weights):
    """A graph in ONNX's text form, without its name."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> net {text}')
    for name, value in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return model


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype("float32")


def run(model, inputs):
    """The outputs of the imported model, as NumPy arrays."""
    symbol, arguments, states = mx.onnx.import_model(model)
    names = [name for name, *_ in mx.onnx.get_model_metadata(model)["input_tensor_data"]]
    for name, value in zip(names, inputs, strict=True):
        if name in symbol.list_arguments():
            arguments[name] = mx.nd.array(np.atleast_1d(value), dtype=value.dtype)
    executor = symbol.bind(mx.cpu(), arguments, aux_states=states, grad_req="null")
    return [output.asnumpy() for output in executor.forward()]


def reference(model, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    session = onnxruntime.InferenceSession(source, options)
    names = [value.name for value in session.get_inputs()]
    return session.run(None, dict(zip(names, inputs, strict=True)))


def check(model, *inputs):
    for output, expected in zip(run(model, inputs), reference(model, inputs), strict=True):
        np.testing.assert_allclose(output, np.atleast_1d(expected), 1e-4, 1e-5, strict=True)
