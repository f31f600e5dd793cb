"""A small Gluon CNN for Fashion-MNIST. Ordinary MXNet code: nothing here knows of remx."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import mxnet as mx
import numpy as np
import numpy.typing as npt
from mxnet import autograd, gluon
from mxnet.gluon import nn

from fashion_data import CLASSES, Split

BATCH_SIZE = 128


def build_network(seed: int = 0, static: bool = False) -> gluon.HybridBlock:
    np.random.seed(seed)  # NDArrayIter shuffles with NumPy
    mx.random.seed(seed)
    network = nn.HybridSequential(prefix="cnn_")
    with network.name_scope():
        for channels in (32, 64):
            network.add(
                nn.Conv2D(channels, kernel_size=3, padding=1),
                nn.BatchNorm(),
                nn.Activation("relu"),
                nn.MaxPool2D(pool_size=2),
            )
        network.add(
            nn.Flatten(), nn.Dense(128, activation="relu"), nn.Dropout(0.25), nn.Dense(CLASSES)
        )
    network.initialize(mx.init.Xavier())
    network.hybridize(static_alloc=static, static_shape=static)
    return network


def batches_of(data: Split) -> mx.io.NDArrayIter:
    return mx.io.NDArrayIter(data.images, data.labels, BATCH_SIZE, shuffle=True)


def steps_per_epoch(data: Split) -> int:
    return -(-len(data.labels) // BATCH_SIZE)


def train(network: gluon.Block, batches: mx.io.DataIter, steps: int) -> Iterator[float]:
    """Take `steps` steps. After each, yield the training accuracy of the epoch so far."""
    schedule = mx.lr_scheduler.CosineScheduler(steps, base_lr=2e-3, final_lr=1e-4)
    options = {"learning_rate": schedule.base_lr, "lr_scheduler": schedule}
    trainer = gluon.Trainer(network.collect_params(), "adam", options)
    cross_entropy = gluon.loss.SoftmaxCrossEntropyLoss()
    accuracy = mx.metric.Accuracy()
    for _ in range(steps):
        batch = next(batches, None)
        if batch is None:
            batches.reset()
            accuracy.reset()
            batch = next(batches)
        images, labels = batch.data[0], batch.label[0]
        with autograd.record():
            scores = network(images)
            loss = cross_entropy(scores, labels)
        loss.backward()
        trainer.step(BATCH_SIZE)
        accuracy.update([labels], [scores])
        yield accuracy.get()[1]
    mx.nd.waitall()


def predict(network: gluon.Block, images: npt.NDArray[np.float32]) -> npt.NDArray[np.float32]:
    starts = range(0, len(images), BATCH_SIZE)
    scores = [network(mx.nd.array(images[i : i + BATCH_SIZE])).asnumpy() for i in starts]
    return np.concatenate(scores)


def accuracy_of(scores: npt.NDArray[np.float32], labels: npt.NDArray[np.float32]) -> float:
    return float(np.mean(scores.argmax(axis=1) == labels))


def reload(prefix: Path) -> gluon.SymbolBlock:
    """The network that `export(prefix)` saved."""
    with warnings.catch_warnings():
        # Gluon says so of every exported network: the file does not record its input's type.
        warnings.filterwarnings("ignore", "Cannot decide type")
        return gluon.SymbolBlock.imports(f"{prefix}-symbol.json", ["data"], f"{prefix}-0000.params")


def export_and_check(network: gluon.HybridBlock, prefix: Path, test: Split) -> float:
    """Export and reload the network, require the same predictions, and return their accuracy."""
    network.export(str(prefix))
    scores = predict(reload(prefix), test.images)
    np.testing.assert_allclose(scores, predict(network, test.images), rtol=1e-4, atol=1e-4)
    return accuracy_of(scores, test.labels)
