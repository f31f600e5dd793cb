"""Whole programs. FASHION_DATA may name the folder of the demo's data."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import mxnet as mx
from checking import expect, options

import fashion_cnn
import fashion_data


@options(seconds=240)
def check_the_demo_trains():
    chosen = os.environ.get("FASHION_DATA")
    folder = fashion_data.locate(Path(chosen) if chosen else None)
    training, test = (fashion_data.load(folder, split) for split in ("train", "t10k"))
    with mx.gpu(), tempfile.TemporaryDirectory() as saved:
        network = fashion_cnn.build_network(static=True)
        assert all(p.list_ctx() == [mx.gpu()] for p in network.collect_params().values())
        for _ in fashion_cnn.train(network, fashion_cnn.batches_of(training), 469):
            pass
        accuracy = fashion_cnn.export_and_check(network, Path(saved) / "fashion", test)
    expect(accuracy > 0.85, f"test accuracy {accuracy:.2%}")


def check_a_program_ends_well_with_work_queued():
    """The checks' own processes skip the interpreter's exit, at which the driver may be gone."""
    script = """import mxnet as mx
net = mx.gluon.nn.HybridSequential()
net.add(mx.gluon.nn.Conv2D(8, 3), mx.gluon.nn.Dense(8))
net.initialize(ctx=mx.gpu())
net.hybridize(static_alloc=True, static_shape=True)
kept = [net(mx.nd.ones((2, 8, 9, 9), mx.cpu_pinned()).copyto(mx.gpu())) for _ in range(3)]
capsule = kept[0].__dlpack__()"""
    status = subprocess.run([sys.executable, "-c", script]).returncode
    expect(status == 0, f"exit status {status}")
