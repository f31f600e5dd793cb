"""Peak memory and time of a training step, with and without MXNET_BACKWARD_DO_MIRROR=1.

Both processes stay alive and take turns, one step each. Memory is the whole process's peak, and the
time is the ratio of each pair of steps, at its median.
"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

# Model: the shape of its batch.
BATCHES = {"resnet50": (32, 3, 224, 224), "bert": (128, 32, 768)}


def serve(model: str) -> None:
    """Makes a step for each line of input, and prints its seconds and the peak so far."""
    sys.path.insert(0, str(Path(__file__).parent / "engines"))
    import mxnet as mx

    from mxnet_models import MODELS

    net, data = MODELS[model](), mx.nd.random.normal(shape=BATCHES[model])
    net.initialize(mx.init.Xavier())
    net.hybridize()
    trainer = mx.gluon.Trainer(net.collect_params(), "sgd", {"momentum": 0.9})
    for _ in sys.stdin:
        start = time.perf_counter()
        with mx.autograd.record():
            loss = net(data).square().mean()
        loss.backward()
        trainer.step(1000)
        mx.nd.waitall()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
        print(time.perf_counter() - start, peak, flush=True)


def step(worker: "subprocess.Popen[str]") -> tuple[float, int]:
    assert worker.stdin and worker.stdout
    print(file=worker.stdin, flush=True)
    seconds, peak = worker.stdout.readline().split()
    return float(seconds), int(peak)


def start(model: str, library: str, mirror: str) -> "subprocess.Popen[str]":
    env = os.environ | {"MXNET_LIBRARY_PATH": library, "MXNET_BACKWARD_DO_MIRROR": mirror}
    command = [sys.executable, __file__, "--serve", model]
    return subprocess.Popen(
        command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library")
    parser.add_argument("--steps", type=int, default=5, help="after one to warm up")
    parser.add_argument("--serve", choices=BATCHES, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        return serve(options.serve)
    for model in BATCHES:
        with (
            start(model, options.library, "0") as plain,
            start(model, options.library, "1") as lean,
        ):
            pairs = [(step(plain), step(lean)) for _ in range(1 + options.steps)][1:]
        slowdown = statistics.median(mirrored[0] / usual[0] for usual, mirrored in pairs)
        (_, before), (_, after) = pairs[-1]
        memory = f"{after} of {before} MiB ({after / before:.0%})"
        print(f"{model}: {memory}, {slowdown:.2f} times the time")


if __name__ == "__main__":
    main()
