"""Gives the classic operators 0-d arrays in NumPy shape mode, beside stock."""

import argparse
import itertools
import sys
import warnings
from collections import defaultdict

import numpy as np
from sweep_operators import CLEAR_ERRORS, TAKE_POINTERS

from support import STOCK, WorkerCrash, WorkerError, observe
from support.tables import cases_in, plugin_test_modules

# Stock does not check these operators' shapes, and reads past a scalar or leaves its output unset.
WRONG_IN_STOCK = {
    *("BatchNorm", "_contrib_BatchNormWithReLU", "SVMOutput", "SoftmaxActivation", "slice_like"),
    *("_linalg_potrf", "_linalg_potri", "_slice_assign", "_slice_assign_scalar", "SoftmaxOutput"),
    # To stock, 1 is close to infinity.
    "_contrib_allclose",
}


def calls(case):
    """With each input in turn cut to a scalar, and with all of them."""
    arrays = case.arrays()
    if not arrays or "use_length" in case.attrs or not all(array.size for array in arrays):
        return
    everything = tuple(range(len(arrays)))
    alone = [(i,) for i in everything if arrays[i].size == 1 or "update" not in case.op]
    for places in sorted({everything, *alone}):
        cut = [np.array(a.flat[0]) if i in places else a for i, a in enumerate(arrays)]
        yield observe.Call(case.op, cut, dict(case.attrs), case.train, True, 0)


def difference(call):
    try:
        expected = STOCK.call(observe.run, call, req="null")["outputs"]
    except (WorkerCrash, WorkerError):
        return None
    try:
        got = observe.run(call, req="null")["outputs"]
    except CLEAR_ERRORS as error:
        return f"refused, though stock gives {[x.shape for x in expected]}: {error}"
    for ours, theirs in zip(got, expected, strict=True):
        if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
            return f"{ours.dtype}{ours.shape} instead of {theirs.dtype}{theirs.shape}"
        is_random = any(word in call.op.lower() for word in ("random", "sample", "dropout"))
        if not is_random and not np.allclose(ours, theirs, 1e-2, 1e-4, equal_nan=True):
            return f"{ours.ravel()[:4]} instead of {theirs.ravel()[:4]}"
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=6, help="how many of each operator's tests")
    parser.add_argument("operators", nargs="*", help="the default is all")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    cases = defaultdict(list)
    for case in itertools.chain.from_iterable(map(cases_in, plugin_test_modules())):
        cases[observe.signature(case.op)["name"]].append(case)
    classic = sorted(
        name for name in cases.keys() - TAKE_POINTERS - WRONG_IN_STOCK if not name.startswith("_np")
    )
    tried = failed = 0
    for name in options.operators or classic:
        for call in itertools.chain.from_iterable(map(calls, cases[name][: options.cases])):
            tried += 1
            if found := difference(call):
                failed += 1
                print(
                    name,
                    [array.shape for array in call.arrays],
                    call.attrs,
                    "=>",
                    found,
                    flush=True,
                )
    print(f"{tried} calls, {failed} findings")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
