"""Runs an exported file in ONNX Runtime, and measures how far it is from remx."""

from __future__ import annotations

import importlib.util
from pathlib import Path
from typing import Any

import mxnet as mx
import numpy as np

from ...compare.report import Entry, measure
from ...errors import last_line

Arrays = dict[str, Any]


def check(
    path: Path,
    symbol: Any,
    params: Arrays,
    inputs: Arrays,
    dynamic: dict[str, set[int]],
    tolerance: float,
) -> Entry:
    """`inputs` has the labels too, and `dynamic` only the file's inputs."""
    report: Entry = {"agree": None, "runtime": None, "outputs": [], "notes": []}
    if importlib.util.find_spec("onnxruntime") is None:
        return report | {"notes": ["The file was not run: `pip install onnxruntime` for that."]}
    import onnxruntime

    report["runtime"] = f"ONNX Runtime {onnxruntime.__version__}"
    trials = {"": (inputs, _predict(symbol, params | inputs))}
    if any(dynamic.values()):
        longer = {name: _doubled(inputs[name], axes) for name, axes in dynamic.items()}
        try:
            trials[", dynamic axes doubled"] = (longer, _predict(symbol, params | longer))
        except (mx.MXNetError, ValueError):
            report["notes"].append(
                "The model refuses doubled dynamic axes, so only these lengths were run."
            )
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(
            str(path), options, providers=["CPUExecutionProvider"]
        )
        for remark, (arrays, expected) in trials.items():
            results = session.run(None, {name: arrays[name] for name in dynamic})
            report["outputs"] += [
                measure(output.name + remark, got, wanted, tolerance, ("ONNX Runtime", "remx"))
                for output, got, wanted in zip(session.get_outputs(), results, expected)
            ]
    # Its errors have no common class.
    except Exception as error:
        report["notes"].append(f"{report['runtime']} cannot run the file: {last_line(error)}")
        return report | {"agree": False, "outputs": []}
    if not all(np.isfinite(array).all() for array in trials[""][1]):
        report["notes"].append("The outputs have NaN or infinity. Give real data with --input.")
    return report | {"agree": all(entry["agree"] for entry in report["outputs"])}


def _doubled(array: Any, axes: set[int]) -> Any:
    return np.tile(array, [2 if axis in axes else 1 for axis in range(array.ndim)])


def _predict(symbol: Any, arrays: Arrays) -> list[Any]:
    """A label that is left out is zeros."""
    names = symbol.list_inputs()
    given = {
        name: mx.nd.array(arrays[name], dtype=arrays[name].dtype)
        for name in names
        if name in arrays
    }
    if missing := set(names) - set(given):
        shapes = symbol.infer_shape_partial(**{name: it.shape for name, it in given.items()})[0]
        types = symbol.infer_type_partial(**{name: it.dtype for name, it in given.items()})[0]
        for name, shape, dtype in zip(symbol.list_arguments(), shapes, types):
            if name in missing:
                given[name] = mx.nd.zeros(shape, dtype=dtype)
    outputs = mx.nd.CachedOp(symbol)(*(given[name] for name in names))
    return [it.asnumpy() for it in (outputs if isinstance(outputs, list) else [outputs])]
