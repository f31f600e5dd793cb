"""What holds for the whole family: names, signatures, and gradients of gradients."""

import csv

import mxnet as mx
import numpy as np
import pytest

from support import ROOT, check_signature

FROM_OTHER_FAMILIES = {
    *("relu", "sigmoid", "softsign", "hard_sigmoid", "smooth_l1", "make_loss"),
    *("cast_storage", "_contrib_allclose"),
}
with (ROOT / "tests/conformance/operators.tsv").open() as table:
    ROWS = [
        row
        for row in csv.DictReader(table, delimiter="\t")
        if row["family"] == "tensor" or row["name"] in FROM_OTHER_FAMILIES
    ]
# Stock lists the parameters of `_arange` for `_linspace`, which accepts others.
NAMES = [
    name
    for row in ROWS
    if row["name"] != "_linspace"
    for name in [row["name"], *row["aliases"].split(",")]
    if name != "-"
]

FUNCTIONS = {
    "transpose": lambda x: x.T,
    "slice": lambda x: mx.nd.slice(x, (None, 1), (None, None), (-1, 2)),
    "tile": lambda x: mx.nd.tile(x, (2, 2)),
    "diag": mx.nd.diag,
    "concat": lambda x: mx.nd.concat(*mx.nd.split(x, 2)[::-1], x * x),
    "take": lambda x: mx.nd.take(x, mx.nd.array([2, 2, 0])),
    "pick": lambda x: mx.nd.pick(x, mx.nd.array([2, 2, 0])),
    "sort": mx.nd.sort,
    "dot": lambda x: mx.nd.dot(x, x, transpose_a=True),
    "mean": lambda x: mx.nd.broadcast_mul(x, x.mean(axis=0, keepdims=True)),
    "prod": lambda x: x.prod(axis=1),
    "norm": lambda x: x.norm(axis=1),
    "softsign": mx.nd.softsign,
}


def test_signatures():
    for name in NAMES:
        check_signature(name)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_second_derivative_through_a_chain_of_calls(name):
    def gradient(x, **options):
        x.attach_grad()
        with mx.autograd.record():
            return mx.autograd.grad(mx.nd.sin(FUNCTIONS[name](x)), [x], **options)[0]

    rng = np.random.default_rng(0)
    x, direction = (mx.nd.array(rng.uniform(-1, 1, (3, 4)), dtype="float64") for _ in range(2))
    numeric = (gradient(x + 1e-6 * direction) - gradient(x - 1e-6 * direction)) / 2e-6
    gradient(x, create_graph=True, retain_graph=True).backward(direction)
    np.testing.assert_allclose(x.grad.asnumpy(), numeric.asnumpy(), atol=1e-6)
