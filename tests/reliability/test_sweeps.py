"""Short runs of the scripts beside this file, and what longer ones have found."""

import ctypes
import functools
import json
import os
import struct
import subprocess
import sys
from pathlib import Path

import mxnet as mx
import pytest

from support import ROOT
from support.programs import run_script


@pytest.mark.parametrize(
    "command",
    [
        "sweep_operators.py --trials 25",
        "sweep_functions.py",
        "random_programs.py 0 150",
        "sweep_memory.py --cases 1 cast_storage take sort CTCLoss _contrib_box_nms _npi_svd",
        "sweep_scalars.py --cases 1 _adamw_update lamb_update_phase2 softmax broadcast_add take",
        "large_graphs.py --nodes 20000",
        "random_graphs.py 0 30",
        "random_graphs.py 30 40 --values nan",
        "random_graphs.py 40 50 --values inf",
        "soak.py --steps 1000 --predictions 8000",
    ],
)
def test_script(command):
    script, *options = command.split()
    env = os.environ | {"PYTHONPATH": f"{ROOT}/tests:{ROOT}/examples"}
    subprocess.run([sys.executable, Path(__file__).parent / script, *options], env=env, check=True)


def test_the_sweep_tells_each_kind_of_fault(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    import isolation

    monkeypatch.setattr(isolation, "BUSY_SECONDS", 0.2)
    trials = [
        os.getpid,
        lambda: os.kill(os.getpid(), 9),
        lambda: all(iter(lambda: True, False)),
        functools.partial(os.write, 2, b"panicked"),
    ]
    endings = [finding.split(" => ")[1] for finding in isolation.findings(trials)]
    assert endings == ["CRASH SIGKILL: ", "HANG: ", "FAULT: panicked"]


def test_a_kernel_that_runs_out_of_memory_is_an_error():
    script = """
        import isolation, pytest
        halves, numbers = mx.nd.ones(1 << 25, dtype="float16"), mx.nd.ones(1 << 24)
        isolation.limit_memory(80 << 20)
        for call in (lambda: mx.nd.random.normal_like(halves), lambda: mx.nd.argsort(numbers)):
            with pytest.raises(mx.MXNetError, match=r"\\w: out of memory"):
                call().wait_to_read()
        assert mx.nd.topk(numbers[:5], ret_typ="value").asscalar() == 1
    """
    run_script(script, PYTHONPATH=str(Path(__file__).parent))


def test_a_result_too_large_to_hold_is_an_error_and_no_panic():
    script = """
        import isolation, os, pytest, tempfile
        isolation.limit_memory(200 << 20)
        mx.set_np_shape(True)
        image, rows, bound = mx.nd.ones((2, 4, 6, 7)), mx.np.zeros((2**36, 0)), mx.nd.ones(1)
        wide = {"kernel": (3, 3), "pool_type": "avg", "pad": (2**31 - 1, 3)}
        calls = [
            lambda: mx.nd.Pooling(image, **wide),
            lambda: mx.nd.contrib.quantized_pooling(image.astype("int8"), -bound, bound, **wide)[0],
            lambda: mx.np.unique(rows, axis=0),
            lambda: mx.nd.np._internal.pad(mx.np.ones((2, 3)), pad_width=(2**63 - 1,), mode="edge"),
        ]
        log, stderr = tempfile.TemporaryFile(), os.dup(2)
        for call in calls:
            os.dup2(log.fileno(), 2)
            try:
                with pytest.raises(mx.MXNetError, match="out of memory|is too large"):
                    call().wait_to_read()
            finally:
                os.dup2(stderr, 2)
        assert log.tell() == 0
    """
    run_script(script, PYTHONPATH=str(Path(__file__).parent))


def test_a_long_axis_of_an_empty_array_costs_nothing():
    with mx.np_shape():
        result = mx.nd.SequenceReverse(mx.nd.zeros((3, 2**36, 0)))
        result.wait_to_read()
        assert result.shape == (3, 2**36, 0)
        with mx.autograd.train_mode():
            statistics = [mx.nd.ones(4) for _ in range(4)]
            outputs = mx.nd.BatchNorm(mx.nd.zeros((2**36, 4, 0)), *statistics, output_mean_var=True)
        assert outputs[1].asnumpy().shape == (4,)


def test_an_array_is_no_operator_and_no_kind_of_iterator():
    array, out, library = mx.nd.ones(1), ctypes.c_void_p(), mx.base._LIB
    for create in (library.MXSymbolCreateAtomicSymbol, library.MXDataIterCreateIter):
        with pytest.raises(mx.MXNetError, match="the handle is not a valid"):
            mx.base.check_call(create(array.handle, 0, None, None, ctypes.byref(out)))


def test_subgraphs_nest_16_deep_and_no_deeper():
    def nested(depth):
        x = {"op": "null", "name": "x", "inputs": []}
        if depth == 0:
            return {"nodes": [x], "heads": [[0, 0]]}
        node = {
            "op": "_CachedOp",
            "name": "n",
            "inputs": [[0, 0]],
            "subgraphs": [nested(depth - 1)],
        }
        return {"nodes": [x, node], "heads": [[1, 0]]}

    assert mx.sym.load_json(json.dumps(nested(16))).list_inputs() == ["x"]
    with pytest.raises(mx.MXNetError, match="nested more than 16 deep"):
        mx.sym.load_json(json.dumps(nested(17)))


def test_a_small_file_cannot_declare_ever_more_sparse_rows():
    def file(*row_counts):
        head, no_part = struct.pack("<Iiiq", 0xF993FAC9, 2, 1, 0), struct.pack("<iiq", 6, 1, 0)
        records = (head + struct.pack("<i2q3i", 2, n, 3, 1, 0, 0) + 2 * no_part for n in row_counts)
        return struct.pack("<3Q", 0x112, 0, len(row_counts)) + b"".join(records) + bytes(8)

    assert [array.shape for array in mx.nd.load_frombuffer(file(5, 6))] == [(5, 3), (6, 3)]
    with pytest.raises(mx.MXNetError, match=r"array 1 of 2: it has 16777216 rows, but 0"):
        mx.nd.load_frombuffer(file(5, 2**24))
