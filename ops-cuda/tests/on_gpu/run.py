"""The checks that need a GPU, or the simulator. They use nothing but MXNet and NumPy."""

import argparse
import contextlib
import importlib
import os
import sys
import tempfile
import time
import traceback

import mxnet as mx

GROUPS = ["expressions", "tensors", "layers", "devices", "networks", "training"]


@contextlib.contextmanager
def no_copies_through_the_cpu():
    """remx warns of those on the process's standard error."""
    with tempfile.TemporaryFile() as log:
        saved = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(saved, 2)
            os.close(saved)
            log.seek(0)
            warnings = log.read().decode(errors="replace")
            sys.stderr.write(warnings)
    assert "copies on the CPU" not in warnings and "unoptimized" not in warnings, warnings


def passes(check):
    try:
        with (
            contextlib.nullcontext() if "copies" in check.__name__ else no_copies_through_the_cpu()
        ):
            mx.random.seed(1)
            check()
            mx.nd.waitall()
    except Exception:
        traceback.print_exc()
        return False
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"of {', '.join(GROUPS)} (default: all)")
    parser.add_argument("-k", default="", help="only the checks whose names have this")
    args = parser.parse_args()
    try:
        mx.nd.zeros(1, mx.gpu()).wait_to_read()
    except mx.MXNetError as error:
        sys.exit(f"error: these checks need a GPU. {error}")
    failures = 0
    for group in args.groups or GROUPS:
        for name, check in vars(importlib.import_module(group)).items():
            if name.startswith("check_") and args.k in name:
                start, is_well = time.monotonic(), passes(check)
                verdict = "ok" if is_well else "FAILED"
                print(f"{verdict:7}{group}.{name} ({time.monotonic() - start:.1f} s)", flush=True)
                failures += not is_well
    sys.exit(f"{failures} checks failed" if failures else 0)


if __name__ == "__main__":
    main()
