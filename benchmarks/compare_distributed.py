"""Pushes and pulls ResNet-50's gradients between two workers on this machine.

Compares remx with stock's parameter server, and with one bare MPI_Allreduce of the same bytes.
"""

import argparse
import ctypes
import json
import os
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
WORKERS = 2


def seconds(action: Callable[[], object], get_ready: Callable[[], object]) -> float:
    get_ready()
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def bare_allreduce(count: int) -> Callable[[], object]:
    """On the MPI that the store has loaded and started."""
    import numpy as np

    mpi = ctypes.CDLL(None)
    if hasattr(mpi, "ompi_mpi_comm_world"):
        names = ("ompi_mpi_float", "ompi_mpi_op_sum", "ompi_mpi_comm_world")
        handles = [ctypes.addressof(ctypes.c_char.in_dll(mpi, name)) for name in names]
    else:
        handles = [0x4C00040A, 0x58000003, 0x44000000]
    own, total = np.ones(count, "float32"), np.ones(count, "float32")
    rest = [count, *map(ctypes.c_void_p, handles)]
    return lambda: mpi.MPI_Allreduce(own.ctypes, total.ctypes, *rest)


def member(repeats: int, with_bare: bool) -> None:
    import mxnet as mx

    store = mx.kv.create("dist_sync")
    net = mx.gluon.model_zoo.vision.resnet50_v1()
    net.initialize(mx.init.Zero())
    net.infer_shape(mx.nd.empty((1, 3, 224, 224)))
    shapes = [p.shape for p in net.collect_params().values() if p.grad_req != "null"]
    gradients = [mx.nd.empty(shape) for shape in shapes]
    sums = [mx.nd.zeros(shape) for shape in shapes]
    store.init(list(range(len(shapes))), sums)
    count = sum(gradient.size for gradient in gradients)

    def get_ready() -> None:
        # Stock leaves the sum in the pushed array too.
        for gradient in gradients:
            gradient[:] = store.rank + 1
        mx.nd.waitall()
        store._barrier()

    def exchange() -> None:
        for key, (gradient, out) in enumerate(zip(gradients, sums, strict=True)):
            store.pushpull(key, gradient, out=out, priority=-key)
        mx.nd.waitall()

    actions: dict[str, Callable[[], object]] = {"store": exchange}
    if with_bare:
        actions["bare"] = bare_allreduce(count)
    # In turns, so that both meet the same load. The first two warm up.
    turns = [{k: seconds(v, get_ready) for k, v in actions.items()} for _ in range(repeats + 2)]
    assert all((out.asnumpy() == sum(range(WORKERS + 1))).all() for out in sums)
    if store.rank == 0:
        medians = {name: statistics.median(turn[name] for turn in turns[2:]) for name in actions}
        print(json.dumps(medians | {"bytes": 4 * count, "keys": len(shapes)}), flush=True)


def on_remx(library: Path, servers: int, words: list[str]) -> Any:
    env = os.environ | {"REMX_LIBRARY": str(library), "PYTHONPATH": str(ROOT / "capi/python")}
    launch = [sys.executable, "-m", "remx", "launch", "-n", str(WORKERS), "-s", str(servers)]
    return json.loads(subprocess.check_output([*launch, *words], env=env).splitlines()[-1])


def on_stock(servers: int, words: list[str]) -> Any:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    env = {name: value for name, value in os.environ.items() if name != "MXNET_LIBRARY_PATH"}
    env |= {"DMLC_PS_ROOT_URI": "127.0.0.1", "DMLC_NODE_HOST": "127.0.0.1"}
    env |= {"DMLC_PS_ROOT_PORT": str(port)}
    env |= {"DMLC_NUM_WORKER": str(WORKERS), "DMLC_NUM_SERVER": str(servers)}
    roles = ["scheduler", *["server"] * servers, *["worker"] * WORKERS]
    processes = [
        subprocess.Popen(words, env=env | {"DMLC_ROLE": role}, stdout=subprocess.PIPE)
        for role in roles
    ]
    try:
        return json.loads(b"".join(process.communicate(timeout=300)[0] for process in processes))
    finally:
        for process in processes:
            process.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", type=Path, default=ROOT / "target/release/libmxnet.so")
    parser.add_argument("--repeats", type=int, default=9)
    parser.add_argument("--member", choices=["store", "both"], help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.member:
        member(args.repeats, with_bare=args.member == "both")
        return
    words = [sys.executable, __file__, "--repeats", str(args.repeats), "--member"]
    ours = on_remx(args.library, 0, [*words, "both"])
    print(f"{ours['keys']} keys, {ours['bytes'] / 1e6:.0f} MB, median of {args.repeats}")

    def show(name: str, taken: float) -> None:
        print(f"{name:20} {taken * 1000:7.1f} ms {taken / ours['store']:6.2f} x", flush=True)

    show("remx, no server", ours["store"])
    show("bare MPI_Allreduce", ours["bare"])
    show("stock, 1 server", on_stock(1, [*words, "store"])["store"])
    show("stock, 2 servers", on_stock(2, [*words, "store"])["store"])
    show("remx, 1 server", on_remx(args.library, 1, [*words, "store"])["store"])


if __name__ == "__main__":
    main()
