"""Calls every operator on long axes while its large allocations fail, one after another."""

import argparse
import ctypes
import itertools
import os
import subprocess
import sys
import tempfile
import warnings
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import mxnet as mx
import numpy as np
from isolation import findings, shared_counter
from sweep_operators import CLEAR_ERRORS, TAKE_POINTERS

from support import Case, observe
from support.tables import cases_in, plugin_test_modules

# More than a buffer of a fixed size, and less than a float32 for each of so many elements.
LARGE_BYTES = 256 << 10
ELEMENTS = 80_000
# A kernel that allocates for each row does so in the same place.
MOST_FAILURES = 12
# Its graph has nodes for each step, and the small allocations of a graph cannot fail as an error.
UNROLLED = {"_contrib_quantized_rnn"}
FAILED = shared_counter()


@dataclass
class Stretched:
    """A valid call, in which each axis of one length is repeated. That may make it invalid."""

    case: Case
    length: int
    storage: str

    def __str__(self):
        return f"{self.case} with {self.storage} data and long axes for those of {self.length}"

    def inputs(self):
        arrays = self.case.arrays()
        rank = max(array.shape.count(self.length) for array in arrays)
        size = max(array.size for array in arrays if array.shape.count(self.length) == rank)
        factor = int(np.ceil((ELEMENTS / max(size, 1)) ** (1 / rank)))
        tiled = (np.tile(a, [factor if n == self.length else 1 for n in a.shape]) for a in arrays)
        # Products in float64 pack their factors into buffers that are large, but bounded.
        tiled = (array.astype("float32") if array.dtype == "float64" else array for array in tiled)
        first, *rest = (mx.nd.array(array, dtype=array.dtype) for array in tiled)
        return [first if self.storage == "default" else first.tostype(self.storage), *rest]

    def run(self, inputs):
        call = observe.Call(self.case.op, [], dict(self.case.attrs), True, self.case.np_shape, 0)
        floats = [i for i, array in enumerate(inputs) if np.dtype(array.dtype).kind == "f"]
        gradients = {i: mx.nd.zeros(inputs[i].shape, dtype=inputs[i].dtype) for i in floats}
        outputs, backward = observe.WAYS["eager"](call, inputs, gradients, "write")
        if gradients and outputs and self.case.grad:
            backward(None)
        mx.nd.waitall()

    def __call__(self):
        library = ctypes.CDLL(None)
        large_bytes = ctypes.c_size_t.in_dll(library, "large_bytes")
        countdown = ctypes.c_long.in_dll(library, "countdown")
        with mx.np_shape(self.case.np_shape):
            try:
                inputs = self.inputs()
            except CLEAR_ERRORS:
                return
            # The first run fails nothing, and makes the buffers of a fixed size that threads keep.
            for failing in range(MOST_FAILURES + 1):
                countdown.value, large_bytes.value = failing, LARGE_BYTES
                try:
                    self.run(inputs)
                except CLEAR_ERRORS as error:
                    assert "panicked" not in str(error), error
                large_bytes.value = -1
                if countdown.value > 0:
                    return
                FAILED.value += failing > 0


def trials(cases_each, operators):
    cases = defaultdict(list)
    for case in itertools.chain.from_iterable(map(cases_in, plugin_test_modules())):
        cases[observe.signature(case.op)["name"]].append(case)
    for name in operators or sorted(cases.keys() - TAKE_POINTERS - UNROLLED):
        aliases = mx.nd.sparse.__dict__
        storages = ["default", "csr", "row_sparse"] if name in aliases else ["default"]
        for case in cases[name][:cases_each]:
            lengths = {length for array in case.arrays() for length in array.shape} - {0}
            for length, storage in itertools.product(sorted(lengths), storages):
                yield Stretched(case, length, storage)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=3, help="how many of each operator's tests")
    parser.add_argument("operators", nargs="*", help="the default is all")
    options = parser.parse_args()
    if not hasattr(ctypes.CDLL(None), "countdown"):
        with tempfile.TemporaryDirectory() as folder:
            source, library = Path(__file__).with_name("failing_malloc.c"), f"{folder}/malloc.so"
            subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", library], check=True)
            env = os.environ | {"LD_PRELOAD": library}
            return subprocess.run([sys.executable, *sys.argv], env=env, check=False).returncode
    warnings.simplefilter("ignore")
    chosen = list(trials(options.cases, options.operators))
    # Work that grows with the square of a long axis is no finding here.
    found = [line for line in findings(chosen) if "=> HANG" not in line]
    print(*found, sep="\n")
    print(f"{len(chosen)} calls, {FAILED.value} failed allocations, {len(found)} findings")
    return int(bool(found) or FAILED.value == 0)


if __name__ == "__main__":
    sys.exit(main())
