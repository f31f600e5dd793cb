"""A small data set in the form of Fashion-MNIST, which the demo's network learns quickly."""

import gzip
import struct

import numpy as np

import fashion_cnn

STEPS = 70  # fewer, and the moving statistics of BatchNorm are still far from the real ones


def pictures(count, seed):
    """Noise with a bright band, whose height is the class."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, 10, count, dtype="uint8")
    images = rng.integers(0, 128, (count, 28, 28), dtype="uint8")
    for image, label in zip(images, labels, strict=True):
        image[4 + 2 * label : 6 + 2 * label] += 127
    return images, labels


def idx(array):
    return struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape) + array.tobytes()


def write_data_set(folder):
    """The training files are packed, and the test files are not."""
    images, labels = pictures(STEPS * fashion_cnn.BATCH_SIZE, seed=0)
    (folder / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(images), 1))
    (folder / "train-labels-idx1-ubyte.gz").write_bytes(gzip.compress(idx(labels)))
    images, labels = pictures(200, seed=1)
    (folder / "t10k-images-idx3-ubyte").write_bytes(idx(images))
    (folder / "t10k-labels-idx1-ubyte").write_bytes(idx(labels))
