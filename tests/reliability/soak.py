"""Trains and predicts for long, and fails if memory, threads or open files keep growing."""

import argparse
import ctypes
import mmap
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import mxnet as mx
import numpy as np
from mxnet.gluon import nn

THREADS = 8
ROUNDS, WARM_UP_ROUNDS = 10, 2
# A leak of one smallest heap block, 32 bytes, in each of 80,000 steps is more than this.
MOST_HEAP_GROWTH = 2 << 20
# The allocator keeps free pages for each thread, up to the most that this thread has needed.
MOST_RESIDENT_GROWTH = 8 << 20
# More than a cached operator keeps plans for, so that plans are made and dropped throughout.
SHAPES = [(rows, 1, 4, width) for rows in range(1, 11) for width in range(4, 14)]
CALLS_PER_SHAPE = 50


def heap_in_use():
    mallinfo = ctypes.CDLL(None).mallinfo
    mallinfo.restype = type("Info", (ctypes.Structure,), {"_fields_": [("at", ctypes.c_uint * 10)]})
    fields, mapped, allocated = mallinfo().at, 4, 7
    return fields[mapped] + fields[allocated]


def resources():
    # remx trims the heap every few seconds, so samples compare only just after that.
    ctypes.CDLL(None).malloc_trim(0)
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE
    return (
        heap_in_use(),
        resident,
        len(os.listdir("/proc/self/task")),
        len(os.listdir("/proc/self/fd")),
    )


def stays_flat(title, run_round):
    samples = []
    for _ in range(ROUNDS):
        run_round()
        samples.append(resources())
    heap, resident, threads, files = zip(*samples[WARM_UP_ROUNDS - 1 :], strict=True)
    print(title)
    for name, sizes in (("heap", heap), ("resident", resident)):
        print(f"  {name} MiB:", *(f"{size / 2**20:.1f}" for size in sizes))
    print("  threads:", *threads, "\n  files:", *files, flush=True)
    return (
        max(heap) - heap[0] <= MOST_HEAP_GROWTH
        and max(resident) - resident[0] <= MOST_RESIDENT_GROWTH
        and len(set(threads)) == len(set(files)) == 1
    )


def network():
    net = nn.HybridSequential()
    net.add(nn.Conv2D(4, 3, use_bias=False), nn.BatchNorm(), nn.Activation("relu"))
    net.add(nn.GlobalAvgPool2D(), nn.Dropout(0.1), nn.Dense(2))
    net.initialize()
    net.hybridize()
    return net


def train(net, steps):
    trainer = mx.gluon.Trainer(net.collect_params(), "sgd", {"momentum": 0.9})
    labels = mx.nd.array([0, 1] * 4)

    def run_round():
        for step in range(steps // ROUNDS):
            data = mx.nd.random.normal(shape=(8, 1, 4, 4 + step % 3)) + labels.reshape(8, 1, 1, 1)
            with mx.autograd.record():
                loss = mx.nd.softmax_cross_entropy(net(data), labels)
            loss.backward()
            trainer.step(8)
        assert np.isfinite(loss.asscalar())

    return stays_flat(f"{steps} training steps", run_round)


def predict(net, predictions):
    """Each answer must be the one that a single thread got."""
    symbol = net(mx.sym.var("data"))
    weights = [net.collect_params()[name].data() for name in symbol.list_inputs()[1:]]
    model = mx.nd.CachedOp(symbol)
    inputs = [mx.nd.random.normal(shape=shape) for shape in SHAPES]
    answers = [model(data, *weights).asnumpy().tobytes() for data in inputs]
    each, together = predictions // (ROUNDS * THREADS), Barrier(THREADS)

    def work(thread):
        together.wait()
        for count in range(each):
            index = thread * 13 + count * len(SHAPES) // min(each, CALLS_PER_SHAPE * len(SHAPES))
            index %= len(SHAPES)
            assert model(inputs[index], *weights).asnumpy().tobytes() == answers[index]

    with ThreadPoolExecutor(THREADS) as pool:
        title = f"{predictions} predictions from {THREADS} threads"
        return stays_flat(title, lambda: list(pool.map(work, range(THREADS))))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--predictions", type=int, default=1_000_000)
    options = parser.parse_args()
    # Freeing this much starts the thread that returns idle memory, which must not come later.
    mx.nd.empty(8 << 20)
    mx.cpu().empty_cache()
    mx.random.seed(0)
    net = network()
    is_flat = [train(net, options.steps), predict(net, options.predictions)]
    return 0 if all(is_flat) else "something grew after the warm-up"


if __name__ == "__main__":
    sys.exit(main())
