"""The fused recurrent layer, against stock and, for what stock cannot run on a CPU, NumPy."""

import dataclasses
import functools

import mxnet as mx
import numpy as np
import pytest

from support import Case, Rand, assert_close, check, check_refused, check_signature, remx_with

GATES = {"rnn_relu": 1, "rnn_tanh": 1, "lstm": 4, "gru": 3}


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def matrix_shapes(features, attrs):
    size, directions = attrs["state_size"], 1 + attrs.get("bidirectional", 0)
    gates, width = GATES[attrs["mode"]] * size, attrs.get("projection_size", size)
    sweeps, shapes = attrs["num_layers"] * directions, []
    for sweep in range(sweeps):
        shapes += [(gates, features if sweep < directions else directions * width), (gates, width)]
        shapes += [(width, size)] * ("projection_size" in attrs)
    return shapes + [(gates,)] * (2 * sweeps)


def step(attrs, a, u, h, c):
    if attrs["mode"] == "lstm":
        i, f, g, o = np.split(a + u, 4, axis=-1)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        c = c.clip(attrs.get("lstm_state_clip_min"), attrs.get("lstm_state_clip_max", np.inf))
        return sigmoid(o) * np.tanh(c), c
    if attrs["mode"] == "gru":
        (r, z, _), n = np.split(sigmoid(a + u), 3, axis=-1), slice(2 * h.shape[-1], None)
        return (1 - z) * np.tanh(a[:, n] + r * u[:, n]) + z * h, c
    return np.tanh(a + u) if attrs["mode"] == "rnn_tanh" else np.maximum(a + u, 0), c


def reference(attrs, data, parameters, state, *rest):
    dtype, is_lstm = data.dtype, attrs["mode"] == "lstm"
    data, directions = data.astype("float64"), 1 + attrs.get("bidirectional", 0)
    lengths = rest[-1] if "use_sequence_length" in attrs else np.full(data.shape[1], len(data))
    shapes = matrix_shapes(data.shape[2], attrs)
    pieces = np.split(parameters, np.cumsum([np.prod(shape) for shape in shapes])[:-1])
    matrices = [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)]
    weights, biases = iter(matrices), iter(matrices[-2 * len(state) :])
    outputs, last = [], []
    for sweep, h in enumerate(state):
        w, r, b, d = next(weights), next(weights), next(biases), next(biases)
        projection = next(weights) if "projection_size" in attrs else np.eye(h.shape[1])
        c, out = rest[0][sweep] if is_lstm else h, np.zeros((len(data), *h.shape))
        for t in range(len(data))[:: -1 if sweep % directions else 1]:
            new_h, new_c = step(attrs, data[t] @ w.T + b, h @ r.T + d, h, c)
            active = (t < lengths)[:, None]
            h, c = np.where(active, new_h @ projection.T, h), np.where(active, new_c, c)
            out[t] = h * active
        outputs.append(out)
        last.append((h, c))
        if len(outputs) == directions:
            data, outputs = np.concatenate(outputs, axis=2), []
    states = [np.stack(part) for part in zip(*last, strict=True)][: 1 + is_lstm]
    return [array.astype(dtype) for array in (data, *states)]


def rnn(mode, data=(4, 3, 5), size=6, layers=2, dtype="float32", lengths=None, **attrs):
    attrs = {"state_size": size, "num_layers": layers, "mode": mode, "state_outputs": 1, **attrs}
    sweeps = layers * (1 + attrs.get("bidirectional", 0))
    count = sum(int(np.prod(shape)) for shape in matrix_shapes(data[2], attrs))
    inputs = [Rand(data, dtype), Rand((count,), dtype, -(size**-0.5), size**-0.5)]
    inputs += [Rand((sweeps, data[1], attrs.get("projection_size", size)), dtype)]
    inputs += [Rand((sweeps, data[1], size), dtype)] * (mode == "lstm")
    grad = range(len(inputs))
    if lengths is not None:
        attrs["use_sequence_length"] = True
        inputs.append(lengths)
    return Case("RNN", inputs, attrs, grad=grad)


def by_numpy(mode, **options):
    case = rnn(mode, **{"data": (3, 3, 2), "size": 2, "dtype": "float64", **options})
    rtol = 1e-5 if case.inputs[0].dtype == "float64" else None
    return dataclasses.replace(case, expect=functools.partial(reference, case.attrs), rtol=rtol)


CLIP = {"lstm_state_clip_min": -0.3, "lstm_state_clip_max": 0.2}

CASES = [
    *[rnn(mode, bidirectional=both) for mode in GATES for both in (False, True)],
    *[rnn(mode, layers=1, state_outputs=False) for mode in GATES],
    *[dataclasses.replace(rnn(mode, (5, 40, 9), 130, 1), atol=1e-4) for mode in ("lstm", "gru")],
    dataclasses.replace(rnn("lstm", p=0.5), train=False, grad=False),
    dataclasses.replace(rnn("lstm", projection_size=4, bidirectional=1), train=False, grad=False),
    *[by_numpy(mode, bidirectional=1, lengths=np.array([3, 0, 2], "int32")) for mode in GATES],
    by_numpy("lstm", size=3, projection_size=2, bidirectional=1, lengths=[1, 3, 2]),
    by_numpy("lstm", data=(4, 5, 2), size=3, layers=1, dtype="float32", projection_size=2),
    # More sequences than one task takes.
    by_numpy("gru", data=(2, 13, 1), layers=1, lengths=np.arange(13) % 3),
    by_numpy("lstm", data=(2, 13, 1), layers=1, projection_size=1, lengths=np.arange(13) % 3),
    by_numpy("lstm", **CLIP),
    by_numpy("gru", dtype="float16"),
    Case("_rnn_param_concat", [(3,), (1,), (4,)], {"dim": 0}, expect=lambda *x: np.hstack(x)),
    Case("_rnn_param_concat", [(2, 3), (2, 1)], expect=lambda *x: np.hstack(x)),
]

REFUSED = [
    (rnn("gru", projection_size=2), "projection_size"),
    (rnn("gru", **CLIP), "LSTM"),
    (rnn("lstm", lstm_state_clip_min=1), "lstm_state_clip_max"),
    (rnn("lstm", p=1), "p must"),
    (rnn("lstm", lengths=[1, 5, 2]), "sequence_length"),
    (rnn("lstm", lengths=[1, -1, np.nan]), "sequence_length"),
    (rnn("lstm", state_size=7), "state has shape"),
    (Case("RNN", rnn("gru").inputs, rnn("gru", bidirectional=1).attrs), "parameters"),
    (Case("RNN", rnn("gru").inputs, {**rnn("gru").attrs, "state_size": 2**32 - 1}), "parameters"),
    (rnn("lstm", num_layers=0), "num_layers"),
    (rnn("lstm", size=1, dtype="int32"), "floating-point"),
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


def trained_once(size):
    rng, shapes = np.random.default_rng(0), [(4, 20, size), (3 * size * (2 * size + 2),)]
    inputs = [mx.nd.array(rng.normal(0, 0.1, shape)) for shape in [*shapes, (1, 20, size)]]
    for array in inputs:
        array.attach_grad()
    with mx.autograd.record():
        out = mx.nd.RNN(*inputs, mode="gru", state_size=size, num_layers=1)
    out.backward()
    return [out.asnumpy()] + [array.grad.asnumpy() for array in inputs]


@pytest.mark.parametrize("size", [3, 65, 70])
def test_sharing_out_the_sequences_changes_no_bit(size):
    one, three = (remx_with(OMP_NUM_THREADS=count).call(trained_once, size) for count in "13")
    np.testing.assert_equal(one, three)


def one_unit(mode, values, parameters, **attrs):
    """One step of one hidden unit for each value, from zero states."""
    states = [mx.nd.zeros((1, len(values), 1))] * (1 + (mode == "lstm"))
    inputs = [mx.nd.array(values).reshape(1, -1, 1), mx.nd.array(parameters), *states]
    outputs = mx.nd.RNN(*inputs, mode=mode, state_size=1, num_layers=1, state_outputs=1, **attrs)
    return outputs[-1].asnumpy().ravel()


def test_activations_are_accurate_over_the_whole_range():
    x = np.geomspace(1e-20, 1e20, 4000)
    x = np.concatenate([x, -x, np.linspace(-20, 20, 4001), [np.nan]]).astype("float32")
    exact = x.astype("float64")
    got = one_unit("rnn_tanh", x, [1, 0, 0, 0])
    assert_close(got, np.tanh(exact).astype("float32"), rtol=5e-7, atol=0)
    # The cell state is the input gate, since the candidate's bias makes it 1.
    got = one_unit("lstm", x, [1, 0, 0, 0] + [0] * 4 + [0, 0, 50, 0] + [0] * 4)
    assert_close(got, sigmoid(exact.clip(-500, 500)).astype("float32"), rtol=5e-7, atol=1e-30)


@pytest.mark.parametrize(("clips_nan", "expected"), [(False, np.nan), (True, -0.3)])
def test_clipping_removes_nan_only_on_request(clips_nan, expected):
    got = one_unit("lstm", [np.nan], [1] * 16, lstm_state_clip_nan=clips_nan, **CLIP)
    assert_close(got, np.float32([expected]))


def test_dropout_acts_between_layers_and_backward_uses_its_mask():
    mx.random.seed(0)
    data = mx.nd.ones((50, 200, 1))
    data.attach_grad()
    passing = mx.nd.array([1, 0, 1, 0, 0, 0, 0, 0])
    attrs = {"mode": "rnn_relu", "state_size": 1, "num_layers": 2, "p": 0.75}
    with mx.autograd.record():
        out = mx.nd.RNN(data, passing, mx.nd.zeros((2, 200, 1)), **attrs)
    out.backward()
    out = out.asnumpy()
    assert set(out.flat) == {0, 4}
    assert abs((out == 0).mean() - 0.75) < 0.02
    assert_close(data.grad.asnumpy(), out)


@pytest.mark.parametrize(("steps", "batch"), [(0, 2), (2, 0)])
def test_empty_data_leaves_the_state_alone(steps, batch):
    check(dataclasses.replace(by_numpy("gru", data=(steps, batch, 2)), np_shape=True))


def test_gluon_infers_the_input_weights_of_both_directions():
    layer = mx.gluon.rnn.GRU(4, num_layers=2, bidirectional=True)
    layer.initialize()
    layer.hybridize()
    assert layer(mx.nd.ones((2, 3, 7))).shape == (2, 3, 8)
    assert layer.l0_i2h_weight.shape == layer.r0_i2h_weight.shape == (12, 7)


@pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM"])
def test_a_hybridized_layer_takes_lengths_and_ignores_the_padding(kind):
    layer = getattr(mx.gluon.rnn, kind)(3, 2, bidirectional=True, use_sequence_length=True)
    layer.initialize()
    data, lengths = mx.nd.random.normal(shape=(4, 2, 5)), mx.nd.array([4, 2], dtype="int32")

    def step():
        with mx.autograd.record():
            out = layer(data, sequence_length=lengths)
        out.backward()
        return [x.asnumpy() for x in (out, layer.l0_i2h_weight.grad(), layer.r1_h2h_weight.grad())]

    expected = step()
    layer.hybridize()
    data[2:, 1] = np.nan
    for got, wanted in zip(step(), expected, strict=True):
        assert_close(got, wanted)
