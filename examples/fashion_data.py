"""Finds and reads the four idx files of Fashion-MNIST."""

import gzip
import math
import shutil
import struct
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

DEBIAN_PACKAGE = "dataset-fashion-mnist"
DEBIAN_FOLDER = Path("/usr/share/datasets/fashion-mnist")
UNPACKED_PACKAGE = Path(__file__).resolve().parents[1] / "build" / DEBIAN_PACKAGE
SIDE = 28
CLASSES = 10
WHERE_TO_GET = """\
Download these four files into one folder, and name that folder (make demo DATA=folder):
  train-images-idx3-ubyte.gz  train-labels-idx1-ubyte.gz
  t10k-images-idx3-ubyte.gz   t10k-labels-idx1-ubyte.gz
They are in data/fashion of https://github.com/zalandoresearch/fashion-mnist."""


class DataError(Exception):
    """The data is missing or damaged; the message is meant for the user."""


class Split(NamedTuple):
    images: npt.NDArray[np.float32]  # (count, 1, 28, 28), from 0 to 1
    labels: npt.NDArray[np.float32]


def locate(folder: Path | None) -> Path:
    """`folder`, or else Debian's package: installed, or unpacked here, which needs no root."""
    if folder is not None:
        if not folder.is_dir():
            raise DataError(f"{folder} is not a folder.\n{WHERE_TO_GET}")
        return folder
    if DEBIAN_FOLDER.is_dir():
        return DEBIAN_FOLDER
    if not UNPACKED_PACKAGE.is_dir():
        _unpack_debian_package()
    return UNPACKED_PACKAGE / DEBIAN_FOLDER.relative_to("/")


def load(folder: Path, split: str) -> Split:
    """`split` is "train" or "t10k"."""
    images_file = _find(folder, f"{split}-images-idx3-ubyte")
    labels_file = _find(folder, f"{split}-labels-idx1-ubyte")
    images, labels = _read_idx(images_file, (SIDE, SIDE)), _read_idx(labels_file, ())
    if len(images) != len(labels):
        raise DataError(
            f"{images_file} has {len(images)} images, but {labels_file} has {len(labels)} labels"
        )
    if labels.max() >= CLASSES:
        raise DataError(f"{labels_file} has the label {labels.max()}; the last class is 9")
    return Split(np.divide(images[:, None], 255, dtype=np.float32), labels.astype(np.float32))


def _find(folder: Path, name: str) -> Path:
    for spelling in (name, f"{name}.gz", name.replace("-idx", ".idx")):
        if (folder / spelling).is_file():
            return folder / spelling
    raise DataError(f"{folder} has neither {name} nor {name}.gz.\n{WHERE_TO_GET}")


def _read_idx(file: Path, item_shape: tuple[int, ...]) -> npt.NDArray[np.uint8]:
    try:
        content = file.read_bytes()
        if content.startswith(b"\x1f\x8b"):  # not by suffix: browsers unpack and keep the name
            content = gzip.decompress(content)
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"cannot read {file}: {error}") from None
    header = struct.Struct(f">{2 + len(item_shape)}I")
    if len(content) < header.size:
        raise DataError(f"{file} is cut short: it has {len(content)} bytes")
    magic, count, *shape = header.unpack_from(content)
    if magic != 0x801 + len(item_shape) or tuple(shape) != item_shape:
        holds = f"{SIDE}x{SIDE} images" if item_shape else "labels"
        raise DataError(f"{file} is not an idx file of {holds}")
    if count == 0:
        raise DataError(f"{file} holds no items")
    size = header.size + count * math.prod(item_shape)
    if len(content) != size:
        raise DataError(f"{file} is damaged: it has {len(content)} bytes, and should have {size}")
    return np.frombuffer(content, np.uint8, offset=header.size).reshape(count, *item_shape)


def _unpack_debian_package() -> None:
    if not (shutil.which("apt-get") and shutil.which("dpkg")):
        raise DataError(f"Fashion-MNIST was not found.\n{WHERE_TO_GET}")
    print(f"Fetching Debian's {DEBIAN_PACKAGE} into {UNPACKED_PACKAGE}", file=sys.stderr)
    UNPACKED_PACKAGE.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=UNPACKED_PACKAGE.parent) as name:
        scratch = Path(name)

        def run(*command: str | Path) -> None:
            subprocess.run(command, cwd=scratch, check=True, capture_output=True, text=True)

        # Package lists of our own: the system's may be empty or stale, and only root updates them.
        (scratch / "lists/partial").mkdir(parents=True)
        apt = ["apt-get", "-o", f"Dir::State::Lists={scratch}/lists", "-o", f"Dir::Cache={scratch}"]
        try:
            run(*apt, "update")
            run(*apt, "download", DEBIAN_PACKAGE)
            run("dpkg", "-x", *scratch.glob("*.deb"), "unpacked")
        except subprocess.CalledProcessError as error:
            reason = error.stderr.strip()
            raise DataError(f"cannot fetch {DEBIAN_PACKAGE}: {reason}\n{WHERE_TO_GET}") from None
        (scratch / "unpacked").rename(UNPACKED_PACKAGE)
