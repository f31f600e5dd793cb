"""Whole graphs: shapes that are computed, the frontend's three functions, and what is refused."""

import io
from pathlib import Path

import mxnet as mx
import numpy as np
import onnx
import pytest
from onnx import helper

from ecosystem.onnx_import.harness import check, floats, parse, reference, run

pytestmark = pytest.mark.quick

# Each has the sizes of x as the vectors b, s and c, and these constants.
NUMBERS = {
    "zero": [0],
    "one": [1],
    "two": [2],
    "three": [3],
    "rest": [-1],
    "i0": 0,
    "i1": 1,
    "i2": 2,
}
COMPUTED_SHAPES = {
    "heads": "t = Concat <axis=0> (b, s, two, three) y = Reshape (x, t)",
    "swapped sizes": "t = Concat <axis=0> (s, b, c) y = Reshape (x, t)",
    "swapped sizes and the rest": "t = Concat <axis=0> (s, rest, b) y = Reshape (x, t)",
    "a copied size between": "t = Concat <axis=0> (rest, zero, b) y = Reshape (x, t)",
    "merged and split": """
        n = Mul (b, s) t = Concat <axis=0> (n, rest) m = Reshape (x, t) r = Relu (m)
        u = Concat <axis=0> (b, s, rest) y = Reshape (r, u)""",
    "halved": "h = Div (s, two) t = Concat <axis=0> (h, b, two, c) y = Reshape (x, t)",
    "a size as a number": "n = Size (x) f = Cast <to=1> (n) y = Div (x, f)",
    "positions": """
        n = Gather (shape, i1) m = Add (n, i2) r = Range (i2, m, i1) y = Gather (table, r)""",
    "the first rows": "y = Slice (table, zero, s, zero)",
    "all but the last": "n = Sub (s, one) y = Slice (x, zero, n, one)",
    "PyTorch's expand": """
        t = Concat <axis=0> (b, rest, rest) is_kept = Equal (t, rest) u = Where (is_kept, one, t)
        y = Expand (table, u)""",
    "a causal mask": """
        t = Concat <axis=0> (s, s) o = ConstantOfShape <value=float[1] {1}> (t)
        m = Trilu <upper=0> (o) y = MatMul (m, x)""",
    "tiled": "t = Concat <axis=0> (b, two) y = Tile (table, t)",
    "resized like another": """
        p = MaxPool <kernel_shape=[2], strides=[2]> (x) y = Resize (p, , , shape)""",
    "a branch": """
        is_one = Equal (one, two)
        y = If (is_one) <then_branch = a () => (float[] n) { n = Neg (x) },
                         else_branch = b () => (float[] r) { r = Relu (x) }>""",
}


@pytest.mark.parametrize("declared", ["batch, length, 6", "3, 4, 6"])
@pytest.mark.parametrize("name", COMPUTED_SHAPES)
def test_a_computed_shape(name, declared):
    sizes = "shape = Shape (x) b = Gather (shape, zero) s = Shape <start=1, end=2> (x)"
    body = f"{sizes} c = Slice (shape, two, three) {COMPUTED_SHAPES[name]}"
    model = parse(
        f"(float[{declared}] x) => (float[] y) {{ {body} }}", table=floats(12, 2), **NUMBERS
    )
    for shape in [(3, 4, 6), (1, 8, 6)][: 1 + ("batch" in declared)]:
        check(model, floats(*shape))


def test_sizes_that_were_folded_are_checked():
    text = "(float[2, 3] x) => (float[] y) { n = Size (x) f = Cast <to=1> (n) y = Div (x, f) }"
    with pytest.raises(ValueError, match="x_must_have_size_2_on_axis_0"):
        run(parse(text), [floats(3, 2)])


def classifier():
    text = """(float[1, 2, 4, 4] image, int64[1] row) => (float[1, 3] scores, int64[1] best) {
        [conv] c = Conv <pads=[1, 1, 1, 1]> (image, kernel)
        mean = Identity (beta)
        n = BatchNormalization (c, gamma, beta, mean, gamma)
        p = GlobalAveragePool (n)
        [features] f = Flatten (p)
        e = Gather (table, row)
        h = Mul (e, half)
        scores = Add (f, h)
        best = ArgMax <axis=1, keepdims=0> (scores)
    }"""
    weights = {"kernel": floats(3, 2, 3, 3), "gamma": floats(3) ** 2, "beta": floats(3)}
    return parse(text, **weights, table=floats(5, 3), half=np.float32(0.5))


@pytest.mark.parametrize("module", [mx.onnx, mx.contrib.onnx])
def test_the_three_functions_with_external_data(module, tmp_path):
    path, inputs = tmp_path / "m.onnx", [floats(1, 2, 4, 4), np.array([-2])]
    onnx.save(classifier(), path, save_as_external_data=True, location="m.data", size_threshold=64)
    assert module.get_model_metadata(str(path)) == {
        "input_tensor_data": [("image", (1, 2, 4, 4), 1), ("row", (1,), 7)],
        "output_tensor_data": [("scores", (1, 3)), ("best", (1,))],
    }
    symbol, arguments, states = module.import_model(str(path))
    assert set(arguments) == {"kernel", "gamma", "beta", "table", "half"} and len(states) == 2
    assert {"conv_output", "features_output"} <= set(symbol.get_internals().list_outputs())
    outputs = module.import_to_gluon(path, ctx=mx.cpu())(*map(mx.nd.array, inputs))
    for output, expected in zip(outputs, reference(classifier(), inputs), strict=True):
        np.testing.assert_allclose(output.asnumpy(), expected, 1e-5, 1e-6, strict=True)


def test_an_imported_model_trains_at_another_batch_size_and_saves(tmp_path):
    net = mx.onnx.import_to_gluon(io.BytesIO(classifier().SerializeToString()), mx.cpu())
    inputs = mx.nd.array(floats(4, 2, 4, 4)), mx.nd.arange(4)
    before = {name: value.data().asnumpy() for name, value in net.collect_params().items()}
    with mx.autograd.record():
        loss = net(*inputs)[0].square()
    loss.backward()
    mx.gluon.Trainer(net.collect_params(), "sgd").step(4)
    after = {name: value.data().asnumpy() for name, value in net.collect_params().items()}
    assert [name for name in before if np.array_equal(before[name], after[name])] == ["half"]
    net.export(str(tmp_path / "m"))
    symbol, arguments, states = mx.model.load_checkpoint(str(tmp_path / "m"), 0)
    module = mx.mod.Module(symbol, data_names=["image", "row"], label_names=None)
    module.bind([("image", (4, 2, 4, 4)), ("row", (4,))], for_training=False)
    module.set_params(arguments, states)
    module.forward(mx.io.DataBatch(inputs))
    np.testing.assert_allclose(module.get_outputs()[0].asnumpy(), net(*inputs)[0].asnumpy(), 1e-5)


def test_under_numpy_semantics():
    inputs = [floats(1, 2, 4, 4), np.array([1])]
    with mx.util.np_shape(True), mx.util.np_array(True):
        scores, _ = mx.onnx.import_to_gluon(classifier(), mx.cpu())(*map(mx.np.array, inputs))
    assert isinstance(scores, mx.np.ndarray)
    np.testing.assert_allclose(scores.asnumpy(), reference(classifier(), inputs)[0], 1e-5)


def test_outputs_that_are_inputs_constants_or_repeated():
    model = parse(
        "(float[2] x, float[2] unused) => (float[2] x, float[2] w, float[2] y, float[2] y)"
        "{ y = Neg (x) }",
        w=floats(2),
    )
    outputs = mx.onnx.import_to_gluon(model, mx.cpu())(mx.nd.ones(2), mx.nd.ones(2))
    assert [o.asnumpy().tolist() for o in outputs] == [
        [1, 1],
        floats(2).tolist(),
        [-1, -1],
        [-1, -1],
    ]


def with_function(body):
    model = parse("(float[3] x) => (float[3] y) { y = my.Leak <slope=0.5> (x) }")
    model.opset_import.append(helper.make_opsetid("my", 1))
    header = '<domain: "my", opset_import: ["": 18, "my": 1]> Leak <slope> (a) => (b)'
    model.functions.append(onnx.parser.parse_function(f"{header} {{ {body} }}"))
    return model


def test_a_models_own_function():
    check(with_function("b = LeakyRelu <alpha: float = @slope> (a)"), -floats(3))
    with pytest.raises(ValueError, match="nest more than 32"):
        mx.onnx.import_model(with_function("b = my.Leak (a)"))


def test_the_first_opsets():
    x, w = floats(2, 3, 3), floats(3)
    cases = {
        "y = Add <broadcast=1, axis=1> (x, w)": x + w[:, None],
        "y = PRelu (x, w)": np.where(x < 0, x * w[:, None], x),
        'y = Cast <to="INT32"> (x)': x.astype("int32"),
        "r = Reshape <shape=[0, -1]> (x) y = Transpose (r)": x.reshape(2, 9).T,
        "y = Slice <starts=[1], ends=[9], axes=[2]> (x)": x[..., 1:],
        "r = Relu <consumed_inputs=[0]> (x) y = Clip <max=1.0> (r)": x.clip(0, 1),
    }
    for body, expected in cases.items():
        [output] = run(parse(f"(float[2, 3, 3] x) => (float[] y) {{ {body} }}", 1, w=w), [x])
        np.testing.assert_allclose(output, expected, strict=True)


def test_the_operators_that_onnx_has_no_cases_for():
    x, boxes = floats(1, 2, 6, 6), np.float32([[0, 1, 1, 4, 5]])
    for body in ["GlobalLpPool <p=3> (x)", "MaxRoiPool <pooled_shape=[2, 2]> (x, boxes)"]:
        check(parse(f"(float[1, 2, 6, 6] x) => (float[] y) {{ y = {body} }}", boxes=boxes), x)
    mx.random.seed(0)
    moments = {
        "RandomNormal <shape=[4000], mean=2.0, scale=3.0> ()": (2, 3),
        "RandomNormalLike <mean=2.0> (x)": (2, 1),
        "RandomUniform <shape=[4000], low=1.0, high=4.0> ()": (2.5, 0.866),
        "RandomUniformLike (x)": (0.5, 0.289),
        "Bernoulli (x)": (0.25, 0.433),
        "Multinomial <sample_size=4000> (logits)": (0.75, 0.433),
    }
    for body, expected in moments.items():
        model = parse(
            f"(float[4000] x) => (float[] y) {{ y = {body} }}", logits=np.log(np.float32([[1, 3]]))
        )
        [output] = run(model, [np.full(4000, 0.25, "float32")])
        np.testing.assert_allclose([output.mean(), output.std()], expected, 0.1)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("[a] d = Det (x) [b] y = com.acme.Op (d)", r"Det \(node 'a'\), com.acme.Op \(node 'b'\)"),
        ("[n] y = Relu <leak=1> (x)", r"node 'n' \(Relu\): its attribute 'leak'"),
        ("[n] y = RandomNormalLike <seed=1.0> (x)", "node 'n'.*seed"),
        ("[n] p, y = MaxPool <kernel_shape=[1]> (x)", "node 'n'.*output 1, 'y'"),
        ("[n] y = Cast <to=8> (x)", "node 'n'.*string"),
        ("[n] y = Reshape (x, sizes)", "node 'n'.*'sizes' must be known at import"),
        ("[n] y = Squeeze (x)", "node 'n'.*axis 0 of 'x' must have a fixed size"),
    ],
)
def test_what_cannot_be_honoured_is_named(body, message):
    model = parse(f"(float[batch, 2, 2] x, int64[2] sizes) => (float[] y) {{ {body} }}")
    with pytest.raises(NotImplementedError, match=message):
        mx.onnx.import_model(model)


@pytest.mark.parametrize(
    "body", ["Add (x, nothing)", "Softmax <axis=3> (x)", "Add (x)", "Add (x, y)"]
)
def test_a_malformed_node_is_named(body):
    with pytest.raises(ValueError, match="node 'n'"):
        mx.onnx.import_model(parse(f"(float[2] x) => (float[] y) {{ [n] y = {body} }}"))


def test_a_bad_file_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(
        classifier(), "whole.onnx", save_as_external_data=True, location="gone", size_threshold=0
    )
    Path("gone").unlink()
    for content in (
        b"",
        b"<html>",
        Path("whole.onnx").read_bytes()[:-9],
        Path("whole.onnx").read_bytes(),
    ):
        Path("m.onnx").write_bytes(content)
        with pytest.raises(ValueError, match=r"cannot load m\.onnx"):
            mx.onnx.import_model("m.onnx")
