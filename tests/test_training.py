"""The demo's network, end to end, on synthetic pictures; and its files between remx and stock."""

import mxnet as mx
import numpy as np
import pytest

import fashion_cnn
import fashion_data
from support import STOCK, assert_close
from support.pictures import STEPS, idx, pictures, write_data_set


@pytest.fixture
def data(tmp_path):
    write_data_set(tmp_path)
    return tmp_path


def train_and_export(folder):
    network = fashion_cnn.build_network()
    batches = fashion_cnn.batches_of(fashion_data.load(folder, "train"))
    accuracies = list(fashion_cnn.train(network, batches, STEPS))
    network.export(str(folder / "model"))
    return accuracies, fashion_cnn.predict(network, fashion_data.load(folder, "t10k").images)


def import_and_predict(folder):
    network = fashion_cnn.reload(folder / "model")
    return fashion_cnn.predict(network, fashion_data.load(folder, "t10k").images)


def test_network_learns_and_both_libraries_read_our_export(data):
    accuracies, scores = train_and_export(data)
    assert accuracies[0] < 0.3
    assert fashion_cnn.accuracy_of(scores, fashion_data.load(data, "t10k").labels) > 0.95
    assert_close(import_and_predict(data), scores, atol=1e-4)
    assert_close(STOCK.call(import_and_predict, data), scores, atol=1e-3)


def test_we_read_the_export_of_stock(data):
    _, scores = STOCK.call(train_and_export, data)
    assert_close(import_and_predict(data), scores, atol=1e-3)


def seeded_losses(dtype, steps):
    """The demo's training, in batches of 8."""
    images, labels = pictures(8 * steps, seed=0)
    network, losses = fashion_cnn.build_network(), []
    network.cast(dtype)
    cross_entropy = mx.gluon.loss.SoftmaxCrossEntropyLoss()
    parts = zip(np.split(images[:, None] / 255, steps), np.split(labels, steps), strict=True)
    batches = [[mx.nd.array(part, dtype=dtype) for part in pair] for pair in parts]

    def noting_loss(images):
        scores = network(images)
        losses.append(cross_entropy(scores, batches[len(losses)][1]).mean().asscalar())
        return scores

    noting_loss.collect_params = network.collect_params
    given = (mx.io.DataBatch([images], [labels]) for images, labels in batches)
    list(fashion_cnn.train(noting_loss, given, steps))
    return losses


@pytest.mark.parametrize(("dtype", "steps"), [("float64", 20), ("float32", 2)])
def test_the_seeded_demo_has_stocks_losses(dtype, steps):
    """In float32, Adam soon makes stock's own losses depend on its number of threads."""
    expected = STOCK.call(seeded_losses, dtype, steps)
    np.testing.assert_allclose(seeded_losses(dtype, steps), expected, atol=1e-3)


def save_every_dtype(file):
    dtypes = ["float16", "float32", "float64", "uint8", "int8", "int32", "int64"]
    values = np.arange(6).reshape(2, 3)
    mx.nd.save(str(file), {dtype: mx.nd.array(values, dtype=dtype) for dtype in dtypes})


def test_params_file_has_the_bytes_that_stock_writes(tmp_path):
    save_every_dtype(tmp_path / "ours")
    STOCK.call(save_every_dtype, tmp_path / "stock")
    assert (tmp_path / "ours").read_bytes() == (tmp_path / "stock").read_bytes()


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("train-images-idx3-ubyte.gz", lambda content: content[:-100]),
        ("train-labels-idx1-ubyte.gz", lambda content: content[:30] + bytes(50) + content[80:]),
        ("t10k-images-idx3-ubyte", lambda content: content[:-1]),
        ("t10k-images-idx3-ubyte", lambda content: b""),
        ("t10k-images-idx3-ubyte", lambda content: b"<html>Not found</html>"),
        ("t10k-labels-idx1-ubyte", lambda content: content[:-1] + b"\x0a"),
        ("t10k-labels-idx1-ubyte", lambda content: idx(np.zeros(7, "uint8"))),
    ],
)
def test_damaged_data_file_is_named(data, name, damage):
    (data / name).write_bytes(damage((data / name).read_bytes()))
    with pytest.raises(fashion_data.DataError, match=name):
        fashion_data.load(data, name.split("-")[0])


def test_missing_data_file_is_named_with_its_source(tmp_path):
    with pytest.raises(fashion_data.DataError, match=r"(?s)neither train-images.*zalandoresearch"):
        fashion_data.load(tmp_path, "train")
