"""Times models, shapes and batch sizes that `engines/compare.py` lacks, on stock and on remx.

Each run has a fresh process, and the libraries take turns. A round is the median call after a
warm-up, and the best round counts. Stock predicts with its MKLDNN passes where shapes are fixed.
"""

import argparse
import itertools
import json
import logging
import os
import statistics
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import mxnet as mx
from mxnet.contrib import amp
from mxnet.gluon import nn, rnn
from mxnet.gluon.model_zoo import vision

ROOT = Path(__file__).resolve().parents[1]
IS_STOCK = "MXNET_LIBRARY_PATH" not in os.environ
STATIC = {"static_alloc": True, "static_shape": True}
Step = Callable[[], object]


def ready(net: Any, *shape: int) -> tuple[Any, Any]:
    data = mx.nd.random.uniform(shape=shape)
    net.initialize(mx.init.Xavier())
    net(data)
    return net, data


def zoo(name: str, batch: int, size: int) -> tuple[Any, Any]:
    return ready(vision.get_model(name), batch, 3, size, size)


def predict(name: str, batch: int, size: int) -> Step:
    net, data = zoo(name, batch, size)
    if IS_STOCK:
        net.optimize_for(data, backend="MKLDNN", clear=True, **STATIC)
    else:
        net.hybridize(**STATIC)
    return lambda: net(data)


def predict_eagerly(name: str, batch: int, size: int) -> Step:
    net, data = zoo(name, batch, size)
    return lambda: net(data)


def model(name: str, batch: int) -> tuple[Any, Any]:
    if name != "bert":
        return zoo(name, batch, 224)
    sys.path.insert(0, str(ROOT / "benchmarks/engines"))
    from mxnet_transformers import EncoderLayer

    net = nn.HybridSequential()
    net.add(nn.HybridLambda(lambda F, x: F.swapaxes(x, 0, 1)), *(EncoderLayer() for _ in range(4)))
    return ready(net, batch, 128, 768)


def predict_in_int8(name: str, batch: int) -> Step:
    net, data = model(name, batch)
    examples = mx.io.NDArrayIter(data, batch_size=batch)
    calibration = {"calib_data": examples, "calib_mode": "naive", "logger": logging}
    net = mx.contrib.quantization.quantize_net_v2(net, **calibration)
    net.hybridize(**STATIC)
    return lambda: net(data)


def predict_in_bfloat16(name: str, batch: int) -> Step:
    net, data = model(name, batch)
    net.hybridize()
    net(data)
    # Stock has no attention in bfloat16.
    nodes = net._cached_graph[1].get_internals()
    attention = [node.name for node in nodes if "selfatt" in node.name]
    net = amp.convert_hybrid_block(net, "bfloat16", excluded_sym_names=attention, ctx=mx.cpu())
    net.hybridize(**STATIC)
    return lambda: net(data)


def training(net: Any, next_data: Callable[[], Any]) -> Step:
    trainer = mx.gluon.Trainer(net.collect_params(), "adam")

    def step() -> None:
        with mx.autograd.record():
            loss = net(next_data()).square().mean()
        loss.backward()
        trainer.step(1)

    return step


def train(name: str, batch: int, size: int) -> Step:
    net, data = zoo(name, batch, size)
    net.hybridize(**STATIC)
    return training(net, lambda: data)


def recurrent(layer: Any, steps: int, batch: int, trains: bool) -> Step:
    net, data = ready(layer(256, num_layers=2), steps, batch, 256)
    net.hybridize()
    return training(net, lambda: data) if trains else lambda: net(data)


def new_image_sizes() -> Step:
    """No size comes twice, so each call is planned anew."""
    net, _ = zoo("resnet18_v1", 1, 128)
    net.hybridize()
    sizes = itertools.cycle(itertools.product(range(112, 144), repeat=2))
    return lambda: net(mx.nd.ones((1, 3, *next(sizes))))


def new_sequence_lengths() -> Step:
    net, _ = ready(rnn.LSTM(128), 10, 8, 128)
    net.hybridize()
    lengths = itertools.cycle(10 + 37 * i % 100 for i in range(100))
    return training(net, lambda: mx.nd.ones((next(lengths), 8, 128)))


def plan_and_run(layers: int) -> Step:
    """Each call makes, plans and runs a graph of three nodes for each layer."""
    net = nn.HybridSequential()
    for _ in range(layers):
        net.add(nn.Conv2D(16, 1), nn.BatchNorm(), nn.Activation("tanh"))
    _, data = ready(net, 1, 16, 8, 8)
    arrays = {name: parameter.data() for name, parameter in net.collect_params().items()}
    symbol = mx.sym.var("data")
    for layer in net:
        symbol = layer(symbol)
    inputs = [arrays.get(name, data) for name in symbol.list_inputs()]
    return lambda: mx.nd.CachedOp(symbol)(*inputs)


LOW_PRECISION_MODELS = {
    "resnet50": "resnet50_v1",
    "mobilenet": "mobilenet1.0",
    "mobilenetv2": "mobilenetv2_1.0",
    "squeezenet": "squeezenet1.1",
    "bert": "bert",
}
RUNS: dict[str, Callable[[], Step]] = {
    "alexnet_b8": partial(predict, "alexnet", 8, 224),
    "vgg11_b2": partial(predict, "vgg11_bn", 2, 128),
    "squeezenet_b4": partial(predict, "squeezenet1.1", 4, 224),
    "densenet121_b1": partial(predict, "densenet121", 1, 224),
    "inceptionv3_b1": partial(predict, "inceptionv3", 1, 299),
    "mobilenet_b8": partial(predict, "mobilenet0.75", 8, 160),
    "resnet34v2_b3": partial(predict, "resnet34_v2", 3, 200),
    "resnet18_eager": partial(predict_eagerly, "resnet18_v1", 1, 224),
    "gru_b1": partial(recurrent, rnn.GRU, 50, 1, False),
    "lstm_b16": partial(recurrent, rnn.LSTM, 50, 16, False),
    "train_gru": partial(recurrent, rnn.GRU, 30, 16, True),
    "train_mobilenetv2": partial(train, "mobilenetv2_0.5", 8, 96),
    "train_resnet50": partial(train, "resnet50_v1", 4, 96),
    "train_squeezenet": partial(train, "squeezenet1.1", 2, 224),
    "new_image_sizes": new_image_sizes,
    "new_sequence_lengths": new_sequence_lengths,
    "resnet50_b1": partial(predict, "resnet50_v1", 1, 224),
    "resnet50_b10": partial(predict, "resnet50_v1", 10, 224),
    **{
        f"{label}_b{batch}_int8": partial(predict_in_int8, name, batch)
        for label, name in LOW_PRECISION_MODELS.items()
        for batch in (1, 10)
    },
    "resnet50_b1_bf16": partial(predict_in_bfloat16, "resnet50_v1", 1),
    "resnet50_b10_bf16": partial(predict_in_bfloat16, "resnet50_v1", 10),
    "mobilenetv2_b1_bf16": partial(predict_in_bfloat16, "mobilenetv2_1.0", 1),
    "bert_b1_bf16": partial(predict_in_bfloat16, "bert", 1),
    "plan_100_layers": partial(plan_and_run, 100),
    "plan_1000_layers": partial(plan_and_run, 1000),
}


def measure_here(name: str, seconds: float) -> list[float]:
    """Milliseconds, and the peak of resident memory in MiB."""
    warnings.simplefilter("ignore")
    step, samples = RUNS[name](), list[float]()
    while len(samples) < 5 or sum(samples[2:]) < seconds:
        start = time.perf_counter()
        step()
        mx.nd.waitall()
        samples.append(time.perf_counter() - start)
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return [1000 * statistics.median(samples[2:]), int(peak) / 1024]


def measure_on(library: Path | None, name: str, seconds: float) -> list[float]:
    env = {key: value for key, value in os.environ.items() if key != "MXNET_LIBRARY_PATH"}
    if library:
        paths = [str(ROOT / "capi/python"), *filter(None, [env.get("PYTHONPATH")])]
        env |= {"REMX_LIBRARY": str(library.resolve()), "PYTHONPATH": os.pathsep.join(paths)}
    else:
        env["OMP_NUM_THREADS"] = str(len(os.sched_getaffinity(0)))
    launcher = ["-m", "remx", "run"] if library else []
    command = [sys.executable, *launcher, __file__, "--here", "--seconds", str(seconds), name]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{name} failed on {library or 'stock'}:\n{done.stderr}")
    figures: list[float] = json.loads(done.stdout.splitlines()[-1])
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(RUNS)} (default: all)")
    parser.add_argument("--library", type=Path, default=ROOT / "target/release/libmxnet.so")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=0.7, help="timed in each round")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if unknown := set(args.names) - set(RUNS):
        parser.error(f"there is no run {min(unknown)}")
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    if args.here:
        print(json.dumps(measure_here(args.names[0], args.seconds)))
        return
    if not args.library.is_file():
        parser.error(f"{args.library} does not exist: run `cargo build --release`")

    print(f"{'':<22}{'stock ms':>10}{'remx ms':>10}{'speed':>8}{'stock MiB':>11}{'remx MiB':>10}")
    speeds = []
    for name in args.names or RUNS:
        turns = [
            measure_on(side, name, args.seconds) for side in [None, args.library] * args.rounds
        ]
        stock, remx = min(turns[::2]), min(turns[1::2])
        speeds.append(stock[0] / remx[0])
        times = f"{stock[0]:10.1f}{remx[0]:10.1f}{speeds[-1]:7.2f}x"
        print(f"{name:<22}{times}{stock[1]:11.0f}{remx[1]:10.0f}", flush=True)
    print(f"geometric mean {statistics.geometric_mean(speeds):.2f}x, least {min(speeds):.2f}x")


if __name__ == "__main__":
    main()
