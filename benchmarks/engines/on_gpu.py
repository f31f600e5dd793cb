"""Times ResNet-50 and BERT on a GPU, beside eager PyTorch or else beside their bare library calls.

Both engines keep their default precision, under which cuDNN uses TF32 and cuBLAS does not. The data
is on the GPU already, and each timing ends with a wait for all work.
"""

from __future__ import annotations

import argparse
import importlib.util
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

from workloads import BERT_HEADS, BERT_WIDTH, LEARNING_RATE, MOMENTUM

Step = Callable[[], object]
Shape = tuple[int, ...]

# The model, its input, and whether it trains.
CASES: dict[str, tuple[str, Shape, bool]] = {
    "resnet50 inference, batch 1": ("resnet50", (1, 3, 224, 224), False),
    "resnet50 inference, batch 64": ("resnet50", (64, 3, 224, 224), False),
    "resnet50 training, batch 64": ("resnet50", (64, 3, 224, 224), True),
    "bert inference, batch 1": ("bert", (128, 1, BERT_WIDTH), False),
    "bert inference, batch 32": ("bert", (128, 32, BERT_WIDTH), False),
    "bert training, batch 32": ("bert", (128, 32, BERT_WIDTH), True),
}


def on_remx(model: str, shape: Shape, trains: bool) -> tuple[Step, Step]:
    import mxnet as mx

    from mxnet_models import MODELS

    net, data = MODELS[model](), mx.nd.random.normal(shape=shape, ctx=mx.gpu())
    net.initialize(mx.init.Xavier(), mx.gpu())
    net.hybridize(static_alloc=True, static_shape=True)
    options = {"learning_rate": LEARNING_RATE, "momentum": MOMENTUM}
    trainer = mx.gluon.Trainer(net.collect_params(), "sgd", options)

    def train() -> None:
        with mx.autograd.record():
            loss = net(data).square().mean()
        loss.backward()
        trainer.step(1)

    return train if trains else lambda: net(data), mx.nd.waitall


def on_torch(model: str, shape: Shape, trains: bool) -> tuple[Step, Step]:
    import torch

    from torch_models import MODELS

    torch.backends.cudnn.benchmark = True
    net, data = MODELS[model]().cuda().train(trains), torch.randn(shape, device="cuda")
    optimizer = torch.optim.SGD(net.parameters(), LEARNING_RATE, MOMENTUM)

    def train() -> None:
        optimizer.zero_grad()
        net(data).square().mean().backward()
        optimizer.step()

    def predict() -> None:
        with torch.inference_mode():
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


def on_libraries(model: str, shape: Shape, trains: bool) -> tuple[Step, Step]:
    import mxnet as mx

    # Layers that are alike share their arrays, or they would not fit most GPUs.
    executors, bound = [], {}
    for operator, attrs, (first, second) in library_calls(model, shape):
        call = getattr(mx.sym, operator)(mx.sym.var("a"), mx.sym.var("b"), **attrs)
        key, request = repr((operator, attrs, first, second)), "write" if trains else "null"
        if key not in bound:
            bound[key] = call.simple_bind(mx.gpu(), request, a=first, b=second)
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
            step()
        wait()
        times.append((time.perf_counter() - start) * 100)
    return statistics.median(times[1:])


def measure(engine: str, rounds: int) -> list[float]:
    """In a process of its own, so that each engine has all of the memory, and its own libraries."""
    command = [sys.executable, __file__, "--engine", engine, "--rounds", str(rounds)]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(done.returncode)
    return [float(line) for line in done.stdout.splitlines()]


def has_torch_with_cuda() -> bool:
    asks = [sys.executable, "-c", "import torch; raise SystemExit(not torch.cuda.is_available())"]
    return bool(importlib.util.find_spec("torch")) and subprocess.run(asks).returncode == 0


def require_gpu() -> None:
    import mxnet as mx

    try:
        mx.nd.empty(1, mx.gpu())
    except mx.MXNetError as error:
        sys.exit(f"error: these timings need a GPU. {error}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", choices=ENGINES, help="print only this engine's times")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    if args.engine:
        if args.engine != "torch":
            require_gpu()
        for case in CASES.values():
            print(milliseconds(*ENGINES[args.engine](*case), args.rounds), flush=True)
        return
    ours, peer = measure("remx", args.rounds), "torch" if has_torch_with_cuda() else "libraries"
    print(f"{'ms for each step':32}{'remx':>10}{peer:>12}{'speed ratio':>14}")
    for name, own, other in zip(CASES, ours, measure(peer, args.rounds), strict=True):
        print(f"{name:32}{own:10.2f}{other:12.2f}{other / own:14.2f}")


if __name__ == "__main__":
    main()
