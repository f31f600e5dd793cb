"""The examples' RMSNorm and causal attention, beside PyTorch's built-in operators.

Run it with a Python that has the stock wheel. The two sides take turns, each round in a fresh
process. A round is the median call, and each figure the best round.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROUNDS = 5
SECONDS = 0.4
Shapes = list[tuple[int, ...]]
NORM: Shapes = [(2048, 1024), (1024,)]
ATTENTION: Shapes = [(1, 8, 512, 64)] * 3
# The operator, its inputs' shapes and their type, and whether the gradients are computed too.
CASES = {
    "norm, forward": ("norm", NORM, "float32", False),
    "norm, forward and backward": ("norm", NORM, "float32", True),
    "norm, forward and backward, float16": ("norm", NORM, "float16", True),
    "attention, forward": ("attention", ATTENTION, "float32", False),
    "attention, forward and backward": ("attention", ATTENTION, "float32", True),
}


def on_remx(
    release: Path, kind: str, shapes: Shapes, dtype: str, trains: bool
) -> Callable[[], Any]:
    import mxnet as mx

    for name in ("rms_norm", "attention"):
        mx.library.load(str(release / f"lib{name}.so"), verbose=False)
    operator = mx.nd.rms_norm if kind == "norm" else mx.nd.causal_attention
    head, *inputs = (mx.nd.random.normal(shape=it).astype(dtype) for it in [shapes[0], *shapes])
    for array in inputs:
        array.attach_grad()

    def step() -> None:
        with mx.autograd.record():
            out = operator(*inputs)
        out.backward(head)
        inputs[0].grad.wait_to_read()

    return step if trains else lambda: operator(*inputs).wait_to_read()


def on_torch(kind: str, shapes: Shapes, dtype: str, trains: bool) -> Callable[[], Any]:
    import torch
    from torch.nn import functional

    head, *inputs = (torch.randn(it, dtype=getattr(torch, dtype)) for it in [shapes[0], *shapes])
    for array in inputs:
        array.requires_grad_(trains)

    def forward() -> Any:
        if kind == "norm":
            return functional.layer_norm(inputs[0], shapes[1], inputs[1])
        return functional.scaled_dot_product_attention(*inputs, is_causal=True)

    return (lambda: torch.autograd.grad(forward(), inputs, head)) if trains else forward


def median_milliseconds(call: Callable[[], Any]) -> float:
    """The first half of the calls warms up."""
    times: list[float] = []
    while sum(times) < SECONDS or len(times) < 10:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[len(times) // 2 :])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", type=Path, required=True, help="what `make build` made")
    parser.add_argument("--peers-python", help="a Python that has PyTorch")
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    parser.add_argument("--side", help=argparse.SUPPRESS)
    args = parser.parse_args()
    release = args.release.resolve()
    if args.side:
        make = on_torch if args.side == "torch" else lambda *case: on_remx(release, *case)
        print(json.dumps([median_milliseconds(make(*case)) for case in CASES.values()]))
        return
    if not args.peers_python:
        parser.error("--peers-python is missing")

    def one_round(python: str, side: str) -> Any:
        command = [python, __file__, "--release", str(release), "--side", side]
        env = {**os.environ, "MXNET_LIBRARY_PATH": str(release / "libmxnet.so")}
        return json.loads(subprocess.check_output(command, env=env))

    sides = [(sys.executable, "remx"), (args.peers_python, "torch")]
    rounds = [[one_round(*side) for side in sides] for _ in range(args.rounds)]
    for index, name in enumerate(CASES):
        ours, theirs = (min(times[side][index] for times in rounds) for side in (0, 1))
        print(f"{name}: {ours:.2f} ms, PyTorch {theirs:.2f} ms, speed {theirs / ours:.2f}x")


if __name__ == "__main__":
    main()
