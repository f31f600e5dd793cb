"""The optimizer updates, against stock, or against NumPy where stock's is wrong or sparse only."""

import mxnet as mx
import numpy as np
import pytest

from support import STOCK, Case, Rand, assert_close, check, check_refused, check_signature

TESTED_OTHERWISE = ["reset_arrays", "_multi_adam_update"]
SHAPE, OTHER = (3, 4), (5,)
DECAY = {"wd": 0.1, "rescale_grad": 2}
CLIPPED = {**DECAY, "clip_gradient": 0.5}


def arrays(kinds, shape=SHAPE):
    """A letter for each: any float32, positive float32, half, or a scalar."""
    by_kind = {
        "a": shape,
        "p": Rand(shape, low=1, high=2),
        "h": Rand(shape, "float16"),
        "s": Rand((1,), low=0.5, high=2),
    }
    return [by_kind[kind] for kind in kinds]


def update(op, kinds, expect=None, **attrs):
    # Stock cannot make a symbol of most of these.
    return Case(op, arrays(kinds), attrs, grad=False, graph=False, expect=expect)


def multi(op, kinds, shared=(), **attrs):
    inputs = [*arrays(kinds), *arrays(kinds, OTHER), *shared]
    return Case(op, inputs, attrs, grad=False, graph=False)


def adagrad(weight, grad, history):
    history += grad**2
    return weight - 0.5 * grad / np.sqrt(history + np.float32(1e-7))


def group_adagrad(weight, grad, history):
    history += (grad**2).mean(axis=1, keepdims=True)
    return weight - 0.5 * grad / np.sqrt(history + np.float32(1e-5))


def mp_lamb_phase2(weight, direction, r1, r2, weight32):
    weight32 -= 0.5 * r1 / r2 * direction
    return weight32.astype(weight.dtype)


def mp_nag(weight, grad, mom, weight32):
    descent = 0.25 * (grad + 0.5 * weight32)
    mom[:] = 0.5 * mom - descent
    weight32 += 0.5 * mom - descent
    return weight32.astype(weight.dtype)


def adamw(weight, grad, mean, var, scale):
    mean += 0.1 * (grad * scale - mean)
    var += 0.001 * ((grad * scale) ** 2 - var)
    return weight - 0.5 * (0.25 * mean / np.sqrt(var) + 0.1 * weight)


RATES = {"lrs": (0.1, 0.2), "wds": (0.3, 0), "num_weights": 2, "clip_gradient": 0.5}
PRELOADED = {"shared": [[0.1, 0.2], [0.3, 0]], "num_weights": 2, "rescale_grad": 2}
ADAMW = {"shared": arrays("s"), "etas": (1, 0.5), **RATES}
LAMB = {"learning_rates": (0.1, 0.2), "wds": (0.3, 0), "step_count": (1, 4), "num_tensors": 2}

CASES = [
    *[
        update(op, kinds, lr=0.25, **own, **shared)
        for op, kinds, own in [
            ("sgd_update", "aa", {}),
            ("mp_sgd_update", "hha", {}),
            ("sgd_mom_update", "aaa", {"momentum": 0.9}),
            ("mp_sgd_mom_update", "hhaa", {"momentum": 0.9}),
            ("nag_mom_update", "aaa", {"momentum": 0.9}),
            ("signsgd_update", "aa", {}),
            ("signum_update", "aaa", {"momentum": 0.9, "wd_lh": 0.2}),
            ("adam_update", "aaap", {"beta1": 0.7}),
            ("rmsprop_update", "aap", {"clip_weights": 0.5}),
            ("rmspropalex_update", "aapaa", {}),
            ("ftrl_update", "aaap", {"lamda1": 0.5}),
        ]
        for shared in (DECAY, CLIPPED)
    ],
    # Stock decays the momentum by the new weight, unlike its `nag_mom_update`.
    update("mp_nag_mom_update", "hhaa", mp_nag, lr=0.25, momentum=0.5, wd=0.5),
    update("ftml_update", "aaapa", lr=0.25, t=3, clip_grad=0.5, **DECAY),
    update("_sparse_adagrad_update", "aap", adagrad, lr=0.5),
    Case(
        "_contrib_group_adagrad_update",
        [SHAPE, SHAPE, Rand((3, 1), low=0)],
        {"lr": 0.5},
        grad=False,
        expect=group_adagrad,
    ),
    # Stock overwrites the gradient.
    update("_adamw_update", "aaaps", adamw, lr=0.25, eta=0.5, wd=0.1),
    update("_mp_adamw_update", "hhapas", lr=0.25, eta=0.5, wd=0.1, clip_gradient=0.5),
    update("lamb_update_phase1", "aaap", t=2, **CLIPPED),
    update("lamb_update_phase1", "aaap", t=2, bias_correction=False, **DECAY),
    update("mp_lamb_update_phase1", "hhapa", t=2, **CLIPPED),
    update("lamb_update_phase2", "aass", lr=0.5),
    update("lamb_update_phase2", "aass", lr=0.5, lower_bound=3, upper_bound=4),
    # Stock leaves the float32 copy behind.
    update("mp_lamb_update_phase2", "hassa", mp_lamb_phase2, lr=0.5),
    Case("multi_lars", [(3,), [0, 2, 3], [1, 0, 5], (3,)], {"eta": 2, "eps": 0.1}, grad=False),
    Case("multi_sum_sq", [SHAPE, (70001,)], {"num_arrays": 2}, grad=False),
    *[Case("all_finite", [[3e38, 3e38, last]], grad=False) for last in (1, np.inf, np.nan)],
    *[
        Case("multi_all_finite", [SHAPE, [last]], {"num_arrays": 2}, grad=False)
        for last in (1, -np.inf)
    ],
]

MULTI_CASES = [
    multi("multi_sgd_update", "aa", **RATES),
    multi("multi_mp_sgd_update", "hha", **RATES),
    multi("multi_sgd_mom_update", "aaa", momentum=0.9, **RATES),
    multi("multi_mp_sgd_mom_update", "hhaa", momentum=0.9, **RATES),
    multi("preloaded_multi_sgd_update", "aa", **PRELOADED),
    multi("preloaded_multi_mp_sgd_update", "hha", **PRELOADED),
    multi("preloaded_multi_sgd_mom_update", "aaa", momentum=0.9, **PRELOADED),
    multi("preloaded_multi_mp_sgd_mom_update", "hhaa", momentum=0.9, **PRELOADED),
    multi("_multi_adamw_update", "aaap", **ADAMW),
    multi("_multi_mp_adamw_update", "hhapa", **ADAMW),
    multi("_multi_lamb_update", "aaap", upper_bound=1.5, **LAMB),
    multi("_multi_mp_lamb_update", "hhapa", **LAMB),
]

REFUSED = [
    (Case("sgd_update", [SHAPE, (4,)], {"lr": 1}), "shape"),
    (update("mp_sgd_update", "hhh", lr=1), "weight32"),
    (update("_adamw_update", "aaapa", lr=1, eta=1), "rescale_grad"),
    (update("_sparse_adagrad_update", "aap", lr=1, wd=0.1), "wd"),
    (multi("multi_sgd_update", "aa", **{**RATES, "lrs": (1,)}), "lrs"),
    (multi("preloaded_multi_sgd_update", "aa", [[1], [1]], num_weights=2), "lrs"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_case(case):
    check(case)


@pytest.mark.parametrize("op", [*sorted({case.op for case in CASES + MULTI_CASES}), "reset_arrays"])
def test_signature(op):
    check_signature(op)


@pytest.mark.parametrize(("case", "cause"), REFUSED, ids=str)
def test_refused(case, cause):
    check_refused(case, case.op, cause)


def inputs_after_update(op, values, attrs):
    inputs = [mx.nd.array(value, dtype=value.dtype) for value in values]
    weights = [next(x for x in inputs if x.shape == shape) for shape in (SHAPE, OTHER)]
    module = mx.nd._internal if op.startswith("_") else mx.nd
    getattr(module, op)(*inputs, out=weights, **attrs)
    return [x.asnumpy() for x in inputs]


@pytest.mark.parametrize("case", MULTI_CASES, ids=str)
def test_several_weights_are_updated_in_place(case):
    call = (case.op, case.arrays(), case.attrs)
    ours, stock = inputs_after_update(*call), STOCK.call(inputs_after_update, *call)
    for got, expected in zip(ours, stock, strict=True):
        assert_close(got, expected)


def several_and_single(name, kinds, attrs, is_swapped):
    """The arrays after one call for all weights, and after a call for each."""
    rng, sizes = np.random.default_rng(0), [7, 40000, 16, 16, 20001]
    values = [[rng.uniform(-(kind == "a"), 1, size) for kind in kinds] for size in sizes]
    several, single = ([[mx.nd.array(x) for x in group] for group in values] for _ in range(2))
    order = [0, 1, 3, 2, 4] if is_swapped else range(5)
    rates = {"lrs": (0.1, 0.2, 0.3, 0.4, 0.5), "wds": (0, 0.5, 0.25, 0, 1), "num_weights": 5}
    function = getattr(mx.nd._internal, f"_multi_{name}", None) or getattr(mx.nd, f"multi_{name}")
    inputs = [array for group in several for array in group]
    function(*inputs, out=[several[i][0] for i in order], **rates, **attrs)
    steps = zip(single, rates["lrs"], rates["wds"], strict=True)
    weights = [getattr(mx.nd, name)(*group, lr=lr, wd=wd, **attrs) for group, lr, wd in steps]
    return inputs, [x for i in range(5) for x in (weights[order[i]], *single[i][1:])]


@pytest.mark.parametrize("is_swapped", [False, True])
@pytest.mark.parametrize("scaling", [{}, {"rescale_grad": 3, "clip_gradient": 0.5}], ids=str)
@pytest.mark.parametrize(
    ("name", "kinds", "own"),
    [
        ("sgd_update", "aa", {}),
        ("sgd_mom_update", "aaa", {"momentum": 0.9}),
        ("adam_update", "aaap", {"beta1": 0.7, "epsilon": 0.01}),
    ],
)
def test_one_pass_over_all_weights_gives_the_same_bits(name, kinds, own, scaling, is_swapped):
    several, single = several_and_single(name, kinds, own | scaling, is_swapped)
    for got, expected in zip(several, single, strict=True):
        np.testing.assert_array_equal(got.asnumpy(), expected.asnumpy())


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["sgd", "nag", "adam", "signum", "lamb"])
def test_a_state_without_gradients_decays_to_zero(name, dtype):
    options = {"momentum": 0.9} if name in ("sgd", "nag") else {}
    optimizer, weight = mx.optimizer.create(name, **options), mx.nd.ones(3, dtype=dtype)
    state = optimizer.create_state(0, weight)
    states = state if isinstance(state, tuple) else [state]
    for array in states:
        array[:] = mx.nd.array([np.finfo(dtype).tiny] * 3, dtype=dtype)
    optimizer.update(0, weight, weight.zeros_like(), state)
    assert not any(array.asnumpy().any() for array in states)


def test_arrays_of_any_types_are_reset():
    targets = [mx.nd.ones(3, dtype=dtype) for dtype in ("float16", "float32", "float64", "int32")]
    mx.nd.reset_arrays(*targets, num_arrays=len(targets))
    assert not any(array.asnumpy().any() for array in targets)


def test_a_shared_verdict_is_only_lowered():
    verdict, seen = mx.nd.ones(1), []
    for value in (1, np.inf, 1):
        mx.nd.multi_all_finite(mx.nd.array([value]), init_output=False, out=verdict)
        seen.append(verdict.asscalar())
    assert seen == [1, 0, 0]
