"""safetensors, `.npy`, `.npz` and MXNet 2.0's files, whatever their names."""

import ctypes
import io
import json
import os
import struct
import subprocess
import sys
import threading
import zipfile
from pathlib import Path

import mxnet as mx
import numpy as np
import pytest
from mxnet import gluon, nd

NATIVE = ["float16", "float32", "float64", "int8", "int32", "int64", "uint8", "bool"]
WIDENED = {"int16": "int32", "uint16": "int32", "uint32": "int64", "uint64": "int64"}
BFLOAT16 = np.dtype([("bfloat16", "<u2")])
SPARSE = np.array([[0, 1], [0, 0], [2, 3]], "float32")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def raw_npy(header, data=b""):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + data


def zipped(members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def npz(arrays, compression=zipfile.ZIP_STORED):
    return zipped({f"{name}.npy": npy(array) for name, array in arrays.items()}, compression)


def raw_safetensors(header, data=b"", length=0):
    text = json.dumps(header).encode().ljust(length)
    return struct.pack("<Q", len(text)) + text + data


def one_tensor(dtype, shape, data, **options):
    header = {"w": {"dtype": dtype, "shape": shape, "data_offsets": [0, len(data)]}}
    return raw_safetensors(header, data, **options)


def safetensors(arrays):
    header, data = {}, b""
    for name, array in arrays.items():
        kind = array.dtype.kind.upper()
        dtype = "BOOL" if kind == "B" else f"{kind}{8 * array.itemsize}"
        offsets = [len(data), len(data) + array.nbytes]
        header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": offsets}
        data += array.astype(array.dtype.newbyteorder("<")).tobytes()
    return raw_safetensors(header, data)


WRITERS = {
    "safetensors": safetensors,
    "npz": npz,
    "compressed": lambda arrays: npz(arrays, zipfile.ZIP_DEFLATED),
}


def load(content):
    Path("model.params").write_bytes(content)
    return nd.load("model.params")


def assert_same(loaded, expected):
    assert loaded.shape == expected.shape
    assert np.dtype(loaded.dtype) == WIDENED.get(expected.dtype.name, expected.dtype.name)
    assert loaded.asnumpy().tolist() == expected.tolist()


def random_arrays(random, dtypes):
    arrays = {}
    for dtype in map(np.dtype, dtypes):
        shape = random.integers(0, 5, random.integers(0, 5))
        if dtype.kind in "iu":
            limits = np.iinfo(dtype)
            values = random.integers(limits.min, min(limits.max, 2**63 - 1), shape, dtype, True)
        else:
            values = random.integers(-1, 2, shape) * random.random(shape)
        order = str(random.choice(["<", ">"]))
        array = np.array(values, dtype.newbyteorder(order), order=str(random.choice(["C", "F"])))
        arrays[f'größe/"{dtype}"'] = array
    return arrays


@pytest.mark.parametrize("format", WRITERS)
def test_every_type_order_and_shape_loads(format):
    random = np.random.default_rng(0)
    for _ in range(15):
        arrays = random_arrays(random, [*NATIVE, *WIDENED])
        content = WRITERS[format](arrays)
        with mx.np_shape(True):
            for loaded in (load(content), nd.load_frombuffer(content)):
                assert loaded.keys() == arrays.keys()
                for name, array in arrays.items():
                    assert_same(loaded[name], array)


def test_npy_is_a_list_of_one():
    array = np.asfortranarray(np.arange(60_000, dtype=">i4").reshape(20, 1, 30, 100))
    [loaded] = load(npy(array))
    assert_same(loaded, array)
    [old] = load(raw_npy("{'descr': '|u1', 'fortran_order': False, 'shape': (1L, 2L), }", b"ab"))
    assert old.asnumpy().tolist() == [[97, 98]]


@pytest.mark.parametrize("format", WRITERS)
def test_a_scalar_has_one_element_without_numpy_shapes(format):
    content = WRITERS[format]({"steps": np.array(7)})
    assert load(content)["steps"].asnumpy().tolist() == [7]
    with mx.util.np_shape(True), mx.util.np_array(True):
        loaded = mx.npx.load("model.params")["steps"]
        assert isinstance(loaded, mx.np.ndarray) and loaded.shape == () and loaded.item() == 7


def test_narrow_floats_and_stray_bools():
    def values(content):
        return load(content)["w"].astype("float32").asnumpy()

    bits = np.array([0x3FC0, 0xC000], "<u2")
    assert values(one_tensor("BF16", [2], bits.tobytes())).tolist() == [1.5, -2]
    assert values(npz({"w": bits.view(BFLOAT16)})).tolist() == [1.5, -2]
    e4m3 = values(one_tensor("F8_E4M3", [5], bytes([0x01, 0x38, 0x7E, 0xC0, 0x7F])))
    np.testing.assert_array_equal(e4m3, [2**-9, 1, 448, -2, np.nan])
    e5m2 = values(one_tensor("F8_E5M2", [4], bytes([0x01, 0x3C, 0x7B, 0xFC])))
    assert e5m2.tolist() == [2**-16, 1, 57344, -np.inf]
    assert values(one_tensor("BOOL", [3], bytes([0, 1, 7]))).tolist() == [0, 1, 1]


@pytest.mark.parametrize("length", [0x112, 0x280, 0x8B1F])
def test_a_header_length_is_not_taken_for_a_magic_number(length):
    assert load(one_tensor("U8", [1], b"\5", length=length))["w"].asscalar() == 5


@pytest.mark.parametrize("format", WRITERS)
def test_a_pipe_is_read(format):
    array = np.arange(50_000, dtype="float32")
    os.mkfifo("pipe")
    writer = threading.Thread(target=Path("pipe").write_bytes, args=[WRITERS[format]({"w": array})])
    writer.start()
    assert_same(nd.load("pipe")["w"], array)
    writer.join()


def sparse_members(prefix, format, **parts):
    # MXNet 2.0 writes this very header, which is no dictionary.
    header = f"{{'descr': '|s{len(format)}{{'descr': '<i8', 'fortran_order': False, 'shape': (), }}"
    members = {f"{prefix}{name}.npy": npy(np.asarray(part)) for name, part in parts.items()}
    return members | {f"{prefix}format.npy": raw_npy(header, format.encode())}


def csr_members(prefix, **changes):
    parts = {"data": np.float32([1, 2, 3]), "indptr": [0, 1, 1, 3], "indices": [1, 0, 1]}
    return sparse_members(prefix, "csr", **{**parts, "shape": [3, 2], **changes})


def test_sparse_arrays_of_mxnet_2():
    rows = sparse_members("a/r/", "row_sparse", data=SPARSE[[0, 2]], indices=[0, 2], shape=[3, 2])
    none = np.zeros(0, "int64")
    unfilled = csr_members("z/", data=np.float32([]), indptr=none, indices=none)
    loaded = load(zipped(csr_members("c/") | rows | unfilled | {"arr_0.npy": npy(SPARSE)}))
    stypes = {"c": "csr", "a/r": "row_sparse", "z": "csr", "arr_0": "default"}
    assert {name: array.stype for name, array in loaded.items()} == stypes
    for name, array in loaded.items():
        assert_same(array, SPARSE * (name != "z"))


def test_a_matrix_of_scipy():
    members = csr_members("", indices=np.int32([1, 1, 0]), data=np.float32([1, 3, 2]))
    members |= {"format.npy": npy(np.array(b"csr")), "_is_array.npy": npy(np.array(True))}
    assert_same(load(zipped(members))[""], SPARSE)


def test_arrays_that_only_have_the_names_of_sparse_parts():
    names = ["data", "indices", "shape", "format"]
    assert list(load(npz(dict.fromkeys(names, SPARSE)))) == names


def test_the_integers_of_mxnet_2_in_the_old_format():
    record = struct.pack("<Iiiqiii2h", 0xF993FAC9, 0, 1, 2, 1, 0, 8, -1, 2)
    [loaded] = load(struct.pack("<3Q", 0x112, 0, 1) + record + bytes(8))
    assert_same(loaded, np.int16([-1, 2]))


def claiming(size, content):
    """The zip file, whose directory gives its one member another size."""
    place = content.rindex(b"PK\1\2") + 24
    return content[:place] + struct.pack("<I", size) + content[place + 4 :]


def w_with_header(descr="'<f4'", shape="(1,)"):
    header = f"{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}"
    return zipped({"w.npy": raw_npy(header, bytes(4))})


NOISE = zipped({"w.npy": np.random.default_rng(0).bytes(1 << 20)}, zipfile.ZIP_DEFLATED)
REFUSED = {
    '"w": it holds pickled': npz({"w": np.array([{}])}),
    '"w": it holds text': npz({"w": np.array(["a"])}),
    '"w": .*no type .*c16': npz({"w": np.array([1j])}),
    '"w": .*no type .*M8': npz({"w": np.array([1], "datetime64[s]")}),
    '"w": .*no type .*"x"': npz({"w": np.zeros(1, [("x", "f4")])}),
    '"w": .*no type .*C64': one_tensor("C64", [1], bytes(8)),
    '"w": it holds 9223372036854775808': safetensors({"w": np.uint64([2**63])}),
    '"w": it is cut short: 4398046511104': w_with_header(shape=f"({2**40},)"),
    '"w": .*too large': w_with_header(shape=f"({2**40}, {2**40})"),
    '"w": .*at most 32': w_with_header(shape=str((1,) * 33)),
    '"w": its header is malformed.*-1': w_with_header(shape="(-1,)"),
    '"w": its header is malformed': w_with_header(descr="[" * 4000 + "]" * 4000),
    '"w": its header .* limit is 10000': w_with_header(descr=" " * 20_000),
    '"w": 2 more bytes': w_with_header(descr="'<f2'"),
    '"w": it is compressed with': npz({"w": SPARSE}, zipfile.ZIP_BZIP2),
    '"w": .*checksum': npz({"w": np.uint8([*b"abc"])}).replace(b"abc", b"abd"),
    '"w": .*cannot unpack': claiming(1 << 30, npz({"w": SPARSE}, zipfile.ZIP_DEFLATED)),
    "limit of 512 MiB": claiming(1 << 30, NOISE),
    '"w" twice': npz({"w": SPARSE, "x": SPARSE}).replace(b"x.npy", b"w.npy"),
    '"w": .*malformed': zipped(csr_members("w/", indices=[1, 0, 2])),
    '"w": .*row starts': zipped(csr_members("w/", shape=[2**40, 2])),
    '"w": .*coo.*tocsr': zipped(sparse_members("w/", "coo", row=[0], data=[1.0], shape=[1, 1])),
    "PyTorch.*safetensors": zipped({"model/data.pkl": b"\x80\2."}),
    "zip file that is damaged or cut short": npz({"w": SPARSE})[:-30],
    "cut short: its arrays": safetensors({"w": SPARSE})[:-1],
    "cut short: its header": struct.pack("<Q", 2**31) + b"{}",
    "1 more bytes": safetensors({"w": SPARSE}) + b"\0",
    "header is malformed": one_tensor("F32", [2**40], bytes(4)),
    "zero byte": safetensors({"a\0b": SPARSE}),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_bad_file_is_named_with_its_array(message):
    with pytest.raises(mx.MXNetError, match=f"cannot load model.params: .*{message}"):
        load(REFUSED[message])


def test_a_damaged_file_is_an_error_or_no_larger_than_it_was():
    random = np.random.default_rng(1)
    arrays = {"a": SPARSE.T, "b": np.int16([1, 2])}
    files = [*(write(arrays) for write in WRITERS.values()), npy(SPARSE), zipped(csr_members("c/"))]
    for content in files:
        for _ in range(600):
            damaged = np.frombuffer(content, "uint8").copy()
            damaged[random.integers(len(content), size=2)] = random.choice([*b"\0\1\xff19,["], 2)
            try:
                loaded = nd.load_frombuffer(damaged.tobytes())
            except mx.MXNetError as error:
                assert "panicked" not in str(error)
                continue
            arrays = loaded.values() if isinstance(loaded, dict) else loaded
            assert sum(np.prod(array.shape) for array in arrays) <= len(content)
        for length in range(len(content)):
            with pytest.raises(mx.MXNetError):
                nd.load_frombuffer(content[:length])


def header_of(path):
    content = Path(path).read_bytes()
    [length] = struct.unpack_from("<Q", content)
    return json.loads(content[8 : 8 + length]), content[8 + length :]


def test_the_name_chooses_safetensors():
    random = np.random.default_rng(2)
    for _ in range(10):
        arrays = {
            k: v.astype(v.dtype.name, order="C") for k, v in random_arrays(random, NATIVE).items()
        }
        with mx.np_shape(True):
            nd.save("m.safetensors", load(npz(arrays)))
            loaded = nd.load("m.safetensors")
            header, data = header_of("m.safetensors")
            assert header.keys() == arrays.keys()
            for name, array in arrays.items():
                start, end = header[name]["data_offsets"]
                assert data[start:end] == array.tobytes() and start % array.itemsize == 0
                assert_same(loaded[name], array)


def test_lists_views_and_sparse_arrays_come_back_from_safetensors():
    dense = nd.array(SPARSE)
    arrays = [dense.astype("int8"), dense, dense, dense[1:], *(dense + i for i in range(8))]
    arrays += [dense.tostype("csr"), dense.tostype("row_sparse"), nd.zeros((3, 2), stype="csr")]
    nd.save("m.safetensors", arrays)
    loaded = nd.load("m.safetensors")
    assert [array.stype for array in loaded] == [array.stype for array in arrays]
    for array, expected in zip(loaded, arrays, strict=True):
        assert_same(array, expected.asnumpy())
    header, data = header_of("m.safetensors")
    assert data[slice(*header["arr_12"]["data_offsets"])] == SPARSE.tobytes()
    nd.save("m.safetensors", {"arr_0": dense})
    assert list(nd.load("m.safetensors")) == ["arr_0"]
    nd.save("m.safetensors", [])
    assert nd.load("m.safetensors") == []


def test_a_c_program_may_load_a_sparse_array_with_its_first_call():
    nd.save("m.safetensors", [nd.array(SPARSE).tostype("csr")])
    program = """
import ctypes, sys
results = [ctypes.byref(ctypes.c_void_p()) for _ in range(4)]
sys.exit(ctypes.CDLL(sys.argv[1]).MXNDArrayLoad(b"m.safetensors", *results))
"""
    subprocess.run([sys.executable, "-c", program, mx.base._LIB._name], check=True)


def test_a_refused_save_leaves_the_former_file():
    nd.save("m.safetensors", {"w": nd.ones(1)})
    vast = nd.sparse.zeros("row_sparse", (10**6, 10**6))
    for name, array in {"__metadata__": nd.ones(1), "vast": vast}.items():
        with pytest.raises(mx.MXNetError, match=f'cannot save m.safetensors: array "{name}"'):
            nd.save("m.safetensors", {name: array})
    assert list(nd.load("m.safetensors")) == ["w"] and os.listdir() == ["m.safetensors"]


def tied_network():
    net = gluon.nn.HybridSequential()
    first = gluon.nn.Dense(2, in_units=2)
    net.add(first, gluon.nn.BatchNorm(), gluon.nn.Dense(2, in_units=2, params=first.params))
    return net


def test_gluon_saves_and_loads_them():
    net, data = tied_network(), nd.array(SPARSE)
    net.initialize()
    net.hybridize()
    expected = net(data).asnumpy()
    for deduplicate in (False, True):
        net.save_parameters("m.safetensors", deduplicate)
        copy = tied_network()
        copy.load_parameters("m.safetensors")
        np.testing.assert_allclose(copy(data).asnumpy(), expected, rtol=1e-5)
    net.export("m")
    arrays = {name: array.asnumpy() for name, array in nd.load("m-0000.params").items()}
    for write in WRITERS.values():
        Path("weights").write_bytes(write(arrays))
        copy = gluon.SymbolBlock.imports("m-symbol.json", "data", "weights")
        np.testing.assert_allclose(copy(data).asnumpy(), expected, rtol=1e-5)


@pytest.mark.parametrize("prefix", ["arg:", ""])
@pytest.mark.parametrize("format", WRITERS)
def test_the_c_predictor_takes_them(format, prefix):
    graph = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=3, no_bias=True, name="fc")
    saved, library = WRITERS[format]({f"{prefix}fc_weight": SPARSE}), mx.base._LIB
    predictor, result = ctypes.c_void_p(), (ctypes.c_float * 3)()
    pair = ctypes.c_uint * 2
    model = (graph.tojson().encode(), saved, len(saved), 1, 0)
    inputs = (1, mx.base.c_str_array(["data"]), pair(0, 2), pair(1, 2))
    assert library.MXPredCreate(*model, *inputs, ctypes.byref(predictor)) == 0
    assert library.MXPredSetInput(predictor, b"data", (ctypes.c_float * 2)(1, 1), 2) == 0
    assert library.MXPredForward(predictor) == library.MXPredGetOutput(predictor, 0, result, 3) == 0
    library.MXPredFree(predictor)
    assert list(result) == [1, 0, 5]


def test_load_parameters_falls_back_from_numpy_shapes():
    net = tied_network()
    net.initialize()
    net(nd.array(SPARSE))
    net.save_parameters("m.params")
    with mx.util.np_shape(True), mx.util.np_array(True):
        copy = tied_network()
        copy.load_parameters("m.params")
        loaded = copy[0].weight.data().asnumpy()
    assert loaded.tolist() == net[0].weight.data().asnumpy().tolist()
