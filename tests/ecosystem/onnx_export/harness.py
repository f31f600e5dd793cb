"""Exports a symbol, runs the file, and compares the outputs with remx's."""

import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import mxnet as mx
import numpy as np
import onnx
import onnxruntime
import pytest

# The lengths that capitals stand for: when exporting, and then when a dynamic model runs. They
# start out equal or 1, which hides a length that has been mixed up or left out.
EXAMPLE = {"N": 1, "T": 6, "H": 6, "W": 6, "K": 40}
OTHERS = [{"N": 3, "T": 4, "H": 9, "W": 8, "K": 25}, {"N": 2, "T": 9, "H": 7, "W": 13, "K": 61}]


@dataclass(frozen=True)
class Array:
    """`shape` is text such as `N,3,2*H`. `draw` takes a generator, the shape and the lengths."""

    shape: str
    draw: object = lambda rng, shape, lengths: rng.normal(size=shape)
    dtype: str = "float32"
    is_weight: bool = False

    def dims(self, lengths):
        return tuple(eval(f"[{self.shape}]", {}, lengths))

    def make(self, rng, lengths):
        return np.asarray(self.draw(rng, self.dims(lengths), lengths)).astype(self.dtype)


def between(low, high, shape, **options):
    return Array(shape, lambda rng, dims, _: rng.uniform(low, high, dims), **options)


def whole(low, high, shape, **options):
    """Both ends are included, and `high` may be text such as `T-1`."""

    def draw(rng, dims, lengths):
        return rng.integers(low, eval(str(high), {}, lengths), dims, endpoint=True)

    return Array(shape, draw, **options)


def weight(shape, **options):
    return between(-0.7, 0.7, shape, is_weight=True, **options)


def in_onnx_runtime(file):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    session = onnxruntime.InferenceSession(str(file), options)
    return lambda inputs: session.run(None, inputs)


def in_openvino(file):
    # OpenVINO's own converter, which is not needed here, reports each import to its makers.
    sys.modules["openvino.tools.ovc"] = None
    openvino = pytest.importorskip("openvino")

    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    model = openvino.Core().compile_model(str(file), "CPU", settings)

    def run(inputs):
        names = {name for port in model.inputs for name in port.names}
        results = model({name: array for name, array in inputs.items() if name in names})
        return [results[index] for index in range(len(model.outputs))]

    return run


def in_remx(symbol, arrays):
    operands = [
        mx.nd.array(arrays[name], dtype=arrays[name].dtype) for name in symbol.list_inputs()
    ]
    outputs = mx.nd.CachedOp(symbol)(*operands)
    return [output.asnumpy() for output in (outputs if isinstance(outputs, list) else [outputs])]


def assert_agree(got, expected, tolerance=1e-4):
    """Within `tolerance` of each output's largest value, and integers exactly."""
    assert [(it.shape, it.dtype) for it in got] == [(it.shape, it.dtype) for it in expected]
    for own, wanted in zip(got, expected, strict=True):
        if wanted.dtype.kind != "f":
            np.testing.assert_array_equal(own, wanted)
            continue
        largest = float(np.abs(wanted[np.isfinite(wanted)]).max(initial=0))
        allowed = max(tolerance, 4e-3 if wanted.dtype == "float16" else 0) * largest
        np.testing.assert_allclose(own.astype("f8"), wanted, rtol=0, atol=allowed)


def make_symbol(build, names, is_numpy):
    variables = [mx.sym.var(name) for name in names]
    made = build(*(it.as_np_ndarray() if is_numpy else it for it in variables))
    parts = made if isinstance(made, (list, tuple)) else [made]
    return mx.sym.Group([it.as_nd_ndarray() for it in parts])


def check(build, arrays, dynamic, runtime=in_onnx_runtime, is_numpy=False, seed=0):
    """`build` makes a symbol, or a list of them, from one variable for each array.

    `dynamic` says which axes are: `none`, those with `capitals`, or `all`.
    """
    is_dynamic = dynamic != "none"
    arrays = {f"x{i}": Array(it) if isinstance(it, str) else it for i, it in enumerate(arrays)}
    rng = np.random.default_rng(seed)
    with mx.np_shape(is_numpy), tempfile.TemporaryDirectory() as folder:
        symbol = make_symbol(build, arrays, is_numpy)
        weights = {name: it.make(rng, EXAMPLE) for name, it in arrays.items() if it.is_weight}
        inputs = {name: arrays[name] for name in symbol.list_inputs() if name not in weights}
        shapes = [it.dims(EXAMPLE) for it in inputs.values()]
        declared = [
            [
                own if own == other else None
                for own, other in zip(shape, it.dims(OTHERS[0]), strict=True)
            ]
            for shape, it in zip(shapes, inputs.values(), strict=True)
        ]
        file = mx.onnx.export_model(
            symbol,
            weights,
            shapes,
            [it.dtype for it in inputs.values()],
            str(Path(folder, "model.onnx")),
            dynamic=is_dynamic,
            dynamic_input_shapes=declared if dynamic == "capitals" else None,
        )
        onnx.checker.check_model(file, full_check=True)
        run = runtime(file)
        for lengths in [EXAMPLE, *(OTHERS if is_dynamic else [EXAMPLE])]:
            values = {name: it.make(rng, lengths) for name, it in inputs.items()}
            assert_agree(run(values), in_remx(symbol, values | weights), 2e-5)
