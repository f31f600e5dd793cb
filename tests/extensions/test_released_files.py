"""Files that the released remx saved open whole.

`write` made `tests/fixtures/released-files`, on commit d511a77. They are never written again.
"""

import mxnet as mx
import numpy as np
import pytest

from support import ROOT, assert_close

FILES = ROOT / "tests/fixtures/released-files"
DTYPES = ["float16", "float32", "float64", "int8", "uint8", "int32", "int64"]
DENSE = {dtype: (np.arange(6).reshape(2, 3) * 21.5).astype(dtype) for dtype in DTYPES}
NUMPY_SHAPES = DENSE | {"scalar": np.array(2.5), "empty": np.ones((0, 2), "float32")}
SPARSE = np.array([[0, 1.5, 0], [0, 0, 0], [2, 0, 3]], "float32")
# The third holds the format's magic number, and so is split.
RECORDS = [b"first", b"", b"abcd\x0a\x23\xd7\xceefg", bytes(range(256))]
IMAGES = np.sin(np.arange(64, dtype="float32")).reshape(2, 2, 4, 4)


def network():
    layers = mx.gluon.nn
    net = layers.HybridSequential(prefix="net_")
    with net.name_scope():
        net.add(layers.Conv2D(3, 3, activation="relu"), layers.BatchNorm(), layers.Dense(2))
    net.initialize()
    net.hybridize()
    net(mx.nd.array(IMAGES))
    return net


def adam(net):
    return mx.gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.1})


def step(net, trainer):
    """Trains once, and returns the prediction after that."""
    with mx.autograd.record():
        loss = (net(mx.nd.array(IMAGES)) - 1).square()
    loss.backward()
    trainer.step(len(IMAGES))
    return net(mx.nd.array(IMAGES))


def write(folder):
    def converted(arrays):
        return {name: mx.nd.array(array, dtype=array.dtype) for name, array in arrays.items()}

    mx.nd.save(f"{folder}/dense-v2.params", converted(DENSE))
    with mx.np_shape(True):
        mx.nd.save(f"{folder}/dense-v3.params", converted(NUMPY_SHAPES))
    sparse = [mx.nd.array(SPARSE).tostype(kind) for kind in ("csr", "row_sparse")]
    mx.nd.save(f"{folder}/sparse-v2.params", sparse)
    writer = mx.recordio.MXIndexedRecordIO(f"{folder}/records.idx", f"{folder}/records.rec", "w")
    for key, record in enumerate(RECORDS):
        writer.write_idx(key, record)
    writer.close()
    net = network()
    trainer = adam(net)
    predictions = {"saved": [step(net, trainer) for _ in range(3)][-1]}
    net.export(f"{folder}/model")
    trainer.save_states(f"{folder}/trainer.states")
    mx.nd.save(f"{folder}/predictions.params", predictions | {"next": step(net, trainer)})


def load(name):
    return mx.nd.load(str(FILES / name))


@pytest.mark.parametrize(("version", "expected"), [(2, DENSE), (3, NUMPY_SHAPES)])
def test_dense_arrays(version, expected):
    with mx.np_shape(version == 3):
        loaded = {name: array.asnumpy() for name, array in load(f"dense-v{version}.params").items()}
    assert list(loaded) == list(expected)
    for name, array in loaded.items():
        assert array.dtype == expected[name].dtype and np.array_equal(array, expected[name]), name


def test_sparse_arrays():
    arrays = load("sparse-v2.params")
    assert [array.stype for array in arrays] == ["csr", "row_sparse"]
    assert all(np.array_equal(array.asnumpy(), SPARSE) for array in arrays)


def test_records():
    reader = mx.recordio.MXIndexedRecordIO(f"{FILES}/records.idx", f"{FILES}/records.rec", "r")
    assert [reader.read_idx(key) or b"" for key in reversed(reader.keys)] == RECORDS[::-1]


def test_exported_model():
    net = mx.gluon.SymbolBlock.imports(
        f"{FILES}/model-symbol.json", "data", f"{FILES}/model-0000.params"
    )
    assert_close(net(mx.nd.array(IMAGES)).asnumpy(), load("predictions.params")["saved"].asnumpy())


def test_training_goes_on_from_the_states():
    net = network()
    net.collect_params().load(f"{FILES}/model-0000.params")
    trainer = adam(net)
    trainer.load_states(f"{FILES}/trainer.states")
    expected = load("predictions.params")["next"].asnumpy()
    np.testing.assert_allclose(step(net, trainer).asnumpy(), expected, rtol=1e-3)
