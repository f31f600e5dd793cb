"""Prints what maintained packages do where NumPy and Python have changed."""

import multiprocessing
import sys

import matplotlib.transforms
import numpy as np
import pandas as pd
import scipy.stats

if "remx" in sys.modules:
    import mxnet  # noqa: F401

ONE = np.array([1.5])
TRIALS = [
    "float(ONE)",
    "bool(ONE[:0])",
    "np.float",
    "ONE.tostring",
    "np.fromstring(b'ab', 'uint8')",
    "__import__('distutils').__name__",
    "multiprocessing.get_context().get_start_method()",
]


def outcome(source, module):
    try:
        return repr(eval(source, globals() | {"__name__": module}))
    except Exception as error:
        return repr(error)


for package in ("scipy.stats", "pandas", "sklearn.base", "matplotlib", "torch.utils.data"):
    print(*(outcome(trial, package) for trial in TRIALS), sep="\n")
for call in (
    "pd.Timedelta(seconds=1) * ONE",
    "pd.Series([1.0]).fillna(ONE)",
    "pd.to_numeric([ONE], errors='coerce')",
    "scipy.stats.norm(ONE).mean()",
    "scipy.stats.gaussian_kde([1, 2, 4])(ONE)",
    "matplotlib.transforms.Bbox.from_bounds(ONE, 0, 1, 1)",
):
    print(outcome(call, "__main__"))
print(dir(np), np.array)
assert matplotlib and multiprocessing and pd and scipy
