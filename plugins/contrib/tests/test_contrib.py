"""The contrib operators, against stock and, for what it lacks on a CPU or gets wrong, NumPy."""

import numpy as np
import pytest

from support import Case, Rand, check, check_refused, check_signature


def attention(name, *shapes, dtype="float32", heads=2, **options):
    inputs = [Rand(shape, dtype) for shape in shapes]
    return Case(f"_contrib_interleaved_matmul_{name}", inputs, {"heads": heads}, **options)


def scores(projections):
    queries, keys, _ = np.moveaxis(projections.reshape(len(projections), -1, 3, 2), 2, 0)
    return (np.einsum("qhd,khd->hqk", queries, keys) / np.sqrt(2)).astype(projections.dtype)


def fft(data):
    return np.fft.fft(data.astype("float64")).view("float64").astype(data.dtype)


def ifft(data):
    pairs = data.astype("float64").view("complex128")
    return np.fft.ifft(pairs, norm="forward").real.astype(data.dtype)


def sketch(places, data=(2, 3, 4)):
    def expect(data, places, signs):
        return data * signs @ np.eye(5, dtype=data.dtype)[places[0].astype(int)]

    inputs = [data, [places], [[1, -1, -1, 1]]]
    return Case("_contrib_count_sketch", inputs, {"out_dim": 5}, grad=[0], expect=expect)


def hawkes_by_definition(rates, alpha, beta, states, lags, marks, lengths, ends):
    likelihoods, last = np.zeros(len(rates)), np.zeros(states.shape)
    for sample, (rate, first, end) in enumerate(zip(rates, states, ends, strict=True)):
        times = np.cumsum(lags[sample])[: int(lengths[sample])]
        own = marks[sample, : len(times), None] == np.arange(len(beta))
        for event, time in enumerate([*times, end]):
            decays = np.exp(-beta * (time - times[:event, None]))
            state = first * np.exp(-beta * time) + (own[:event] * decays).sum(axis=0)
            if event < len(times):
                likelihoods[sample] += np.log(rate + alpha * beta * state) @ own[event]
        likelihoods[sample] -= (rate * end + alpha * (first + own.sum(axis=0) - state)).sum()
        last[sample] = state
    return [likelihoods, last]


def hawkes(dtype, lengths=(5, 3), mark_limit=3, **options):
    inputs = [Rand(shape, dtype, 0.2, 1) for shape in [(2, 3), (3,), (3,), (2, 3), (2, 5)]]
    inputs += [Rand((2, 5), "int32", high=mark_limit), np.array(lengths, dtype)]
    return Case("_contrib_hawkesll", [*inputs, Rand((2,), dtype, 5, 6)], **options)


def index_copy(indices, **options):
    return Case("_contrib_index_copy", [(5, 2), indices, (2, 2)], grad=[0, 2], **options)


CASES = [
    Case("_contrib_quadratic", [(3, 4)], {"a": 2, "b": -1.5, "c": 3}),
    Case("_contrib_round_ste", [[-2.5, -0.4, 0.5, 1.5, 1.7]]),
    Case("_contrib_sign_ste", [[-2.5, 0, 1.7]]),
    Case("_contrib_gradientmultiplier", [(3, 2)], {"scalar": -0.5, "is_int": False}),
    Case("_contrib_div_sqrt_dim", [(2, 3, 5)]),
    Case("_contrib_arange_like", [(2, 5)], {"start": 1.5, "step": -2, "repeat": 3}),
    Case("_contrib_arange_like", [Rand((2, 5), "int32")], {"start": 4, "axis": -1}),
    Case("_contrib_index_array", [(2, 3, 2)], grad=False),
    Case("_contrib_index_array", [(2, 3, 4)], {"axes": (-1, 0)}, grad=False),
    index_copy([4, 1]),
    index_copy(np.array([-1, 0]), expect=lambda old, _, new: np.vstack([new[1], old[1:4], new[0]])),
    attention("selfatt_qk", (5, 3, 24)),
    attention("selfatt_qk", (40, 2, 3 * 70), heads=1),
    attention("selfatt_qk", (3, 2, 12), dtype="float64", expect=scores),
    attention("selfatt_qk", (3, 2, 12), dtype="float16", expect=scores),
    attention("selfatt_valatt", (5, 3, 24), (6, 5, 5)),
    attention("encdec_qk", (4, 3, 8), (5, 3, 16)),
    attention("encdec_valatt", (5, 3, 16), (6, 4, 5)),
    *[Case("_contrib_fft", [Rand((2, n), "float64")], expect=fft) for n in (1, 2, 7, 12, 16, 59)],
    *[Case("_contrib_ifft", [Rand((2, n), "float64")], expect=ifft) for n in (2, 8, 10)],
    Case("_contrib_fft", [(2, 1, 3, 1000)], expect=fft, grad=False),
    sketch([4, 0, 4, 2]),
    hawkes("float32", grad=False),
    hawkes("float64", grad=[0, 1, 2, 3, 4, 7], expect=hawkes_by_definition, rtol=1e-6),
]

REFUSED = [
    (Case("_contrib_arange_like", [(2, 5)], {"axis": 2}), "axis"),
    (Case("_contrib_index_array", [(2, 5)], {"axes": (2,)}), "axis"),
    (index_copy([5, 1]), "index_vector"),
    (index_copy([1, 2, 3]), "new_tensor"),
    (attention("selfatt_qk", (5, 3, 8)), "heads"),
    (attention("selfatt_valatt", (5, 3, 24), (3, 5, 5)), "attention"),
    (attention("encdec_qk", (4, 3, 8), (5, 2, 16)), "keys_values"),
    (Case("_contrib_ifft", [(2, 5)]), "odd"),
    (sketch([0, 1, 2, 5]), "h has 5"),
    (hawkes("float32", lengths=(6, 1)), "valid_length"),
    (hawkes("float32", mark_limit=1000), "marks"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_case(case):
    check(case)


@pytest.mark.parametrize("op", sorted({case.op for case in CASES}))
def test_signature(op):
    check_signature(op)


@pytest.mark.parametrize(("case", "cause"), REFUSED, ids=str)
def test_refused(case, cause):
    check_refused(case, case.op, cause)
