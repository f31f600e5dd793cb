"""One epoch of Fashion-MNIST in ordinary Gluon, on whichever library mxnet loads.

Prints one line of JSON. `compare_training.py` runs it on stock and on remx.
"""

import argparse
import json
import resource
import sys
import tempfile
import time
from pathlib import Path

import mxnet as mx

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "examples"))

import fashion_cnn
import fashion_data


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="folder of idx files (default: Debian's package)")
    parser.add_argument("--steps", type=int, help="only time this many batches, and do not test")
    parser.add_argument("--static", action="store_true", help="hybridize with static memory")
    args = parser.parse_args()
    try:
        folder = fashion_data.locate(args.data)
        training, test = fashion_data.load(folder, "train"), fashion_data.load(folder, "t10k")
    except fashion_data.DataError as error:
        sys.exit(f"error: {error}")

    network = fashion_cnn.build_network(static=args.static)
    batches = fashion_cnn.batches_of(training)
    steps = args.steps or fashion_cnn.steps_per_epoch(training)
    mx.nd.waitall()
    start = time.perf_counter()
    for _ in fashion_cnn.train(network, batches, steps):
        pass
    seconds = time.perf_counter() - start

    accuracy = None
    if not args.steps:
        with tempfile.TemporaryDirectory() as output:
            accuracy = fashion_cnn.export_and_check(network, Path(output, "fashion"), test)
    result = {
        "is_remx": hasattr(mx.base._LIB, "RemxVersion"),
        "seconds": seconds,
        "peak_mib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        "accuracy": accuracy,
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
