"""The demo's network learns on the GPU. FASHION_DATA may name the folder of the data."""

import os
import tempfile
from pathlib import Path

import mxnet as mx

import fashion_cnn
import fashion_data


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
    print(f"test accuracy {accuracy:.2%}")
    assert accuracy > 0.85
