"""CSVIter, LibSVMIter and MNISTIter, and what all iterators share."""

import ctypes
import struct

import mxnet as mx
import numpy as np
import pytest

from support import STOCK


def signatures():
    library, count = mx.base._LIB, ctypes.c_uint()
    creators = ctypes.POINTER(ctypes.c_void_p)()
    library.MXListDataIters(ctypes.byref(count), ctypes.byref(creators))
    found = {}
    for creator in creators[: count.value]:
        name, doc = ctypes.c_char_p(), ctypes.c_char_p()
        names, types, docs = (ctypes.POINTER(ctypes.c_char_p)() for _ in range(3))
        results = map(ctypes.byref, (name, doc, count, names, types, docs))
        library.MXDataIterGetIterInfo(ctypes.c_void_p(creator), *results)
        found[name.value] = list(zip(names[: count.value], types[: count.value], strict=True))
    return found


def test_every_iterator_has_stocks_parameters():
    ours = signatures()
    for name, parameters in STOCK.call(signatures).items():
        assert ours[name] == parameters, name


def contents(array):
    is_sparse = array.stype == "csr"
    parts = [array.data, array.indices, array.indptr] if is_sparse else [array]
    values = [part.asnumpy().tolist() for part in parts]
    return (array.stype, array.shape), array.dtype, values if is_sparse else values[0]


def epochs(name, count=3, **options):
    batches, seen = getattr(mx.io, name)(**options), []
    for _ in range(count):
        seen.append([])
        for batch in batches:
            arrays = [contents(array) for array in batch.data + batch.label]
            seen[-1].append(
                (*arrays, batch.pad, None if name == "MNISTIter" else list(batch.index))
            )
        batches.reset()
    return seen


def like_stock(name, **options):
    ours = epochs(name, **options)
    assert ours == STOCK.call(epochs, name, **options)
    return ours


def written(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return str(path)


def table(path, rows, separator=","):
    return written(path, "".join(separator.join(map(str, row)) + "\n" for row in rows))


@pytest.mark.parametrize("round_batch", [True, False])
@pytest.mark.parametrize(
    "count, width, size, dtype", [(7, 6, 3, "float32"), (6, 2, 3, "int32"), (9, 8192, 4, "int64")]
)
def test_csv_epochs_are_stocks(tmp_path, round_batch, count, width, size, dtype):
    rows = np.arange(count * width).reshape(count, width).astype(dtype)
    data = {"data_csv": table(tmp_path / "x.csv", rows), "data_shape": (2, width // 2)}
    options = {**data, "batch_size": size, "round_batch": round_batch, "dtype": dtype}
    labels = table(tmp_path / "y.csv", rows[:, :2])
    like_stock("CSVIter", **options, label_csv=labels, label_shape=(2,))
    like_stock("CSVIter", **options, count=1)


def read_csv(path, width=2, **options):
    batches = mx.io.CSVIter(data_csv=path, data_shape=(width,), batch_size=1, **options)
    return [batch.data[0].asnumpy()[0].tolist() for batch in batches]


@pytest.mark.parametrize(
    "content",
    [
        "1.5,-2\r3,4",
        "1.5;-2\n3;4\n",
        "1.5\t-2\n3\t4\n",
        " 1.5 ,\t-2 \n+3, 4e0\n",
        '"1.5","-2"\n"3","4"\n',
        "1.5,-2,\n,,\n\n3,4,,\n",
        "1.5,\N{MINUS SIGN}2\n3,4\n",
        "Results of 2024\n\nwidth,height\n1.5,-2\n3,4\n",
        "# 1,2\n1.5,-2\n3,4\n",
        "höhe,breite\n1.5,-2\n3,4\n".encode("cp1252"),
        "1.5\t-2\r\n3\t4\r\n".encode("utf-16"),
        "sep=;\n1,5;-2\n3;4,0e0\n",
        "1,500;-2,000\n3,000;4,000\n",
        "1,500\t-2\n3\t4,0\n",
        '"1,5",-2\n3,4\n',
        "2024 results\n2024-01-31\nid,2019\nkg,m\n1.5,-2\n3,4\n",
        *(f"{header}\n1.5,-2\n3,4\n" for header in ["0,label", ",0", "1st,2nd", "%,#", "inf,sup"]),
        "Длины;Ширины\n".encode("cp1251") + b"1,5;-2\n3;4\n",
        "幅,高さ\n1.5,-2\n3,4\n".encode("shift_jis"),
    ],
    ids=repr,
)
def test_csv_as_people_save_it(tmp_path, content):
    assert read_csv(written(tmp_path / "x.csv", content)) == [[1.5, -2], [3, 4]]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_csv_numbers_are_the_nearest_floats(tmp_path, dtype):
    rng = np.random.default_rng(0)
    fields = [f"{rng.normal() * 10 ** (i % 7):.{i % 19}f}" for i in range(3000)]
    [row] = read_csv(table(tmp_path / "x.csv", [fields]), len(fields), dtype=dtype)
    assert row == np.array(fields, "float64").astype(dtype).tolist()


def test_csv_numbers_with_exponents_are_the_nearest_floats(tmp_path):
    # Each lies just above a tie between two float32s, which is its nearest float64.
    fields = ["1.00000005960464477539062500001e0", "7.006492321624085354618648e-46"]
    assert read_csv(table(tmp_path / "x.csv", [fields])) == [[1 + 2**-23, 2**-149]]


def test_csv_integers_beyond_float64_are_exact(tmp_path):
    fields = [2**53 + 1, -(2**63)]
    assert read_csv(table(tmp_path / "x.csv", [fields]), dtype="int64") == [fields]


def test_csv_warns_once_of_a_header(tmp_path, capfd):
    path = written(tmp_path / "x.csv", "a,b\n1,2\n")
    epochs("CSVIter", data_csv=path, data_shape=(2,), batch_size=1)
    assert capfd.readouterr().err.count("x.csv, line 1: skipping 'a,b'") == 1


def test_pandas_header_of_numbers_is_read_with_a_warning(tmp_path, capfd):
    assert read_csv(written(tmp_path / "x.csv", "0,1,2\n5,6,7\n"), 3) == [[0, 1, 2], [5, 6, 7]]
    assert "x.csv, line 1: '0,1,2' is read as data, but looks like" in capfd.readouterr().err
    assert read_csv(written(tmp_path / "x.csv", "a,b,c\n0,1,2\n"), 3) == [[0, 1, 2]]
    assert "looks like" not in capfd.readouterr().err


def test_a_decimal_mark_that_the_file_does_not_tell_can_be_given(tmp_path):
    assert read_csv(written(tmp_path / "x.csv", "1,125\t2\n") + "?decimal=,") == [[1.125, 2]]
    assert read_csv(written(tmp_path / "x.csv", "1,5\n2\n") + "?decimal=,", 1) == [[1.5], [2]]


@pytest.mark.parametrize("separator, mark", [",.", ";.", ";,", "\t.", "\t,"])
def test_random_tables_read_alike_in_every_dialect(tmp_path, separator, mark):
    rng = np.random.default_rng(1)
    for places in range(7):
        texts = [[f"{x:.{places}f}" for x in row] for row in rng.normal(0, 2, (6, 3))]
        header = rng.choice(["x", "id", "höhe", "2019", "400nm"], 2).tolist()
        rows = [["label", *header], *([text.replace(".", mark) for text in row] for row in texts)]
        read = read_csv(table(tmp_path / "x.csv", rows, separator), 3, dtype="float64")
        assert read == np.array(texts, "float64").tolist()


@pytest.mark.parametrize(
    "content, dtype, message",
    [
        ("1,2\r\n\r\n3,x\r\n", "float32", "line 3: column 2: 'x'"),
        ("1,x\n3,4\n", "float32", "line 1: column 2"),
        ("#DIV/0!,2\n3,4\n", "float32", "line 1: column 1"),
        ("NA,NA\n3,4\n", "float32", "line 1: column 1"),
        ("a,b\n1,2\na,b\n", "float32", "line 3"),
        ("a,b\nc,d\n", "float32", "line 1"),
        ("1,2\n,2\n", "float32", "line 2: column 1: a number is missing"),
        ("1,2\n1,2,3\n", "float32", "line 2: the row has 3 numbers"),
        ("1,5;2\n1.234;5\n", "float32", "line 2: .*has decimal commas"),
        ("1.234;5\n1,5;2\n", "float32", "line 1: .*has decimal commas"),
        ("1.234,5;2\n", "float32", "line 1: .*between thousands"),
        ("0.5;2\n1,234;5\n", "float32", "line 2: .*between thousands"),
        ("1,234\t5\n", "float32", "line 1: .*decimal=,"),
        ("1,000;2\n", "int32", "line 1: .*between thousands"),
        ("a,b\nx,2\n3,4\n", "float32", "line 2: column 1"),
        (",2\n3,4\n", "float32", "line 1: column 1: a number is missing"),
        ('1,2\n"3,000",4\n', "float32", "line 2: column 1: '3,000' .*between thousands"),
        ("1;2\n3,4\n", "float32", "line 2"),
        ("1 2\n", "float32", "line 1: .*delimiter= "),
        (",5,7\n3,4\n", "float32", "line 1: column 1: a number is missing"),
        ("about 1,-2.5\n3,4\n", "float32", "line 1: column 1"),
        ("1,1e39\n", "float32", "line 1: column 2"),
        ("1e309,1\n", "float64", "line 1: column 1"),
        ("1,70000\n", "float16", "line 1: column 2"),
        ("1,2.5\n", "int32", "line 1: column 2"),
        ("1,2147483648\n", "int32", "line 1: column 2"),
        ("1,256\n", "uint8", "line 1: column 2"),
        ("\n\n", "float32", "has no examples"),
    ],
)
def test_a_bad_csv_row_is_named(tmp_path, content, dtype, message):
    with pytest.raises(mx.MXNetError, match=f"x.csv,? {message}"):
        read_csv(written(tmp_path / "x.csv", content), dtype=dtype)


@pytest.mark.parametrize(
    "labels, message", [("1\n", "x.csv, line 2"), ("1\n2\n3\n", "y.csv, line 3")]
)
def test_data_and_labels_must_have_as_many_rows(tmp_path, labels, message):
    data, labels = written(tmp_path / "x.csv", "1,2\n3,4\n"), written(tmp_path / "y.csv", labels)
    with pytest.raises(mx.MXNetError, match=message):
        read_csv(data, label_csv=labels)


def test_a_folder_is_read_in_the_order_of_its_names(tmp_path):
    for name, content in {"b": "a,b\n3,4", "a": "a,b\n1,2", ".hidden": "junk", "c": ""}.items():
        written(tmp_path / name, content)
    assert read_csv(str(tmp_path)) == [[1, 2], [3, 4]]


@pytest.mark.parametrize("round_batch", [True, False])
def test_data_smaller_than_a_batch_is_repeated(tmp_path, round_batch):
    options = {"data_shape": (1,), "batch_size": 6, "round_batch": round_batch}
    for epoch in epochs("CSVIter", data_csv=written(tmp_path / "x.csv", "1\n2\n"), **options):
        [(data, _, pad, index)] = epoch
        assert (data[2], pad, index) == ([[1], [2]] * 3, 4, [0, 1] * 3)


def sparse_rows(path, count, width, seed=0):
    rng = np.random.default_rng(seed)
    pairs = [sorted(rng.choice(width, rng.integers(1, width), replace=False)) for _ in range(count)]
    return table(
        path, [[i, *(f"{j}:{i + j / 4}" for j in row)] for i, row in enumerate(pairs)], " "
    )


@pytest.mark.parametrize("parts, part", [(1, 0), (3, 0), (3, 1), (3, 2), (7, 4)])
def test_libsvm_epochs_and_parts_are_stocks(tmp_path, parts, part):
    data = {"data_libsvm": sparse_rows(tmp_path / "x.svm", 50, 6), "data_shape": (6,)}
    like_stock("LibSVMIter", **data, batch_size=4, num_parts=parts, part_index=part)


def test_libsvm_labels_stay_with_their_rows_in_every_part(tmp_path):
    options = {
        "data_libsvm": sparse_rows(tmp_path / "x.svm", 40, 9),
        "data_shape": (9,),
        "label_libsvm": sparse_rows(tmp_path / "y.svm", 40, 3, seed=1),
        "label_shape": (3,),
        "batch_size": 1,
    }
    whole = [batch[:2] for batch in like_stock("LibSVMIter", count=1, **options)[0]]
    parts = [epochs("LibSVMIter", 1, **options, num_parts=3, part_index=i)[0] for i in range(3)]
    assert [batch[:2] for part in parts for batch in part] == whole


def read_libsvm(path, **options):
    batches = mx.io.LibSVMIter(data_libsvm=path, data_shape=(3,), batch_size=1, **options)
    return [[b.label[0].asscalar(), *contents(b.data[0])[2][:2]] for b in batches]


def test_libsvm_as_people_save_it(tmp_path):
    content = "\ufefflabel features\r\n# note\r\n+1 qid:7 2:5\t0:0.5 # why\r\n\r\n-1 \r\n"
    assert read_libsvm(written(tmp_path / "x.svm", content)) == [
        [1, [0.5, 5], [0, 2]],
        [-1, [], []],
    ]


@pytest.mark.parametrize(
    "row", ["1 3:1", "1 -1:1", "1 1:1 1:2", "1 1:", "1 1", "0:x 1:1", "1 1:1,5"]
)
def test_a_bad_libsvm_row_is_named_in_any_part(tmp_path, row):
    path = written(tmp_path / "x.svm", "1 0:1\n" * 30 + row)
    for options in ({}, {"num_parts": 2, "part_index": 1}):
        with pytest.raises(mx.MXNetError, match=r"x.svm, line 31"):
            read_libsvm(path, **options)


@pytest.fixture
def mnist(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=23 * 6, dtype="uint8").tobytes()
    return {
        "image": written(tmp_path / "images", struct.pack(">4I", 0x803, 23, 2, 3) + pixels),
        "label": written(tmp_path / "labels", struct.pack(">2I", 0x801, 23) + bytes(range(23))),
    }


@pytest.mark.parametrize("options", [{}, {"flat": True}, {"num_parts": 3, "part_index": 1}])
def test_mnist_epochs_are_stocks(mnist, options):
    like_stock("MNISTIter", **mnist, batch_size=4, shuffle=False, **options)


@pytest.mark.parametrize("seed", [0, 7, -1])
def test_mnist_is_shuffled_as_on_stock(mnist, seed):
    like_stock("MNISTIter", **mnist, batch_size=4, seed=seed)


def test_mnist_is_shuffled_once_by_its_seed(mnist):
    plain = epochs("MNISTIter", 1, **mnist, batch_size=1, shuffle=False)[0]
    first, second = epochs("MNISTIter", 2, **mnist, batch_size=1)
    assert first == second != plain and sorted(first, key=lambda batch: batch[1][2]) == plain
    assert epochs("MNISTIter", 1, **mnist, batch_size=1, seed=1)[0] != first


@pytest.mark.parametrize(
    "content, message",
    [
        (struct.pack(">4I", 0x803, *[2**32 - 1] * 3), "cut short"),
        (struct.pack(">4I", 0x803, 1, 1, 1) + b"x", "has 1 images"),
        (struct.pack(">2I", 0x801, 23) + bytes(23), "not an IDX file"),
        (b"\x1f\x8b" + bytes(30), "gunzip"),
    ],
)
def test_a_bad_mnist_file_is_named(mnist, tmp_path, content, message):
    with pytest.raises(mx.MXNetError, match=f"other.*{message}"):
        mx.io.MNISTIter(image=written(tmp_path / "other", content), label=mnist["label"])
