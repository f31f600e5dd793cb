"""Times ResNet-50 and BERT on a GPU, beside eager PyTorch or else beside their bare library calls.

In float32 both engines keep their default precision, under which cuDNN uses TF32 and cuBLAS does
not. In float16 our network is cast and has float32 master weights, and PyTorch uses AMP with the
channels last. The data is on the GPU already, and each timing ends with a wait for all work.
"""

from __future__ import annotations

import argparse
import importlib.util
import json
import re
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from workloads import BERT_HEADS, BERT_WIDTH, LEARNING_RATE, MOMENTUM

Step = Callable[[], object]
Shape = tuple[int, ...]

# The model, its input, and whether it trains.
JOBS: dict[str, tuple[str, Shape, bool]] = {
    "resnet50 inference, batch 1": ("resnet50", (1, 3, 224, 224), False),
    "resnet50 inference, batch 64": ("resnet50", (64, 3, 224, 224), False),
    "resnet50 training, batch 64": ("resnet50", (64, 3, 224, 224), True),
    "bert inference, batch 1": ("bert", (128, 1, BERT_WIDTH), False),
    "bert inference, batch 32": ("bert", (128, 32, BERT_WIDTH), False),
    "bert training, batch 32": ("bert", (128, 32, BERT_WIDTH), True),
}
CASES = {
    f"{name}, {dtype}": (*job, dtype)
    for name, job in JOBS.items()
    for dtype in ("float32", "float16")
}


def on_remx(model: str, shape: Shape, trains: bool, dtype: str) -> tuple[Step, Step]:
    import mxnet as mx

    from mxnet_models import MODELS

    net, data = MODELS[model](), mx.nd.random.normal(shape=shape, ctx=mx.gpu(), dtype=dtype)
    net.cast(dtype)
    net.initialize(mx.init.Xavier(), mx.gpu())
    net.hybridize(static_alloc=True, static_shape=True)
    options = {"learning_rate": LEARNING_RATE, "momentum": MOMENTUM, "multi_precision": True}
    trainer = mx.gluon.Trainer(net.collect_params(), "sgd", options)

    def train() -> None:
        with mx.autograd.record():
            loss = net(data).astype("float32").square().mean()
        loss.backward()
        trainer.step(1)

    return train if trains else lambda: net(data), mx.nd.waitall


def on_torch(model: str, shape: Shape, trains: bool, dtype: str) -> tuple[Step, Step]:
    import torch

    from torch_models import MODELS

    torch.backends.cudnn.benchmark = True
    net, data = MODELS[model]().cuda().train(trains), torch.randn(shape, device="cuda")
    is_mixed = dtype == "float16"
    if is_mixed and data.ndim == 4:
        net, data = (part.to(memory_format=torch.channels_last) for part in (net, data))
    optimizer = torch.optim.SGD(net.parameters(), LEARNING_RATE, MOMENTUM)

    # Neither engine scales its loss, for which PyTorch would wait for the GPU at each step.
    def train() -> None:
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.float16, is_mixed):
            loss = net(data).float().square().mean()
        loss.backward()
        optimizer.step()

    def predict() -> None:
        with torch.inference_mode(), torch.autocast("cuda", torch.float16, is_mixed):
            net(data)

    return train if trains else predict, torch.cuda.synchronize


def library_calls(model: str, shape: Shape) -> list[tuple[str, dict[str, Any], list[Shape]]]:
    """The model's convolutions and products, as operators that make one call of a library."""
    import mxnet as mx

    from mxnet_models import MODELS

    values = MODELS[model]()(mx.sym.var("data")).get_internals()
    shapes = dict(zip(values.list_outputs(), values.infer_shape(data=shape)[1], strict=True))
    nodes, calls = json.loads(values.tojson())["nodes"], []
    for node in nodes:
        names = [nodes[source]["name"] for source, *_ in node["inputs"][:2]]
        operands = [shapes.get(name) or shapes[f"{name}_output"] for name in names]
        if node["op"] in ("Convolution", "FullyConnected"):
            calls.append((node["op"], node["attrs"] | {"no_bias": True}, operands))
        elif "interleaved_matmul" in node["op"]:
            head = (shape[1] * BERT_HEADS, shape[0], BERT_WIDTH // BERT_HEADS)
            is_scores = len(operands) == 1
            factors = [head if is_scores else operands[1], head]
            calls.append(("batch_dot", {"transpose_b": is_scores}, factors))
    return calls


def on_libraries(model: str, shape: Shape, trains: bool, dtype: str) -> tuple[Step, Step]:
    import mxnet as mx

    # Layers that are alike share their arrays, or they would not fit most GPUs.
    executors, bound = [], {}
    for operator, attrs, (first, second) in library_calls(model, shape):
        call = getattr(mx.sym, operator)(mx.sym.var("a"), mx.sym.var("b"), **attrs)
        key, request = repr((operator, attrs, first, second)), "write" if trains else "null"
        if key not in bound:
            types = {"a": dtype, "b": dtype}
            bound[key] = call.simple_bind(mx.gpu(), request, types, a=first, b=second)
        executors.append(bound[key])

    def step() -> None:
        for executor in executors:
            executor.forward(trains)
            if trains:
                executor.backward(executor.outputs)

    return step, mx.nd.waitall


ENGINES = {"remx": on_remx, "torch": on_torch, "libraries": on_libraries}


def milliseconds(step: Step, wait: Step, rounds: int) -> float:
    """The median over rounds of ten steps, after one that warms up."""
    times = []
    for _ in range(1 + rounds):
        start = time.perf_counter()
        for _ in range(10):
            result = step()
        # A wait raises only the errors of arrays that are still held.
        wait()
        del result
        times.append((time.perf_counter() - start) * 100)
    return statistics.median(times[1:])


def measure(engine: str, case: str, args: argparse.Namespace, deadline: float) -> float | str:
    """The time, or what has gone wrong. A process of its own has all of the memory, and its own
    libraries, and takes no other case with it if it fails."""
    seconds = min(args.seconds, deadline - time.monotonic())
    if seconds <= 0:
        return "not run"
    command = [sys.executable, __file__, "--one", engine, case, "--rounds", str(args.rounds)]
    log = args.logs / (re.sub(r"\W+", "-", f"{engine} {case}") + ".log")
    with log.open("w") as errors:
        try:
            done = subprocess.run(command, stdout=subprocess.PIPE, stderr=errors, timeout=seconds)
        except subprocess.TimeoutExpired:
            return "timeout"
    for line in log.read_text(errors="replace").splitlines()[-10:]:
        if done.returncode or line.startswith("remx: "):
            print(f"  {engine}: {line}", file=sys.stderr, flush=True)
    if done.returncode < 0:
        return signal.Signals(-done.returncode).name
    return "failed" if done.returncode else float(done.stdout.split()[-1])


def has_torch_with_cuda() -> bool:
    asks = [sys.executable, "-c", "import torch; raise SystemExit(not torch.cuda.is_available())"]
    return bool(importlib.util.find_spec("torch")) and subprocess.run(asks).returncode == 0


def print_inventory() -> None:
    """In another process, so that this one holds no memory on the GPU."""
    script = """import sys, remx, mxnet as mx
try:
    mx.nd.empty(1, mx.gpu())
except mx.MXNetError as error:
    sys.exit(f"error: these timings need a GPU. {error}")
print(remx.function("remx.cuda_inventory")())"""
    if subprocess.run([sys.executable, "-c", script]).returncode:
        sys.exit(1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", default="", help="only the rows that match this pattern")
    parser.add_argument("--logs", type=Path, default="build/gpu-logs", help="default: %(default)s")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=90, help="the limit for one timing")
    parser.add_argument("--minutes", type=float, default=9, help="the limit for all")
    parser.add_argument("--one", nargs=2, metavar=("ENGINE", "ROW"), help="print only that time")
    args = parser.parse_args()
    if args.one:
        engine, case = args.one
        print(milliseconds(*ENGINES[engine](*CASES[case]), args.rounds))
        return 0
    deadline, has_failed = time.monotonic() + 60 * args.minutes, False
    print_inventory()
    args.logs /= "bench"
    args.logs.mkdir(parents=True, exist_ok=True)
    peer = "torch" if has_torch_with_cuda() else "libraries"
    print(f"{'ms for each step':40}{'remx':>10}{peer:>10}{'speed ratio':>14}", flush=True)
    for case in (case for case in CASES if re.search(args.k, case)):
        own, other = (measure(engine, case, args, deadline) for engine in ("remx", peer))
        row = "".join(f"{x:>10}" if isinstance(x, str) else f"{x:10.2f}" for x in (own, other))
        if isinstance(own, str) or isinstance(other, str):
            has_failed = True
        else:
            row += f"{other / own:14.2f}"
        print(f"{case:40}{row}", flush=True)
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
