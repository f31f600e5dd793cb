"""The forms of a path: patterns, options, pipes, and files that are something else."""

import bz2
import contextlib
import gzip
import io
import lzma
import os
import zipfile
from pathlib import Path

import mxnet as mx
import numpy as np
import pytest


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(name, path, epochs=1, **options):
    options[{"CSVIter": "data_csv", "LibSVMIter": "data_libsvm"}[name]] = path
    batches, rows = getattr(mx.io, name)(data_shape=(2,), batch_size=1, **options), []
    for _ in range(epochs):
        rows += [[b.label[0].asscalar(), *b.data[0].asnumpy()[0]] for b in batches]
        batches.reset()
    return rows


@pytest.mark.parametrize(
    "content, path",
    [
        ("1,2\n", "file://{}/a"),
        ("1,2\n", "file://localhost{}/a"),
        ("1,2\n", "{}/[a-c]+"),
        ("1,2\n", "{}/ab?"),
        ("1,2\n", "empty;a?format=csv#cache"),
        ("1  2\n", "a?delimiter= "),
        ("1;9;2;8\n", "a?delimiter=;&weight_column=3&label_column=1"),
        ("ann,1,2\n", "a?label_column=0"),
    ],
)
def test_the_forms_of_a_csv_path(tmp_path, content, path):
    Path("a").write_text(content)
    Path("empty").touch()
    assert read("CSVIter", path.format(tmp_path)) == [[0, 1, 2]]


@pytest.mark.parametrize(
    "content, options",
    [
        ("1 1:5\n-1 2:6\n", "?format=libsvm&indexing_mode=1"),
        ("1 1:5\n-1 2:6\n", "?indexing_mode=-1"),
        ("1 0:5\n-1 1:6\n", "?indexing_mode=-1"),
        ("1:0.5 0:5\n-1:2 qid:3 1:6\n", ""),
    ],
)
def test_libsvm_options_and_weights(content, options):
    Path("a").write_text(content)
    assert read("LibSVMIter", "a" + options) == [[1, 5, 0], [-1, 0, 6]]


def test_all_parts_count_from_the_same_index():
    Path("a").write_text("1 0:5\n" * 2 + "1 1:6\n")
    part = {"num_parts": 2, "part_index": 1}
    assert read("LibSVMIter", "a?indexing_mode=-1", **part) == [[1, 0, 6]]


@pytest.mark.parametrize("name", ["a#1", "a?b=c", "a;b", "a (1)*"])
def test_a_files_own_name_may_hold_any_mark(name):
    Path(name).write_text("1,2\n")
    assert read("CSVIter", name) == read("CSVIter", name + "?format=csv") == [[0, 1, 2]]


@pytest.mark.parametrize(
    "path, cause",
    [
        ("a?delimeter=,", "unknown option delimeter"),
        ("a?format=libsvm", "unknown option format"),
        ("a?label_column=x", "label_column cannot be 'x'"),
        ("*.csv", "regular expression"),
        ("b?format=csv", "b: No such file"),
        ("/dev/zero", "not a regular file"),
    ],
)
def test_a_bad_path_is_explained(path, cause):
    Path("a").write_text("1,2\n")
    with pytest.raises(mx.MXNetError, match=cause):
        read("CSVIter", path)


@contextlib.contextmanager
def piped(content):
    reading, writing = os.pipe()
    os.write(writing, content)
    os.close(writing)
    yield f"/dev/fd/{reading}"
    os.close(reading)


def test_a_pipe_serves_every_epoch():
    with piped(b"a,b\n1,2\n3,4\n") as path:
        assert read("CSVIter", path, epochs=2) == [[0, 1, 2], [0, 3, 4]] * 2


def test_records_are_read_from_a_pipe():
    records, writer = [b"a", b"", bytes(9001), b"last"], mx.recordio.MXRecordIO("a.rec", "w")
    for record in records:
        writer.write(record)
    with piped(Path("a.rec").read_bytes()) as path:
        assert list(iter(mx.recordio.MXRecordIO(path, "r").read, None)) == records


READERS = [
    mx.nd.load,
    mx.sym.load,
    mx.image.imread,
    lambda path: read("CSVIter", path),
    lambda path: read("LibSVMIter", path),
    lambda path: mx.recordio.MXRecordIO(path, "r"),
    lambda path: mx.io.MNISTIter(image=path, label=path),
    lambda path: mx.io.ImageRecordIter(path_imgrec=path, data_shape=(3, 1, 1), batch_size=1),
]


def zipped(name):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(name, "1,2\n")
    return file.getvalue()


def npy():
    np.save(file := io.BytesIO(), [1, 2])
    return file.getvalue()


FOREIGN = {
    "gzip": gzip.compress(b"1,2\n"),
    "bzip2": bz2.compress(b"1,2\n"),
    "xz": lzma.compress(b"1,2\n"),
    "zip archive": zipped("a.csv"),
    "workbook": zipped("[Content_Types].xml"),
    "MXNet 2.0": zipped("weight.npy"),
    "NumPy": npy(),
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\n",
    "web page": b"\n<!DOCTYPE html>",
}


@pytest.mark.parametrize("kind", FOREIGN)
def test_every_reader_names_a_file_of_another_kind(kind):
    Path("other").write_bytes(FOREIGN[kind])
    # The first reader, nd.load, takes NumPy's formats.
    for reader in READERS[kind in ("MXNet 2.0", "NumPy") :]:
        with pytest.raises(mx.MXNetError, match=f"other: it is .*{kind}"):
            reader("other")


def test_every_reader_and_writer_names_a_remote_path():
    writers = [
        lambda path: mx.nd.save(path, []),
        mx.sym.var("x").save,
        lambda path: mx.recordio.MXRecordIO(path, "w"),
    ]
    for use in READERS + writers:
        with pytest.raises(mx.MXNetError, match="hdfs:///a: it is a remote path"):
            use("hdfs:///a")
