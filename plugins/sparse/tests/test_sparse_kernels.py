"""Operators on sparse operands give stock's storage types, values and gradients."""

from dataclasses import dataclass, field

import mxnet as mx
import numpy as np
import pytest

from support import STOCK, assert_close

DENSE, ROWS, CSR = "default", "row_sparse", "csr"
SHAPE = (7, 5)


@dataclass
class Use:
    """Each input is a storage type, that and a shape, or a list of dense values."""

    op: str
    inputs: list
    attrs: dict = field(default_factory=dict)
    grad: tuple = ()
    dtype: str = "float32"

    def __str__(self):
        inputs = [spec if isinstance(spec, str) else str(spec[0]) for spec in self.inputs]
        return "-".join([self.op, *inputs, *map(str, self.attrs.values()), self.dtype])


def draw(spec, dtype, rng):
    if isinstance(spec, list):
        return mx.nd.array(spec)
    stype, shape = (spec, SHAPE) if isinstance(spec, str) else spec
    values = rng.uniform(0.1, 0.9, shape) * (1 if "float" in dtype else 20)
    if stype == CSR:
        values *= rng.random(shape) < 0.3
    if stype != DENSE:
        values[rng.random(shape[0]) < 0.4] = 0
    return mx.nd.array(values, dtype=dtype).tostype(stype)


def function(namespace, name):
    if name.startswith("_contrib_"):
        return getattr(namespace.contrib, name.removeprefix("_contrib_"))
    if name.startswith("_sparse_"):
        return getattr(namespace.sparse, name.removeprefix("_sparse_"))
    return getattr(namespace._internal if name.startswith("_") else namespace, name)


def run(fields, way):
    """The output and the gradients, each with its storage type. An executor infers them all."""
    use, rng = Use(**fields), np.random.default_rng(1)
    inputs = [draw(spec, use.dtype, rng) for spec in use.inputs]
    if way == "executor":
        arrays = {f"in{index}": array for index, array in enumerate(inputs)}
        variables = [
            mx.sym.var(name, shape=array.shape, dtype=array.dtype, stype=array.stype)
            for name, array in arrays.items()
        ]
        symbol = function(mx.sym, use.op)(*variables, **use.attrs)
        requests = {f"in{index}": "write" for index in use.grad}
        executor = symbol.simple_bind(mx.cpu(), requests or "null")
        (out,) = executor.forward(is_train=True, **arrays)
        gradients, backward = [executor.grad_dict[f"in{i}"] for i in use.grad], executor.backward
    else:
        for index in use.grad:
            # `attach_grad(stype=...)` makes a float32 buffer for any array.
            array, stype = inputs[index], DENSE if way == "dense gradients" else ROWS
            buffer = mx.nd.zeros(array.shape, dtype=array.dtype, stype=stype)
            mx.autograd.mark_variables(array, buffer)
        with mx.autograd.record():
            out = function(mx.nd, use.op)(*inputs, **use.attrs)
        gradients, backward = [inputs[index].grad for index in use.grad], out.backward
    if use.grad:
        backward(draw((DENSE, out.shape), use.dtype, rng))
    return [(array.stype, array.asnumpy()) for array in [out, *gradients]]


VALUEWISE = """abs sign negative relu ceil floor trunc fix round rint square sqrt cbrt expm1 log1p
    sin tan arcsin arctan sinh tanh arcsinh arctanh degrees radians _contrib_round_ste
    _contrib_sign_ste _copy BlockGrad zeros_like cos"""
COMPARISONS = "equal not_equal greater greater_equal lesser lesser_equal"
PAIRS = [[CSR, CSR], [ROWS, ROWS], [DENSE, CSR], [CSR, DENSE], [DENSE, ROWS], [ROWS, DENSE]]
EMBEDDING = {"input_dim": 7, "output_dim": 5}
WORDS = [[6, 0, 2], [2, 2, 5]]

USES = [
    *(Use(op, [stype]) for op in VALUEWISE.split() for stype in (CSR, ROWS)),
    *(Use(op, [ROWS], grad=(0,)) for op in ("relu", "square", "tanh", "make_loss")),
    *(
        Use(f"_{name}_scalar", [CSR], {"scalar": scalar})
        for name in ["plus", "minus", "mul", *COMPARISONS.split()]
        for scalar in (0, 0.5)
    ),
    Use("_div_scalar", [ROWS], {"scalar": 4}, (0,)),
    Use("clip", [CSR], {"a_min": -1, "a_max": 0.5}),
    *(Use("_contrib_quadratic", [CSR], {"a": 2, "b": 3, "c": c}) for c in (0, 1)),
    *(Use(f"elemwise_{op}", pair) for op in ("add", "sub", "mul") for pair in PAIRS),
    *(
        Use(op, pair)
        for op in ("_maximum", "_minimum", "_hypot", "_grad_add")
        for pair in PAIRS[:3]
    ),
    Use("elemwise_add", [ROWS, CSR], grad=(0, 1)),
    Use("elemwise_mul", [(ROWS, (6, 2, 3))] * 2, grad=(0, 1), dtype="float64"),
    Use("elemwise_sub", [CSR, CSR], dtype="int32"),
    Use("elemwise_add", [(CSR, (300, 400))] * 2),
    Use("elemwise_add", [DENSE, (ROWS, SHAPE)], dtype="float16"),
    Use("elemwise_sub", [(DENSE, (3000, 40)), (ROWS, (3000, 40))]),
    *(
        Use(f"broadcast_{op}", [CSR, (DENSE, shape)])
        for op in ("add", "sub", "mul", "div")
        for shape in [(1, 5), (7, 1), (5,), (1,)]
    ),
    *(Use("add_n", inputs) for inputs in ([ROWS], [ROWS] * 4, [DENSE, CSR, DENSE], [CSR] * 3)),
    Use("add_n", [ROWS, CSR, DENSE, ROWS, DENSE], grad=(0, 2)),
    *(
        Use("cast_storage", [(source, shape)], {"stype": target}, dtype=dtype)
        for source, target in [*PAIRS[1:], [CSR, CSR]]
        for shape, dtype in [(SHAPE, "int8"), ((300, 400), "float32")]
    ),
    Use("_identity_with_attr_like_rhs", [ROWS, ROWS]),
    *(Use(op, [CSR], {"axis": axis}) for op in ("sum", "mean", "norm") for axis in (0, 1, None)),
    Use("sum", [CSR], {"axis": 0, "exclude": True, "keepdims": True}, (0,)),
    Use("sum", [CSR], {"axis": -1}, dtype="int64"),
    Use("norm", [CSR], {"axis": 0, "ord": 1}, dtype="float64"),
    Use("norm", [(ROWS, (6, 2, 3))]),
    Use("sum", [ROWS], {"axis": 0}),
    Use("slice", [CSR], {"begin": (2,), "end": (6,)}),
    Use("slice", [CSR], {"begin": (None, 1), "end": (-1, 4)}),
    Use("slice", [CSR], {"begin": (0,), "end": (7,), "step": (2,)}),
    *(Use("take", [CSR, [3, -1, 9, 3, 0]], {"mode": mode}) for mode in ("clip", "wrap")),
    *(Use("concat", [CSR, CSR, CSR], {"dim": dim}) for dim in (0, 1)),
    Use("where", [CSR, DENSE, DENSE], grad=(1, 2)),
    *(
        Use(f"{op}RegressionOutput", [DENSE, CSR], grad=(0,))
        for op in ("Linear", "Logistic", "MAE")
    ),
    *(
        Use("dot", [(CSR, (70, 3000)), (stype, (rows, width))], {"transpose_a": rows == 70}, (1,))
        for stype in (DENSE, ROWS)
        for rows in (70, 3000)
        for width in (1, 9)
    ),
    *(
        Use(
            "dot",
            [(lhs, (6, 6)), (rhs, (6, 6))],
            {"transpose_a": a, "transpose_b": b, "forward_stype": result},
        )
        for lhs, rhs in PAIRS
        for a in (False, True)
        for b in (False, True)
        for result in (None, DENSE)
    ),
    Use("dot", [(DENSE, (4, 7)), CSR], grad=(0, 1), dtype="float64"),
    Use("dot", [(DENSE, (4, 7)), DENSE], {"forward_stype": ROWS}),
    *(
        Use("Embedding", [WORDS, stype], {**EMBEDDING, "sparse_grad": sparse}, (1,))
        for stype in (DENSE, ROWS)
        for sparse in (False, True)
    ),
    Use("_contrib_SparseEmbedding", [WORDS, ROWS], {**EMBEDDING, "deterministic": True}, (1,)),
    Use("_sparse_retain", [ROWS, [0, 3, 4, 6]]),
    *(
        Use("_square_sum", [ROWS], {"axis": axis, "keepdims": keepdims})
        for axis in (0, 1)
        for keepdims in (False, True)
    ),
    *(Use("_square_sum", [ROWS], {"axis": axis}, (0,)) for axis in (0, 1)),
    *(
        Use(f"_scatter_{op}_scalar", [s], {"scalar": 3})
        for op in ("plus", "minus")
        for s in (CSR, ROWS)
    ),
    Use("_scatter_elemwise_div", [ROWS, DENSE]),
    *(Use("_contrib_getnnz", [CSR], {"axis": axis}) for axis in (None, 1)),
    Use("_contrib_edge_id", [CSR, [*range(7)] * 5, [*range(5)] * 7]),
    Use("_contrib_dgl_adjacency", [CSR], dtype="int64"),
]


@pytest.mark.parametrize("use", USES, ids=str)
def test_use(use):
    expected = STOCK.call(run, vars(use), "executor")
    inferred = run(vars(use), "executor")
    stypes = [stype for stype, _ in expected]
    if use.grad and use.op in ("relu", "square", "_div_scalar"):
        stypes[1] = DENSE  # A derived gradient is dense. Stock's is row_sparse for these.
    assert [stype for stype, _ in inferred] == stypes
    for way in ("executor", "dense gradients", "sparse gradients")[: 3 if use.grad else 2]:
        seen = inferred if way == "executor" else run(vars(use), way)
        assert seen[0][0] == expected[0][0], way
        for (_, got), (_, want) in zip(seen, expected, strict=True):
            assert_close(got, want, way)


def test_retain_passes_on_the_gradient_of_its_rows():
    """Stock's executor cannot differentiate it."""
    data = mx.nd.array([[1], [0], [3]]).tostype(ROWS)
    data.attach_grad()
    with mx.autograd.record():
        out = mx.nd.sparse.retain(data, mx.nd.array([1, 2]))
    out.backward(mx.nd.array([[4], [5], [6]]))
    assert data.grad.asnumpy().tolist() == [[0], [5], [6]]


def test_a_clip_that_moves_zero_is_dense():
    """Stock refuses it."""
    clipped = mx.nd.clip(mx.nd.array([[0, 2, 9]]).tostype(CSR), 1, 5)
    assert (clipped.stype, clipped.asnumpy().tolist()) == (DENSE, [[1, 2, 5]])


def update(op, stypes, attrs):
    """Three steps, the last with an empty gradient."""
    rng = np.random.default_rng(2)
    weight = draw(DENSE, "float32", rng).tostype(stypes[0])
    state_shape = (SHAPE[0], 1) if "group" in op else SHAPE
    states = [mx.nd.zeros(state_shape, stype=stype) for stype in stypes[1:]]
    step = function(mx.nd.sparse if op == "adagrad_update" else mx.nd, op)
    grads = [draw(ROWS, "float32", rng), draw(ROWS, "float32", rng)]
    for grad in [*grads, mx.nd.zeros(SHAPE, stype=ROWS)]:
        step(weight, grad, *states, out=weight, lr=0.1, clip_gradient=0.7, **attrs)
    return [array.asnumpy() for array in [weight, *states]]


UPDATES = [
    *(
        (op, [weight] + [state] * count, {"wd": 0.1, "lazy_update": lazy, **attrs})
        for op, count, attrs in [
            ("sgd_update", 0, {}),
            ("sgd_mom_update", 1, {"momentum": 0.9}),
            ("adam_update", 2, {}),
        ]
        for weight, state in [(DENSE, DENSE), (ROWS, ROWS), (ROWS, DENSE)]
        for lazy in (True, False)
    ),
    *(("ftrl_update", [stype] * 3, {"wd": 0.1}) for stype in (DENSE, ROWS)),
    *(
        (op, [stype] * 2, {})
        for op in ("adagrad_update", "_contrib_group_adagrad_update")
        for stype in (DENSE, ROWS)
    ),
]


@pytest.mark.parametrize(("op", "stypes", "attrs"), UPDATES, ids=str)
def test_update(op, stypes, attrs):
    # Stock's Adam cannot start from empty states unless it is lazy. Dense ones get the same steps.
    stock_fails = op == "adam_update" and not attrs["lazy_update"]
    expected = STOCK.call(update, op, [DENSE] * 3 if stock_fails else stypes, attrs)
    for got, want in zip(update(op, stypes, attrs), expected, strict=True):
        assert_close(got, want)


def test_an_update_without_out_leaves_the_weight():
    weight, grad = mx.nd.ones((2, 1)), mx.nd.array([[0], [2]]).tostype(ROWS)
    assert mx.nd.sgd_update(weight, grad, lr=1).asnumpy().tolist() == [[1], [-1]]
    assert weight.asnumpy().tolist() == [[1], [1]]


@pytest.mark.parametrize("op", ["elemwise_add", "elemwise_sub", "elemwise_mul"])
@pytest.mark.parametrize("stypes", [*PAIRS, [ROWS, CSR]], ids=str)
@pytest.mark.parametrize("place", [0, 1])
def test_out_may_be_an_input(op, stypes, place):
    rng = np.random.default_rng(3)
    inputs = [draw(stype, "float32", rng) for stype in stypes]
    expected = function(mx.nd, op)(*(array.tostype(DENSE) for array in inputs))
    function(mx.nd, op)(*inputs, out=inputs[place])
    assert_close(inputs[place].asnumpy(), expected.asnumpy())


@pytest.mark.parametrize("weight_stype", [DENSE, ROWS])
def test_fully_connected_with_a_row_sparse_weight_and_bias(weight_stype):
    rng = np.random.default_rng(4)
    specs = [(DENSE, (3, 5)), weight_stype, (ROWS, (7, 1))]
    data, weight, bias = (draw(spec, "float32", rng) for spec in specs)
    bias.attach_grad()
    with mx.autograd.record():
        out = mx.nd.FullyConnected(data, weight, bias, num_hidden=7)
    out.backward()
    assert_close(out.asnumpy(), data.asnumpy() @ weight.asnumpy().T + bias.asnumpy().T)
    assert bias.grad.asnumpy().tolist() == [[3]] * 7
