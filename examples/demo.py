"""Trains a CNN on Fashion-MNIST, exports and reloads it, and adds two operators.

`make demo` builds everything and starts this with `remx run`.
"""

import argparse
import sys
import time
from collections.abc import Iterable
from pathlib import Path

import extensions
import fashion_cnn
import fashion_data

BAR_WIDTH = 30


def show_progress(accuracies: Iterable[float], steps: int) -> None:
    """Redraws one line on a terminal; prints ten lines into a log."""
    start, redraw = time.monotonic(), sys.stdout.isatty()
    for done, accuracy in enumerate(accuracies, 1):
        if redraw or done * 10 // steps > (done - 1) * 10 // steps:
            bar = "#" * (done * BAR_WIDTH // steps)
            print(
                f"[{bar:.<{BAR_WIDTH}}] {done}/{steps} batches, {time.monotonic() - start:.0f} s,",
                f"training accuracy {accuracy:6.1%}",
                end="\r" if redraw and done < steps else "\n",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="folder of idx files (default: Debian's package)")
    parser.add_argument("--plugin", type=Path, required=True, help="path of libswish.so")
    parser.add_argument("--output", type=Path, default=Path("build/demo"), help="for the model")
    parser.add_argument("--epochs", type=int, default=1)
    args = parser.parse_args()
    if args.epochs < 1:
        parser.error("--epochs must be at least 1")
    if not args.plugin.is_file():
        parser.error(f"the plugin {args.plugin} does not exist")
    try:
        args.output.mkdir(parents=True, exist_ok=True)
        folder = fashion_data.locate(args.data)
        training, test = fashion_data.load(folder, "train"), fashion_data.load(folder, "t10k")
    except (fashion_data.DataError, OSError) as error:
        sys.exit(f"error: {error}")

    extensions.show_rust_plugin(args.plugin)
    extensions.show_python_operator()

    print(f"Training on {len(training.labels)} images from {folder}")
    network = fashion_cnn.build_network()
    steps = args.epochs * fashion_cnn.steps_per_epoch(training)
    show_progress(fashion_cnn.train(network, fashion_cnn.batches_of(training), steps), steps)

    prefix = args.output / "fashion"
    accuracy = fashion_cnn.export_and_check(network, prefix, test)
    print(f"Exported {prefix}-symbol.json and {prefix}-0000.params")
    print(f"The reloaded network predicts the same. Test accuracy: {accuracy:.2%}")


if __name__ == "__main__":
    main()
