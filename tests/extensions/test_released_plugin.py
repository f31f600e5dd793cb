"""A plugin that was built with the released SDK, on today's host.

Its source is `tests/fixtures/released` and the released examples. A failure here means that users'
binaries break: mend the host, and leave the plugin as it is.
"""

import os
import re
import shutil
import subprocess
import textwrap

import pytest

from support.libraries import ROOT, TARGET, copy_libraries
from support.programs import built_plugin, run_script

RELEASE = "d511a77"
EXAMPLES = [
    "examples/data-iterator",
    "examples/faster-kernel",
    "examples/graph-pass",
    "examples/kvstore",
    "examples/moving-average",
    "examples/packed-function",
    "examples/stateful-operator",
    "examples/swish",
    "tests/fixtures/slow-device",
]
START = """
    from mxnet import nd, sym
    from numpy.testing import assert_allclose, assert_array_equal

    def released(name, *arguments):
        return remx.function("released." + name)(*arguments)

    def gradients(function, *inputs, head=None):
        for array in inputs:
            array.attach_grad()
        with mx.autograd.record():
            out = function(*inputs)
        out.backward(head)
        return out.asnumpy(), *(array.grad.asnumpy() for array in inputs)
"""


def add_examples(release, folder):
    """Makes each a module of the plugin, so that there is one library to link."""
    names = [example.rpartition("/")[2].replace("-", "_") for example in EXAMPLES]
    for example, name in zip(EXAMPLES, names, strict=True):
        (folder / name).mkdir(parents=True)
        for file in (release / example / "src").iterdir():
            text = re.sub(r"(remx_sdk::)?plugin!\(\);", "", file.read_text())
            module = folder / name / file.name.replace("lib.rs", "mod.rs")
            module.write_text(text.replace("crate::", "super::"))
    (folder / "mod.rs").write_text("".join(f"mod {name};\n" for name in names))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Builds the plugin, and gives a function that runs a script with it."""
    shutil.rmtree(TARGET / "released", ignore_errors=True)
    release, crate = TARGET / "released/release", TARGET / "released/plugin"
    release.mkdir(parents=True)
    archive = ["git", "archive", RELEASE, "Cargo.toml", "core", *EXAMPLES]
    done = subprocess.run(archive, cwd=ROOT, capture_output=True)
    assert done.returncode == 0, f"this needs a clone that has {RELEASE}: {done.stderr.decode()}"
    subprocess.run(["tar", "-x", "-C", release], input=done.stdout, check=True)
    shutil.copytree(ROOT / "tests/fixtures/released", crate)
    shutil.copy(ROOT / "examples/Cargo.lock", crate)
    add_examples(release, crate / "src/examples")
    env = os.environ | {"CARGO_TARGET_DIR": str(TARGET)}
    subprocess.run(["cargo", "build", "--release", "--quiet"], cwd=crate, env=env, check=True)
    # CUDA's kernels would be asked about the plugin's GPUs.
    host = copy_libraries(tmp_path_factory.mktemp("host"), without=["libremx_ops_cuda.so"])

    def run(script, before="", **env):
        load = f"remx.load({built_plugin('released')!r})"
        source = before + load + textwrap.dedent(START) + textwrap.dedent(script)
        return run_script(source, library=host, with_remx=True, **env).stderr

    return run


def test_formulas_and_the_operators_that_the_sdk_calls(run):
    run("""
        values = np.array([-2.5, -1, -0.3, 0.4, 0.5, 1.5, 3])
        operands = [nd.array(grid, dtype="float64") for grid in np.meshgrid(*[values] * 3)]
        for code in range(2, 50):
            expected = nd.primitive_as_released(*operands, code=code).asnumpy()
            for operator in (nd.primitive_as_terms, nd.primitive_as_text):
                assert_allclose(operator(*operands, code=code).asnumpy(), expected, 1e-12)

        assert_array_equal(gradients(nd.steep_round, nd.array([1.2])), [[1], [2.5]])
        out, gradient = gradients(nd.first_moment, nd.array([[1, 2, 3], [4, 5, 6]]))
        assert out.tolist() == [8, 17] and gradient.tolist() == [[0, 1, 2]] * 2
        x = np.linspace(-4, 4, 9)
        sigmoid = 1 / (1 + np.exp(-x))
        expected = [x * sigmoid, sigmoid * (1 + x * (1 - sigmoid))]
        for hybridize in (False, True):
            block = mx.gluon.nn.HybridLambda(lambda F, x: F.swish(x + 1))
            block.hybridize(hybridize)
            assert_allclose(gradients(block, nd.array(x - 1)), expected, 1e-5)
    """)


def test_kernels_and_what_the_host_lends_them(run):
    log = run("""
        out, gradient = gradients(nd.moving_average, nd.array([0, 4, 8]))
        assert out.tolist() == [2, 6] and gradient.tolist() == [0.5, 1, 0.5]
        assert_array_equal(gradients(nd.peak_scale, nd.array([2, 4])), [[0.5, 1], [0.25, 0.25]])
        assert nd.sort(nd.array([3, 1, 2], dtype="uint8")).asnumpy().tolist() == [1, 2, 3]

        rows = nd.swish(nd.sparse.row_sparse_array(([[0, 100]], [7]), shape=(10**9, 2)))
        assert rows.indices.asnumpy().tolist() == [7] and rows.data.asnumpy().tolist() == [[0, 100]]

        data, weight = nd.array([[1, 2], [3, 4]]), nd.array([[0, 1], [1, 0]])
        for _ in range(2):
            assert nd.packed_product(data, weight).asnumpy().tolist() == [[2, 1], [4, 3]]
        weight *= 2
        assert nd.packed_product(data, weight).asnumpy().tolist() == [[4, 2], [8, 6]]
        assert released("packings") == 2

        noise = nd.add_noise(nd.ones(10000)).asnumpy()
        assert 1 <= noise.min() and noise.max() <= 2 and abs(noise.mean() - 1.5) < 0.02

        mx.operator.register("known")(mx.operator.CustomOpProp)
        assert [released("has_custom_op", name) for name in ("known", "unknown")] == [1, 0]
    """)
    assert "by counting" in log


def test_operands_of_backward_kernels(run):
    run("""
        def draw(*shape):
            return nd.random.normal(shape=shape)

        def check(name, inputs, operands, constant=(), **attrs):
            '''An operand is "head", "out", the place of an input, or its values.'''
            operator = getattr(nd, name, None) or getattr(nd.contrib, name)
            head = draw(*operator(*inputs, **attrs).shape)
            out, *got = gradients(lambda *all: operator(*all, **attrs), *inputs, head=head)
            known = {"head": head.asnumpy(), "out": out}
            known |= {place: array.asnumpy() for place, array in enumerate(inputs)}
            for place, operand in enumerate(operands):
                expected = operand if isinstance(operand, np.ndarray) else known[operand]
                given = released("operand", place).asnumpy()
                assert_allclose(given, expected, 1e-4, 1e-6, err_msg=f"{name} {place}")
            assert released("operand", len(operands)) is None, name
            for place, gradient in enumerate(got):
                assert (gradient == (0 if place in constant else place + 1)).all(), (name, place)

        data, boxes = draw(2, 3, 6, 6), nd.array([[1, 0, 0, 4, 4]])
        layer = {"kernel": (3, 3), "num_filter": 3, "no_bias": False}
        for name in ("Convolution", "Deconvolution"):
            check(name, [data, draw(3, 3, 3, 3), draw(3)], ["head", 0, 1], **layer)
        mean, variance = (moment(data.asnumpy(), (0, 2, 3)) for moment in (np.mean, np.var))
        inputs = [data, draw(3), draw(3), nd.zeros(3), nd.ones(3)]
        operands = ["head", 0, 1, mean, (variance + 1e-3) ** -0.5]
        check("BatchNorm", inputs, operands, constant=[3, 4], fix_gamma=False)
        for kind, count in {"avg": 1, "sum": 1, "max": 2, "lp": 3}.items():
            window = {"kernel": (2, 2), "pool_type": kind, "p_value": 2}
            check("Pooling", [data], ["head", 0, "out"][:count], **window)
        inputs = [nd.array([1, 0]), draw(4, 3)]
        check("Embedding", inputs, ["head", 0], constant=[0], input_dim=4, output_dim=3)
        check("SoftmaxOutput", [draw(2, 3), nd.array([1, 0])], ["out", 1], constant=[1])
        check("BilinearSampler", [data, draw(2, 2, 4, 4)], ["head", 0, 1])
        check("Correlation", [data, draw(2, 3, 6, 6)], ["head", 0, 1])
        check("AdaptiveAvgPooling2D", [data], ["head"], output_size=2)
        check("BilinearResize2D", [data], ["head"], height=4, width=5)
        regions = {"pooled_size": (2, 2), "spatial_scale": 1, "constant": [1]}
        check("ROIPooling", [data, boxes], ["head", 0, 1], **regions)
        check("ROIAlign", [data, boxes], ["head", 1], **regions)
    """)


def test_store_iterator_functions_and_loader(run, tmp_path):
    foreign = tmp_path / "libforeign.so"
    subprocess.run(["cc", "-shared", "-x", "c", os.devnull, "-o", foreign], check=True)
    run(f"""
        store, out = mx.kv.create("maximum"), nd.empty(2)
        store.init("best", nd.array([1, 5]))
        store.push("best", [nd.array([3, 0]), nd.array([2, 4])])
        store.pull("best", out=out)
        assert out.asnumpy().tolist() == [3, 5]

        batches = mx.io.SquaresIter(count=5, batch_size=3)
        seen = [(batch.label[0].asnumpy().tolist(), batch.pad) for batch in batches]
        assert seen == [([0, 1, 4], 0), ([9, 16, 0], 1)]

        assert remx.function("total")(1, 2.5, "4", (8, (16,)), nd.array([32, 64])) == 127.5
        released("fill_later", out)
        assert out.asnumpy().tolist() == [7, 5]

        mx.library.load({str(foreign)!r})
        assert released("foreign") == 42
    """)


def test_graph_passes_and_subgraphs(run):
    run("""
        layer = sym.FullyConnected(sym.var("data"), num_hidden=1, no_bias=True, name="dense") * 3
        arguments = {"data": nd.array([[1, 2]]), "dense_weight": nd.array([[1, 10]])}
        folded = layer.optimize_for("fold_scales", arguments)
        assert '"op": "_mul_scalar"' not in folded.tojson()
        assert folded.bind(mx.cpu(), arguments).forward()[0].asscalar() == 63

        block = mx.gluon.nn.HybridLambda(lambda _, x: x * x.relu())
        block.hybridize(backend="group_elementwise")
        assert_array_equal(gradients(block, nd.array([-1, 3])), [[0, 9], [0, 6]])
        grouped = sym.var("x").exp().relu().optimize_for("group_elementwise")
        assert "_elementwise_group" in sym.load_json(grouped.tojson()).tojson()
    """)


def test_backend(run):
    script = """
        matrix = nd.array([[1, 2], [3, 4]])
        assert nd.linalg.gemm2(matrix, matrix).asnumpy().tolist() == [[7, 10], [15, 22]]
        assert released("products") > 0

        block = mx.gluon.nn.HybridLambda(lambda _, x: (x * 2).relu().square())
        block.hybridize()
        assert_array_equal(gradients(block, nd.array([-1, 3])), [[0, 36], [0, 24]])
        assert released("rewritten") >= 3

        x = nd.array([1, 2, 3], mx.gpu(1))
        copy = released("on_cpu", x * 2 + x)
        assert copy.context == mx.cpu() and copy.asnumpy().tolist() == [3, 6, 9]
    """
    run(script, RELEASED_BACKEND="1")


def test_a_gemm_that_is_loaded_after_the_first_product_is_used(run):
    script = """
        assert nd.dot(matrix, matrix).asnumpy().tolist() == [[7, 10], [15, 22]]
        assert released("products") == 1
    """
    before = "matrix = mx.nd.array([[1, 2], [3, 4]]); mx.nd.dot(matrix, matrix).wait_to_read()\n"
    run(script, before, RELEASED_BACKEND="1")
