"""Safe code that tries to alias, overrun or wait for its own operands gets an error."""

import functools

import mxnet as mx
import pytest
from mxnet import nd

from support import ROOT, remx_with
from support.programs import built_plugin

FIXTURE = built_plugin("misbehaving")
DENSE, REENTRANT, SPARSE = {}, {"reentrant": True}, {"stype": "row_sparse"}


@functools.cache
def load():
    mx.library.load(FIXTURE, verbose=False)


@pytest.fixture(autouse=True)
def loaded():
    load()


def attempt(how, stype="default", reentrant=False):
    """The error or the result, and the sum of the second input, which the plugin has kept."""
    load()
    first, second = nd.zeros((2, 2), stype=stype), nd.ones((2, 2))
    nd.aliases(second, second, how="keeps", reentrant=True).wait_to_read()
    try:
        outcome = nd.aliases(first, second, how=how, reentrant=reentrant).asnumpy().tolist()
    except mx.MXNetError as error:
        outcome = str(error)
    return outcome, second.asnumpy().sum()


@pytest.mark.parametrize("threads", ["1", "3"])
@pytest.mark.parametrize(
    ("how", "call", "cause"),
    [
        ("output_twice", DENSE, "Out(0) is already in use"),
        ("slice_then_array", REENTRANT, "In(1) was taken as a slice"),
        ("slice_then_array", SPARSE, "In(1) was taken as a slice"),
        ("array_then_slice", REENTRANT, "Out(0) was taken as an array"),
        ("array_then_slice", SPARSE, "Out(0) was taken as an array"),
        ("writes_input", SPARSE, "an input is written, but is not mutated"),
        ("uses_kept", DENSE, "is now one of its operands"),
        ("uses_kept", SPARSE, "an input is written, but is not mutated"),
        ("interprets", SPARSE, "In(0) is sparse"),
        ("interprets", REENTRANT, "must take slices or arrays"),
        ("draws_twice", DENSE, "the twisters are already lent"),
        ("in_tasks", SPARSE, "a parallel task cannot use an operand"),
        ("in_thread", SPARSE, "a parallel task cannot use an operand"),
        ("kept_in_tasks", DENSE, "a parallel task cannot use an operand"),
        ("kept_in_tasks", SPARSE, "a parallel task cannot use an operand"),
    ],
)
def test_hole_is_an_error(threads, how, call, cause):
    outcome, total = remx_with(OMP_NUM_THREADS=threads).call(attempt, how, **call)
    assert "aliases: " in outcome and cause in outcome and total == 4


def test_a_reentrant_kernels_slice_does_not_change():
    assert attempt("uses_kept", reentrant=True) == ([[1, 1], [1, 1]], 8)


def test_a_kept_array_cannot_write_under_an_outputs_slice():
    out = nd.ones((2, 2))
    nd.aliases(out, out, how="keeps", reentrant=True).wait_to_read()
    with pytest.raises(mx.MXNetError, match="after it was taken as a slice"):
        first = nd.zeros((2, 2), stype="row_sparse")
        nd.aliases(first, nd.ones((2, 2)), how="uses_kept", out=out).wait_to_read()


@pytest.mark.parametrize("kind", ["Expr", "Value"])
def test_what_outlives_its_trace_is_refused_at_the_authors_line(kind):
    source = (ROOT / "tests/fixtures/misbehaving/src/aliasing.rs").read_text()
    line = source[: source.index("the author's line", source.index(f"OnceLock<{kind}>"))].count(
        "\n"
    )
    with pytest.raises(
        mx.MXNetError, match=rf"{kind} belongs to another .*aliasing.rs:{line + 1}\)"
    ):
        for length in (1, 2):
            getattr(nd, f"keeps_{kind.lower()}")(nd.ones(length)).wait_to_read()


def test_a_sparse_operator_keeps_what_is_derived_from_an_array_until_it_writes_it():
    weight, rows = nd.ones((3, 2)), nd.ones((3, 2)).tostype("row_sparse")
    before = nd.counts_packings(weight).max().asscalar()
    nd.dot(nd.ones((2, 3)).tostype("csr"), weight).wait_to_read()
    counts = [nd.counts_packings(weight).max().asscalar() - before for _ in range(2)]
    nd.sgd_update(weight, rows, lr=1, out=weight)
    counts += [nd.counts_packings(weight).max().asscalar() - before for _ in range(2)]
    assert counts == [0, 0, 1, 1]
