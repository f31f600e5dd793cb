"""What the tests' jobs run: `members.py FUNCTION`. A server stops at the import."""

import ctypes
import os
import signal
import sys
import time
from pathlib import Path

import mxnet as mx
import numpy as np
from mxnet.base import _LIB, check_call
from numpy.testing import assert_array_equal

HAS_SERVERS = os.environ.get("DMLC_NUM_SERVER", "0") != "0"


def pulled(store, key, like):
    out = mx.nd.zeros(like.shape, dtype=like.dtype)
    store.pull(key, out)
    return out.asnumpy()


def refused(action, *words):
    try:
        action()
    except mx.MXNetError as error:
        assert all(word in str(error) for word in words), error
    else:
        raise AssertionError(f"no error with {words}")


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def dead_nodes(store, nodes, seconds):
    count = ctypes.c_int()
    check_call(_LIB.MXKVStoreGetNumDeadNode(store.handle, nodes, ctypes.byref(count), seconds))
    return count.value


def sums(store, rank, total):
    shapes = [(3,), (7, 5), (1, 200), (501, 301)]
    dtypes = ["float32", "float64", "float16", "int32", "int64", "uint8"]
    cases = [(shape, dtype) for shape in shapes for dtype in dtypes]
    # More than one piece of a reduction.
    cases.append(((2_000_003,), "float32"))
    random = np.random.default_rng(0)
    values = {f"{s}{t}": mx.nd.array(random.integers(0, 20, s), dtype=t) for s, t in cases}
    for key, value in values.items():
        out = mx.nd.zeros_like(value)
        store.broadcast(key, value + rank, out)
        assert_array_equal(out.asnumpy(), value.asnumpy(), "the first worker's value counts")
    own = {key: value * (rank + 1) for key, value in values.items()}
    for key in sorted(own, reverse=rank == 1):
        store.pushpull(key, own[key])
    for key, value in values.items():
        assert_array_equal(own[key].asnumpy(), value.asnumpy() * total, key)
        # A pushed array may be changed at once, and several devices are summed.
        parts = [value * rank, value.copyto(mx.cpu(1))]
        store.push(key, parts)
        parts[1][:] = 0
        assert_array_equal(pulled(store, key, value), value.asnumpy() * total, key)


def rows(store, rank, total):
    weights = np.arange(300, dtype="float32").reshape(100, 3)
    for key, storage in [("sparse", "row_sparse"), ("dense", "default")]:
        store.init(key, mx.nd.array(weights).tostype(storage))
        pushed = ([[rank + 1] * 3] * 2, [rank, 99])
        store.push(key, mx.nd.sparse.row_sparse_array(pushed, shape=(100, 3), dtype="float32"))
        store.push(key, mx.nd.sparse.zeros("row_sparse", (100, 3)))
        expected = weights.copy()
        expected[: store.num_workers] -= np.arange(1, store.num_workers + 1)[:, None]
        expected[99] -= total
        assert_array_equal(pulled(store, key, weights), expected)
        out = mx.nd.sparse.zeros("row_sparse", (100, 3))
        for wanted in [[99, 1, 50, 1, rank], []]:
            store.row_sparse_pull(key, out, row_ids=mx.nd.array(wanted))
            assert out.indices.asnumpy().tolist() == sorted(set(wanted))
            assert_array_equal(out.data.asnumpy(), expected[sorted(set(wanted))])
    refused(lambda: store.row_sparse_pull("dense", out, row_ids=mx.nd.array([100])), "row 100")


def small_steps_in_float16(store, rank, total):
    """Each is lost to rounding, unless a float32 copy takes it."""
    weight = mx.nd.full((200,), 2048, dtype="float16")
    store.init("half", weight)
    for _ in range(8):
        store.push("half", mx.nd.full((200,), -0.25 * (rank + 1), dtype="float16"))
    assert_array_equal(pulled(store, "half", weight), 2048 + 2 * total)


def compression(store, rank, total):
    store.set_gradient_compression({"type": "2bit", "threshold": 0.5})
    gradient = np.arange(-101, 102, dtype="float32").reshape(29, 7) / 128
    store.init("compressed", mx.nd.zeros(gradient.shape))
    owed, expected = np.zeros((store.num_workers, 29, 7)), 0
    for _ in range(3):
        store.push("compressed", mx.nd.array(gradient / 2**rank))
        owed += [gradient / 2**other for other in range(store.num_workers)]
        sent = np.sign(owed) * (abs(owed) >= 0.5) * 0.5
        owed, expected = owed - sent, expected - sent.sum(axis=0)
        assert_array_equal(pulled(store, "compressed", gradient), expected)


def mistakes(store, rank, total):
    one = mx.nd.ones(2)
    store.init("a", one)
    refused(lambda: store.init("a", one), f"worker {rank}: key 'a'", "already")
    refused(lambda: store.push("b", one), "key 'b'", "not been initialized")
    refused(lambda: store.push("a", mx.nd.ones(3)), "float32(2,)", "float32(3,)")
    refused(lambda: store.pull("a", mx.nd.ones(3)), "float32(2,)", "float32(3,)")
    refused(lambda: dead_nodes(store, 99, 1), "no node 99")
    if not HAS_SERVERS:
        refused(lambda: mx.kv.create("dist_async"), "needs servers", "-s 1")
        refused(lambda: mx.profiler.set_state("run", "server"), "no servers")


def role_from_settings():
    is_server = ctypes.c_int()
    for role in (b"server", b"worker"):
        names, values = (ctypes.byref(ctypes.c_char_p(text)) for text in (b"DMLC_ROLE", role))
        check_call(_LIB.MXInitPSEnv(1, names, values))
        check_call(_LIB.MXKVStoreIsServerNode(ctypes.byref(is_server)))
        assert is_server.value == (role == b"server")


def everything():
    store = mx.kv.create("dist_device_sync")
    count = store.num_workers
    facts = store, store.rank, count * (count + 1) // 2
    if HAS_SERVERS:
        mx.profiler.set_config(profile_process="server", filename="a:b,c.json")
        mx.profiler.set_state("run", "server")
    sums(*facts)
    store._barrier()
    store.set_optimizer(mx.optimizer.SGD(learning_rate=1, multi_precision=True))
    for check in (rows, small_steps_in_float16, compression, mistakes):
        check(*facts)
    if HAS_SERVERS:
        mx.profiler.dump(profile_process="server")
    assert dead_nodes(store, 7, 30) == 0
    role_from_settings()
    Path(f"done {store.rank} of {count}").touch()


def stalled():
    """Worker 1 is stopped by a signal, from before worker 0's first push until after its last."""
    store, weight = mx.kv.create("dist_async"), mx.nd.zeros(2)
    store.set_optimizer(mx.optimizer.SGD(learning_rate=1))
    Path(f"pid{store.rank}").write_text(str(os.getpid()))
    store.init(0, weight)
    if store.rank == 1:
        os.kill(os.getpid(), signal.SIGSTOP)
        assert_array_equal(pulled(store, 0, weight), -3)
        store.push(0, mx.nd.full(2, 10))
    else:
        wait_until(lambda: dead_nodes(store, 4, 1) == 1)
        assert [dead_nodes(store, node, 1) for node in (9, 11)] == [0, 1]
        for step in (1, 2, 3):
            store.pushpull(0, mx.nd.ones(2), weight)
            assert_array_equal(weight.asnumpy(), -step)
        os.kill(int(Path("pid1").read_text()), signal.SIGCONT)
    store._barrier()
    assert_array_equal(pulled(store, 0, weight), -13)
    Path(f"done {store.rank}").touch()


def failing(fault):
    """Worker 1 has the fault in the third step, while worker 0 saves after each."""
    store, weight = mx.kv.create("dist_sync"), mx.nd.zeros(100_000)
    store.init(0, weight)
    for step in range(1, 5):
        if step == 3:
            store._barrier()
            if store.rank == 1:
                {
                    "killed": lambda: os.kill(os.getpid(), signal.SIGKILL),
                    "frozen": lambda: os.kill(os.getpid(), signal.SIGSTOP),
                    "raises": lambda: 1 / 0,
                    "quits": sys.exit,
                    "shape": lambda: None,
                    "optimizer": lambda: store.set_optimizer(mx.optimizer.SGD()),
                }[fault]()
            if fault == "shape":
                store.init(1, mx.nd.zeros((2, 3 + store.rank)))
        store.pushpull(0, mx.nd.full(100_000, step), weight)
        if store.rank == 0:
            mx.nd.save("checkpoint", [weight])


globals()[sys.argv[1]](*sys.argv[2:])
