"""The operators of the sparse family, where test_sparse_kernels.py does not reach."""

from collections import Counter

import mxnet as mx
import numpy as np
import pytest
from mxnet.ndarray import contrib

from support import STOCK, Case, check, check_signature

CASES = [
    Case("cast_storage", [(2, 3)], {"stype": "default"}),
    Case("_scatter_plus_scalar", [(2, 3)], {"scalar": 2}, expect=lambda x: x + 2),
    Case("_scatter_minus_scalar", [(2, 3)], {"scalar": 2}, expect=lambda x: x - 2),
    Case("_scatter_elemwise_div", [(2,), [2, 4]], expect=np.divide),
    Case("_square_sum", [(2, 3, 4)], {"axis": (0, 2)}, expect=lambda x: (x * x).sum((0, 2))),
    Case(
        "_sparse_retain",
        [(4, 2), [3, 0, 3]],
        grad=[0],
        expect=lambda x, _: x * np.array([[1], [0], [0], [1]], x.dtype),
    ),
    Case(
        "_contrib_SparseEmbedding",
        [[2, 0, 2], (3, 4)],
        {"input_dim": 3, "output_dim": 4},
        grad=[1],
        expect=lambda words, weight: weight[words.astype(int)],
    ),
]
# They take only CSR matrices.
TESTED_OTHERWISE = [
    "_contrib_getnnz",
    "_contrib_edge_id",
    "_contrib_dgl_adjacency",
    "_contrib_dgl_subgraph",
    "_contrib_dgl_graph_compact",
    "_contrib_dgl_csr_neighbor_uniform_sample",
    "_contrib_dgl_csr_neighbor_non_uniform_sample",
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_case(case):
    check(case)


@pytest.mark.parametrize("op", [case.op for case in CASES] + TESTED_OTHERWISE)
def test_signature(op):
    check_signature(op)


def ids(values):
    return mx.nd.array(values, dtype="int64")


def graph(size=30, density=0.1):
    edges = np.random.default_rng(0).random((size, size)) < density
    return ids(edges * np.arange(1, size * size + 1).reshape(size, size)).tostype("csr")


def listed(matrix):
    return [part.asnumpy().tolist() for part in (matrix.indptr, matrix.indices, matrix.data)]


def test_counts_in_each_column():
    expected = (graph().asnumpy() != 0).sum(axis=0)
    assert contrib.getnnz(graph(), axis=0).asnumpy().tolist() == expected.tolist()


def subgraphs():
    lists = ids(range(0, 30, 2)), ids(range(5, 25))
    return [listed(out) for out in contrib.dgl_subgraph(graph(), *lists, return_mapping=True)]


def test_subgraphs():
    assert subgraphs() == STOCK.call(subgraphs)


def whole_neighbourhoods(weighted):
    """With room for every neighbour, nothing is left to chance."""
    sample = contrib.dgl_csr_neighbor_uniform_sample
    inputs = [graph(), ids([4, 1, 4]), ids([20])]
    if weighted:
        sample = contrib.dgl_csr_neighbor_non_uniform_sample
        inputs.insert(1, mx.nd.arange(1, 31))
    outputs = sample(*inputs, num_hops=2, num_neighbor=30, max_num_vertices=31)
    seen = []
    for vertices, edges, *others in (outputs[0::2], outputs[1::2]):
        count = int(vertices[-1].asscalar())
        compact = contrib.dgl_graph_compact(
            edges, vertices, graph_sizes=count, return_mapping=False
        )
        lists = [array[:count].asnumpy().tolist() for array in (vertices, *others)]
        seen += [listed(edges), listed(compact), *lists]
    return seen


@pytest.mark.parametrize("weighted", [False, True])
def test_whole_neighbourhoods(weighted):
    assert whole_neighbourhoods(weighted) == STOCK.call(whole_neighbourhoods, weighted)


@pytest.mark.parametrize(
    ("weights", "count", "shares"),
    [
        (None, 2, [0.5] * 4),
        ([1, 0, 2, 5], 1, [0.125, 0, 0.25, 0.625]),
        ([1, 0, 0, 5], 3, [1, 0, 0, 1]),
    ],
)
def test_how_often_each_neighbour_is_drawn(weights, count, shares):
    mx.random.seed(0)
    samples, inputs = 500, [graph(4, 1)] + ([mx.nd.array(weights)] if weights else [])
    sample = getattr(contrib, f"dgl_csr_neighbor_{'non_' if weights else ''}uniform_sample")
    outputs = sample(*inputs, *[ids([2])] * samples, num_neighbor=count, max_num_vertices=4)
    drawn = Counter(
        int(end) for out in outputs[samples:][:samples] for end in out.indices.asnumpy()
    )
    assert [drawn[end] / samples for end in range(4)] == pytest.approx(shares, abs=0.08)


def test_a_full_sample_has_only_edges_between_its_vertices():
    whole = graph(9, 1)
    vertices, edges, _ = contrib.dgl_csr_neighbor_uniform_sample(
        whole, ids([7, 8]), num_neighbor=9, max_num_vertices=3
    )
    assert vertices.asnumpy().tolist() == [0, 7, 8, 3]
    _, mapping = contrib.dgl_graph_compact(edges, vertices, graph_sizes=3, return_mapping=True)
    assert mapping[1:].asnumpy().tolist() == whole.asnumpy()[7:, [0, 7, 8]].tolist()


def rows():
    return mx.nd.ones((3, 2)).tostype("row_sparse")


def uniform(*inputs, **attrs):
    return contrib.dgl_csr_neighbor_uniform_sample(*inputs, **attrs)[0]


def compact(vertices, size):
    return contrib.dgl_graph_compact(graph(2, 1), ids(vertices), graph_sizes=size, return_mapping=0)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: contrib.getnnz(mx.nd.ones((2, 2))), "getnnz: input 0 must be a csr"),
        (lambda: contrib.getnnz(rows()), "getnnz: input 0 must be a csr"),
        (lambda: contrib.getnnz(graph(), axis=2), "axis must be at most 1"),
        (lambda: contrib.edge_id(graph(), ids([30]), ids([0])), "edge_id: u holds 30"),
        (lambda: contrib.dgl_subgraph(graph(), ids([2, 1]), return_mapping=0), "must rise"),
        (lambda: contrib.dgl_subgraph(graph(), ids([-1]), return_mapping=0), "varray0 holds -1"),
        (lambda: uniform(graph(), ids([30])), "seed_arrays holds 30"),
        (lambda: uniform(graph(), ids([1, 2]), max_num_vertices=1), "2 seeds"),
        (lambda: uniform(graph()[:4], ids([1])), "csr_matrix|arg0"),
        (lambda: uniform(graph().tostype("default"), ids([1])), "must be a csr"),
        (
            lambda: contrib.dgl_csr_neighbor_non_uniform_sample(
                graph(3, 1), mx.nd.array([1, -1, 1]), ids([0])
            )[0],
            "probability cannot hold -1",
        ),
        (lambda: compact([0, 1, 2], 1), "varray0 has 2 vertices"),
        (lambda: compact([0, 5, 2], 2), "a vertex that varray0 lacks"),
        (lambda: compact([0, 1, 2], (2, 2)), "2 graph_sizes call for 4 inputs"),
        (lambda: mx.nd.sparse.retain(rows(), ids([3])), "retain: indices holds 3"),
        (lambda: mx.nd.Embedding(ids([3]), rows(), input_dim=3, output_dim=2), "the index 3"),
        (lambda: mx.nd.cast_storage(mx.nd.ones(3), "csr"), "csr array cannot have shape"),
    ],
)
def test_refusals(call, cause):
    with pytest.raises(mx.MXNetError, match=cause):
        call().wait_to_read()


def test_batch_norm_with_a_fixed_gamma_takes_sparse_data():
    others = [mx.nd.array([2, 3]) for _ in range(4)]
    expected = mx.nd.BatchNorm(rows().tostype("default"), *others).asnumpy()
    assert (mx.nd.BatchNorm(rows(), *others).asnumpy() == expected).all()
