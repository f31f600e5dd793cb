"""Each call in `cases.py` gives in ONNX Runtime and in OpenVINO what it gives in remx."""

import json
import re

import mxnet as mx
import numpy as np
import onnxruntime
import pytest

from ecosystem.onnx_export.cases import CASES, Case
from ecosystem.onnx_export.harness import check, in_onnx_runtime, in_openvino, make_symbol
from remx.onnx.export.converters import CONVERTERS
from remx.onnx.export.errors import ExportError

EACH_CASE = pytest.mark.parametrize("case", CASES, ids=[case.text for case in CASES])
# OpenVINO has no float64, sorts equal numbers in any order, and loses NaN in fused operators.
FOR_OPENVINO = [
    case
    for case in CASES
    if case.follows_lengths and not re.search("# (float64|ties|NaN|infinity)", case.text)
]


@pytest.mark.parametrize(
    "dynamic", ["none", pytest.param("capitals", marks=pytest.mark.quick), "all"]
)
@EACH_CASE
def test_in_onnx_runtime(case, dynamic):
    if case.follows_lengths or dynamic == "none":
        check(case.build, case.arrays, dynamic, is_numpy=case.is_numpy)
    else:
        with pytest.raises(ExportError, match="fixed shapes"):
            check(case.build, case.arrays, dynamic, is_numpy=case.is_numpy)


@pytest.mark.parametrize("dynamic", ["none", "capitals"])
@pytest.mark.parametrize("case", FOR_OPENVINO, ids=[case.text for case in FOR_OPENVINO])
def test_in_openvino(case, dynamic):
    check(case.build, case.arrays, dynamic, in_openvino, case.is_numpy)


@pytest.mark.quick
def test_each_converter_has_a_case_and_each_operator_is_listed():
    used = set()
    for case in CASES:
        with mx.np_shape(case.is_numpy):
            symbol = make_symbol(
                case.build, [f"x{i}" for i in range(len(case.arrays))], case.is_numpy
            )
            used.update(node["op"] for node in json.loads(symbol.tojson())["nodes"])
    assert used - {"null"} <= set(mx.onnx.get_operator_support())
    public = set(mx.operator.get_all_registered_operators())
    tested = {CONVERTERS[name].function for name in used & set(CONVERTERS)}
    untested = {
        name for name in public & set(CONVERTERS) if CONVERTERS[name].function not in tested
    }
    assert all(re.search("random|sample|uniform|normal", name) for name in untested), untested


@pytest.mark.quick
@pytest.mark.parametrize(
    ("text", "mean", "deviation"),
    [
        ("random.uniform(2, 5, (4, 5000))", 3.5, 0.866),
        ("random.uniform_like(a, 2, 5) - random.uniform_like(a, 2, 5)", 0, 1.225),
        ("random.normal(2, 3, (4, 5000), 'float64')", 2, 3),
        ("random.normal_like(a, 2, 3)", 2, 3),
        ("np.random.normal(a, 3)", 0.5, 3),
        ("np.random.uniform(2, 5, (4, 5000))", 3.5, 0.866),
        ("np.random.uniform(a, 3.5)", 2, 0.866),
        ("Dropout(a, 0.2, 'always')", 0.5, 0.25),
        (
            "sample_multinomial(arange(1, 4, 2).reshape((1, 2)).tile((4, 1)) / 4, 5000)",
            0.75,
            0.433,
        ),
    ],
)
def test_random_operators_keep_their_distributions(text, mean, deviation, tmp_path):
    case, data = Case(text, ()), np.full((4, 5000), 0.5, "float32")
    with mx.np_shape(case.is_numpy):
        symbol = make_symbol(case.build, ["data"], case.is_numpy)
        inputs = dict.fromkeys(symbol.list_inputs(), data)
        file = mx.onnx.export_model(
            symbol, {}, [data.shape] * len(inputs), "f4", tmp_path / "m.onnx"
        )
    onnxruntime.set_seed(12345)
    [drawn] = in_onnx_runtime(file)(inputs)
    assert drawn.shape == data.shape
    np.testing.assert_allclose(
        [drawn.mean(), drawn.std()], [mean, deviation], atol=0.05 * deviation
    )
