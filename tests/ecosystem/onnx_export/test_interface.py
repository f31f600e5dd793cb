"""`export_model` and its neighbours: arguments, names, files, errors and users' converters."""

import inspect
import resource

import mxnet as mx
import numpy as np
import onnx
import pytest
from mxnet.onnx.mx2onnx._export_onnx import MXNetGraph
from mxnet.onnx.mx2onnx._op_translations import _op_translations_opset12 as helpers
from onnx.helper import make_node

from ecosystem.onnx_export.harness import assert_agree, in_onnx_runtime
from remx.onnx.export import saving
from remx.onnx.export.converters import CONVERTERS
from remx.onnx.export.errors import ExportError
from remx.plugin.schema import describe

pytestmark = pytest.mark.quick
X = np.linspace(-1, 1, 40, dtype="float32").reshape(2, 20)
WEIGHT = np.linspace(-2, 3, 600, dtype="float32").reshape(30, 20)
PARAMS = {"fc_weight": mx.nd.array(WEIGHT)}


def dense():
    return mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=30, no_bias=True, name="fc")


def run(file, **inputs):
    return in_onnx_runtime(file)(inputs or {"data": X})


def signature(file):
    graph = onnx.load(file).graph
    return [
        {
            it.name: [dim.dim_value or dim.dim_param for dim in it.type.tensor_type.shape.dim]
            for it in side
        }
        for side in (graph.input, graph.output)
    ]


@pytest.fixture
def file(tmp_path):
    return str(tmp_path / "model.onnx")


def test_models_come_as_objects_or_files(tmp_path, file):
    mx.model.save_checkpoint(str(tmp_path / "net"), 7, dense(), PARAMS, {})
    saved = tmp_path / "net-symbol.json", tmp_path / "net-0007.params"
    prefixed = {"arg:fc_weight": PARAMS["fc_weight"], "aux:unused": mx.nd.ones(1)}
    for model in [
        (dense(), PARAMS),
        (dense(), [PARAMS, {}]),
        (dense(), prefixed),
        saved,
        map(str, saved),
    ]:
        assert mx.onnx.export_model(*model, [X.shape], np.float32, file) == file
        assert_agree(run(file), [X @ WEIGHT.T])
        assert signature(file) == [{"data": [2, 20]}, {"fc": [2, 30]}]


def test_former_names(file):
    params = {"fc_weight": mx.nd.array(WEIGHT, dtype="float64")}
    mx.contrib.onnx.export_model(
        dense(), params, input_shape=[X.shape], input_type="f8", onnx_file_path=file
    )
    assert_agree(run(file, data=X.astype("f8")), [X.astype("f8") @ WEIGHT.T])


def test_dynamic_axes_keep_their_names(file):
    mx.onnx.export_model(dense(), PARAMS, [X.shape], "f4", file, False, True, [("batch", 20)], True)
    assert signature(file) == [{"data": ["batch", 20]}, {"fc": ["batch", 30]}]
    assert_agree(run(file, data=X[:1]), [X[:1] @ WEIGHT.T])


def test_shape_inference_describes_inner_values(file):
    mx.onnx.export_model(dense().relu(), PARAMS, [X.shape], "f4", file, run_shape_inference=True)
    assert "fc" in [value.name for value in onnx.load(file).graph.value_info]


def test_other_opset(file):
    mx.onnx.export_model(dense(), PARAMS, [X.shape], "f4", file, opset_version=18)
    assert onnx.load(file).opset_import[0].version == 18
    assert_agree(run(file), [X @ WEIGHT.T])


def test_outputs_keep_their_order_and_get_distinct_names(file):
    data = mx.sym.var("data")
    halves, first = mx.sym.split(data, 2, name="half"), mx.sym.relu(data, name="same")
    symbol = mx.sym.Group([mx.sym.negative(first, name="same"), first, halves[1], first, data])
    mx.onnx.export_model(symbol, {}, [X.shape], "f4", file)
    assert list(signature(file)[1]) == ["same", "same_1", "half1", "same_2", "data_1"]
    assert_agree(run(file), [-X.clip(0), X.clip(0), X[:, 10:], X.clip(0), X])


def test_labels_are_no_inputs(file):
    label = mx.sym.var("boxes").reshape((0, -1))
    heads = [
        mx.sym.LinearRegressionOutput(dense(), label),
        mx.sym.SoftmaxOutput(mx.sym.var("data")),
    ]
    mx.onnx.export_model(mx.sym.Group(heads), PARAMS, [X.shape], "f4", file)
    assert_agree(run(file), [X @ WEIGHT.T, np.exp(X) / np.exp(X).sum(1, keepdims=True)])
    # The frontend's exporter wanted a shape for each label but the last.
    mx.onnx.export_model(mx.sym.Group(heads), PARAMS, [X.shape, (2, 30)], "f4", file)
    assert list(signature(file)[0]) == ["data", "boxes"]


def test_large_model_keeps_its_weights_beside_it(tmp_path, file):
    mx.onnx.export_model(
        dense(), PARAMS, [X.shape], "f4", file, large_model=True, run_shape_inference=True
    )
    assert (tmp_path / "model.onnx").stat().st_size < WEIGHT.nbytes
    assert (tmp_path / "model.onnx.data").read_bytes().startswith(WEIGHT.tobytes())
    assert_agree(run(file), [X @ WEIGHT.T])


def test_weights_past_the_limit_of_a_message_go_beside_it(tmp_path, file, monkeypatch):
    monkeypatch.setattr(saving, "MOST_INLINE", WEIGHT.nbytes)
    layer = mx.sym.FullyConnected(
        dense(), mx.sym.var("w"), num_hidden=20, no_bias=True, flatten=False
    )
    mx.onnx.export_model(layer, PARAMS | {"w": WEIGHT.T}, [X.shape], "f4", file)
    assert (tmp_path / "model.onnx.data").stat().st_size > 2 * WEIGHT.nbytes
    assert_agree(run(file), [X @ WEIGHT.T @ WEIGHT])


def test_bfloat16_is_refused(file):
    narrow = mx.sym.amp_cast(mx.sym.var("data"), np.dtype([("bfloat16", np.uint16)]), name="narrow")
    with pytest.raises(ExportError, match="amp_cast in narrow: bfloat16"):
        mx.onnx.export_model(narrow, {}, [X.shape], "f4", file)


@pytest.mark.parametrize("large_model", [False, True])
def test_failed_write_keeps_the_old_files(large_model, tmp_path, file):
    mx.onnx.export_model(dense(), PARAMS, [X.shape], "f4", file, large_model=large_model)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    symbol, limits = dense(), resource.getrlimit(resource.RLIMIT_FSIZE)
    for _ in range(200):
        symbol = symbol.tanh()
    # The weights fit, and the nodes do not.
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
    try:
        with pytest.raises(OSError):
            mx.onnx.export_model(
                symbol, {"fc_weight": WEIGHT * 2}, [X.shape], "f4", file, large_model=large_model
            )
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_all_that_cannot_be_exported_is_named(tmp_path, file):
    data = mx.sym.var("data")
    spectrum = mx.sym.contrib.fft(mx.sym.contrib.fft(data, name="first"), name="second")
    looped, _ = mx.sym.contrib.foreach(
        lambda row, _: (mx.sym.gammaln(row, name="inner"), []), spectrum, [], "loop"
    )
    with pytest.raises(ExportError) as error:
        mx.onnx.export_model(mx.sym.erfinv(looped, name="last"), {}, [X.shape], "f4", file)
    lines = str(error.value).splitlines()[1:]
    assert lines[0].startswith("  _contrib_fft in first, second: it has no converter")
    assert lines[1].endswith("/inner: ONNX has no ln_gamma function")
    assert lines[2:] == ["  erfinv in last: ONNX has no erfinv function"]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"in_shapes": (2, 20)}, "not a list of shapes"),
        ({"in_shapes": [(None, 20)]}, "needs a number for each axis"),
        ({"in_shapes": [(2, 21)]}, "the layer fc"),
        ({"in_shapes": [(2, 20), (2,)]}, r"got 2 shapes.*\['data'\]"),
        ({"params": {}}, "fc_weight"),
        ({"params": "missing.params"}, "missing.params is not a file"),
        ({"in_types": ["f4", "f4"]}, "in_types has 2 items"),
        ({"dynamic_input_shapes": [(None, 20)]}, "dynamic=True"),
        ({"dynamic": True, "dynamic_input_shapes": [(None,)]}, "differ in rank"),
    ],
)
def test_bad_arguments(arguments, message, file):
    usual = {"params": PARAMS, "in_shapes": [X.shape], "onnx_file_path": file}
    with pytest.raises((ValueError, mx.MXNetError), match=message):
        mx.onnx.export_model(dense(), **usual | arguments)


def test_supported_operators():
    supported = set(mx.onnx.get_operator_support())
    assert supported >= set(MXNetGraph.registry_[12]) - {"null"} | {"erf", "SoftmaxActivation"}
    assert supported.isdisjoint({"_contrib_fft", "erfinv", "Custom"})


def test_graph_alone():
    graph = MXNetGraph().create_onnx_graph_proto(
        dense(), PARAMS, [X.shape], [onnx.TensorProto.FLOAT]
    )
    assert [it.op_type for it in graph.node] == ["Gemm"]
    assert [it.name for it in graph.initializer] == ["fc_weight"]


def test_converters_name_only_real_parameters():
    """A misspelt one would be reported as not exported, or never be passed."""
    public = set(mx.operator.get_all_registered_operators())
    by_function = {}
    for name in public & set(CONVERTERS):
        assert describe(name).name == name
        by_function.setdefault(CONVERTERS[name].function, set()).update(
            it.name for it in describe(name).arguments
        )
    for function, names in by_function.items():
        arguments = inspect.signature(function).parameters.values()
        assert {it.name for it in arguments if it.kind == it.KEYWORD_ONLY} <= names, function


@mx.operator.register("onnx_halves")
class Halves(mx.operator.CustomOpProp):
    def list_outputs(self):
        return ["output0", "output1"]

    def infer_shape(self, shapes):
        return shapes, 2 * shapes, []


@pytest.fixture
def register(monkeypatch):
    registry = {opset: dict(table) for opset, table in MXNetGraph.registry_.items()}
    monkeypatch.setattr(MXNetGraph, "registry_", registry)
    return MXNetGraph.register


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_users_converter_adds_an_operator(dynamic, register, file):
    first, second = mx.sym.Custom(dense(), op_type="onnx_halves", name="halves")
    arguments = mx.sym.flatten(first - 2 * second), PARAMS, [X.shape], "f4", file, False, dynamic
    with pytest.raises(ExportError, match="Custom in halves: onnx_halves has no converter"):
        mx.onnx.export_model(*arguments)

    @register("Custom")
    def halves(node, **kwargs):
        name, inputs, _ = helpers.get_inputs(node, kwargs)
        helpers.create_const_scalar_node(f"{name}_half", np.float32(0.5), kwargs)
        return [
            make_node("Mul", [inputs[0], f"{name}_half"], [f"{name}0"]),
            make_node("Neg", [f"{name}0"], [f"{name}1"]),
        ]

    mx.onnx.export_model(*arguments)
    assert_agree(run(file), [1.5 * X @ WEIGHT.T])
    assert "Custom" in mx.onnx.get_operator_support()


def test_a_users_converter_replaces_ours_and_may_be_for_an_old_opset(register, file):
    @register("expand_dims", 12)
    def negated(node, **kwargs):
        name, inputs, attrs = helpers.get_inputs(node, kwargs)
        nodes = [make_node("Unsqueeze", inputs, ["inner"], axes=[int(attrs["axis"])])]
        return [*nodes, make_node("Neg", ["inner"], [name])], (np.float32,)

    mx.onnx.export_model(
        mx.sym.var("data").expand_dims(1).expand_dims(0), {}, [X.shape], "f4", file
    )
    assert_agree(run(file), [X[None, :, None]])
    mx.onnx.export_model(mx.sym.var("data").expand_dims(1), {}, [X.shape], "f4", file)
    assert_agree(run(file), [-X[:, None]])
