import sys

import mxnet as mx
import numpy as np
import pytest
from mxnet.gluon import nn

from support import assert_close


def stripes(count):
    """Images with a bright row or a bright column, and which of the two."""
    rng = np.random.default_rng(0)
    images, labels = rng.normal(0, 0.3, (count, 1, 8, 8)), np.arange(count) % 2
    for image, label, place in zip(images, labels, rng.integers(8, size=count), strict=True):
        (image[0].T if label else image[0])[place] += 2
    return mx.nd.array(images), mx.nd.array(labels)


@pytest.fixture(scope="module")
def trained():
    mx.random.seed(0)
    net = nn.HybridSequential()
    net.add(nn.Conv2D(16, 3, padding=1), nn.BatchNorm(momentum=0.5), nn.Activation("relu"))
    net.add(nn.Conv2D(16, 3, groups=16), nn.Conv2D(16, 3, activation="relu"))
    net.add(nn.GlobalMaxPool2D(), nn.Dense(2))
    net.initialize(mx.init.Xavier())
    net.hybridize()
    trainer = mx.gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.01})
    images, labels = stripes(32)
    for _ in range(25):
        with mx.autograd.record():
            loss = mx.gluon.loss.SoftmaxCrossEntropyLoss()(net(images), labels)
        loss.backward()
        trainer.step(32)
    return net


def accuracy(predict):
    images, labels = stripes(200)
    return (predict(images).argmax(axis=1) == labels).mean().asscalar()


def test_a_network_learns(trained):
    assert accuracy(trained) > 0.9


def test_it_is_the_same_when_exported_and_loaded(trained, tmp_path):
    images, _ = stripes(4)
    expected = trained(images).asnumpy()
    for _ in range(2):
        trained.export(str(tmp_path / "net"))
    files = [str(tmp_path / name) for name in ("net-symbol.json", "net-0000.params")]
    assert_close(nn.SymbolBlock.imports(files[0], ["data"], files[1])(images).asnumpy(), expected)


def test_it_keeps_its_accuracy_in_int8(trained):
    from mxnet.contrib.quantization import quantize_net

    samples = mx.io.NDArrayIter(*stripes(32), batch_size=32)
    quantized = quantize_net(trained, calib_data=samples, calib_mode="naive")
    assert any("quantize" in name for name in quantized.collect_params())
    assert accuracy(quantized) > 0.9


def test_a_seed_gives_the_numbers_of_stock_on_linux():
    mx.random.seed(42)
    assert_close(
        mx.nd.random.uniform(shape=3).asnumpy(), np.float32([0.8290936, 0.7478349, 0.5581813])
    )


WORKERS = """
    import multiprocessing, sys
    import mxnet as mx, numpy as np

    if sys.argv[1] == "as on macOS":
        from remx.shims.workers import send_descriptors
        send_descriptors(mx.gluon.data.dataloader)

    def doubled(x):
        return x * 2

    if __name__ == "__main__":
        if sys.argv[1] == "as on macOS":
            multiprocessing.set_start_method("spawn")
        rows = np.arange(120, dtype="float32").reshape(40, 3)
        dataset = mx.gluon.data.ArrayDataset(mx.nd.array(rows)).transform(doubled)
        loader = mx.gluon.data.DataLoader(dataset, 4, num_workers=2, timeout=600)
        for _ in range(2):
            assert np.array_equal(np.concatenate([it.asnumpy() for it in loader]), rows * 2)
        print("loaded")
"""


@pytest.mark.parametrize("way", ["usual", *["as on macOS"] * (sys.platform == "linux")])
def test_workers_load_batches(command, way):
    assert command("run", "script.py", way, script=WORKERS).strip() == "loaded"
