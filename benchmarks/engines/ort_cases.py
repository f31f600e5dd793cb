"""The workloads on ONNX Runtime."""

from __future__ import annotations

import onnxruntime

import cache
import fixtures
import generation
from measure import THREADS, Array, Case, import_case
from workloads import Workload

VERSION: str = onnxruntime.__version__


def build(workload: Workload) -> Case:
    """Sets `workload` up."""
    if workload.name == "import":
        return import_case("import onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    model = onnxruntime.InferenceSession(
        cache.onnx_path(workload.name), options, providers=["CPUExecutionProvider"]
    )
    names = [argument.name for argument in model.get_inputs()]
    if workload.generates:
        return generation.case(
            workload, lambda *inputs: model.run(None, dict(zip(names, inputs, strict=True)))
        )
    feeds = [dict(zip(names, fixtures.inputs(workload, turn), strict=True)) for turn in (0, 1)]

    def step(turn: int) -> Array:
        return model.run(None, feeds[turn])[0]

    return Case(step, lambda: {f"output {turn}": step(turn) for turn in (0, 1)})
