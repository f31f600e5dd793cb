"""Inference and three training steps of GluonCV, GluonNLP and GluonTS models, beside stock.

`make test-ecosystem` installs the packages and runs all of this; `-s` shows the distances.
"""

import numpy as np
import pytest

from ecosystem.catalog import MODULES, build
from support import STOCK

QUICK = {"ssd", "faster_rcnn", "deepar"}
# A ReLU that rounding flips moves a gradient, most of all under batch statistics (pose: 6e-3).
LIMITS = {"losses": 1e-4, "weight changes": 3e-2, "quartiles of samples": 5e-2}
INFERENCE_LIMIT = 1e-4


def trained_weights(net):
    parameters = [p for p in net.collect_params().values() if p.grad_req != "null"]
    return np.concatenate([parameter.data().asnumpy().ravel() for parameter in parameters])


def observe(name):
    workload = build(name)
    workload.retrace()
    results = workload.infer()
    workload.retrace()
    before = trained_weights(workload.net)
    results["losses"] = np.array([workload.train() for _ in range(3)])
    results["weight changes"] = trained_weights(workload.net) - before
    return results


def distance(got, expected):
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    assert np.unique(expected).size > 1 or expected.dtype.kind == "i", "this would prove little"
    return np.linalg.norm(got.astype("float64") - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.quick] * (name in QUICK)) for name in MODULES]
)
def test_model_matches_stock(name):
    got, expected = observe(name), STOCK.call(observe, name)
    distances = {part: distance(got[part], expected[part]) for part in expected}
    print(name, *(f"{part} {value:.1e}" for part, value in distances.items()), sep=", ")
    assert all(distances[part] <= LIMITS.get(part, INFERENCE_LIMIT) for part in got), distances
