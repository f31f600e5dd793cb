"""Writes valid inputs for each fuzz target into `FOLDER/TARGET`. Usage: fuzz_seeds.py FOLDER"""

import sys
from pathlib import Path

import mxnet as mx
import numpy as np

from support import ROOT, observe
from support.tables import cases_in, plugin_test_modules


def write_operators(corpus):
    cases = {case.op: case for module in plugin_test_modules() for case in cases_in(module)}
    for name, case in cases.items():
        lines = [name, *(f"{key}={value}" for key, value in case.attrs.items())]
        (corpus / "attributes" / name).write_text("\n".join(lines))
        shapes = [array.shape for array in case.arrays()]
        inputs = [mx.sym.var(f"in{index}", shape=shape) for index, shape in enumerate(shapes)]
        call = observe.Call(name, shapes, case.attrs, case.train, case.np_shape, case.seed)
        json = observe.symbol_of(call, inputs).tojson()
        (corpus / "symbol_json" / name).write_text(" ".join(json.split()))


def write_numpy_files(folder):
    dense = {"a": np.eye(2, 3, dtype=">u2", order="F"), "b": np.array(True)}
    np.save(folder / "array.npy", dense["a"])
    np.savez(folder / "stored.npz", **dense)
    np.savez_compressed(folder / "compressed.npz", **dense)
    rows = {"data": [[1.0]], "indices": [1], "shape": [2, 1], "format": b"row_sparse"}
    np.savez(folder / "row_sparse.npz", **{f"w/{name}": part for name, part in rows.items()})
    np.savez(
        folder / "csr.npz",
        **rows | {"data": [1.0], "indptr": [0, 0, 1], "indices": [0], "format": b"csr"},
    )


def main():
    corpus = Path(sys.argv[1])
    for target in (ROOT / "fuzz/fuzz_targets").iterdir():
        (corpus / target.stem).mkdir(parents=True, exist_ok=True)
    write_operators(corpus)
    loop = mx.sym.contrib.foreach(lambda x, s: (x + s, s), mx.sym.var("x"), mx.sym.var("s"))
    loop[0].save(str(corpus / "symbol_json/loop"))
    for storage in ("default", "csr", "row_sparse"):
        arrays = {"a": mx.nd.eye(3).tostype(storage), "b": mx.nd.ones(2, dtype="int8")}
        mx.nd.save(str(corpus / "params" / storage), arrays)
        mx.nd.save(str(corpus / "params" / f"{storage}.safetensors"), list(arrays.values()))
    write_numpy_files(corpus / "params")
    writer = mx.recordio.MXRecordIO(str(corpus / "recordio/records"), "w")
    for record in (b"", b"abcde", b"1234" + (0xCED7230A).to_bytes(4, "little") + b"5"):
        writer.write(record)
    writer.close()
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        text = "A title\r\n1 qid:3 0:1.5 7:-2e3 # remark\n\n-1 999:nan 4:1\n"
        (corpus / "libsvm" / encoding).write_text(text, encoding)


if __name__ == "__main__":
    main()
