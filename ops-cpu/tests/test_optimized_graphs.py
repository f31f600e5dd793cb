"""Graphs that the backend rewrites, against the same graphs on the plain kernels."""

import ctypes
import logging
import random

import mxnet as mx
import numpy as np
import pytest

from support import PLAIN, assert_close, remx_with
from support.cpu import LEVELS
from support.graphs import arguments, operators_run, operators_trained, predict, train
from support.profiles import profiled

sym = mx.sym


class Network:
    """A random network of everything that is fused or keeps the channels last."""

    def __init__(self, seed, trains=False):
        self.rng = random.Random(seed)
        self.axes = self.rng.choice([1, 2, 2, 2])
        self.shape = (self.pick(1, 2), self.pick(3, 16), *(self.pick(7, 12) for _ in self.each(0)))
        self.made = [sym.var("data")]
        steps = [self.convolution] * 4 + [self.normalization, self.activation, self.sum] * 2
        steps += [self.pooling, self.gate, self.concat, self.other]
        steps += [self.deconvolution, self.residual, self.residual] if trains else []
        self.made.append(self.convolution(self.made[0]))
        for _ in range(12):
            self.made.append(self.rng.choice(steps)(self.made[-1]))
        options = {"num_hidden": self.pick(5, 70), "flatten": False, "no_bias": trains}
        dense = sym.FullyConnected(self.made[-1], **options)
        dense = self.activation(sym.BatchNorm(dense, axis=self.pick(-1, 1)))
        self.symbol = sym.Group([dense, self.rng.choice(self.made[1:])])

    def pick(self, *choices):
        return self.rng.choice(choices)

    def each(self, value):
        return (value,) * self.axes

    def shape_of(self, x):
        return x.infer_shape(data=self.shape)[1][0]

    def convolution(self, x):
        channels, kernel, dilate = self.shape_of(x)[1], self.pick(1, 3, 3), self.pick(1, 1, 1, 2)
        groups = self.pick(1, 1, 1, channels, 2 - channels % 2)
        return sym.Convolution(
            x,
            num_filter=channels if groups == channels else self.pick(16, 16, 32, 10),
            num_group=groups,
            kernel=self.each(kernel),
            pad=self.each(kernel // 2 * dilate),
            dilate=self.each(dilate),
            stride=self.each(self.pick(1, 1, 1, 2)),
            no_bias=self.pick(False, True),
        )

    def deconvolution(self, x):
        window = {"kernel": self.each(self.pick(2, 3)), "stride": self.each(self.pick(1, 2))}
        return sym.Deconvolution(x, num_filter=self.pick(6, 16), no_bias=False, **window)

    def residual(self, x):
        other = self.pick(x, sym.BatchNorm(x))
        return self.activation(sym.BatchNorm(x * x, fix_gamma=False) + other)

    def normalization(self, x):
        return sym.BatchNorm(x, fix_gamma=self.pick(False, True), axis=self.pick(1, 1, 1, 2))

    def activation(self, x):
        return self.pick(sym.relu(x), sym.clip(x, -0.5, 1), sym.LeakyReLU(x), x * sym.sigmoid(x))

    def sum(self, x):
        other = self.rng.choice([y for y in self.made if self.shape_of(y) == self.shape_of(x)])
        return self.pick(x + other, other + x, sym.broadcast_add(x, other), sym.add_n(x, other, x))

    def pooling(self, x):
        return sym.Pooling(
            x,
            pool_type=self.pick("max", "avg", "sum"),
            kernel=self.each(self.pick(2, 3)),
            stride=self.each(self.pick(1, 2)),
            pad=self.each(1),
            pooling_convention=self.pick("valid", "valid", "full"),
            count_include_pad=True,
        ).tanh()

    def gate(self, x):
        means = sym.Pooling(x, pool_type="avg", global_pool=True)
        by_place = sym.arange(self.shape_of(x)[-1]).cos()
        return sym.broadcast_mul(x, self.pick(means.sigmoid(), by_place, x.mean(1, keepdims=True)))

    def concat(self, x):
        return sym.concat(x, sym.tanh(x), dim=self.pick(1, 1, 2))

    def other(self, x):
        rounded = x.astype("float16").astype("float32") * 0 + x
        return self.pick(sym.BlockGrad(x), sym.Dropout(x), sym.flip(x, 2), rounded, x.softmax())


@pytest.mark.parametrize("seed", range(60))
def test_a_random_network_predicts_as_on_the_plain_kernels(seed):
    network = Network(seed)
    expected = PLAIN.call(predict, network.symbol.tojson(), network.shape)
    worker = remx_with(REMX_CPU=LEVELS[seed % len(LEVELS)])
    found = worker.call(predict, network.symbol.tojson(), network.shape)
    for actual, wanted in zip(found, expected, strict=True):
        assert_close(actual, wanted, rtol=1e-4, atol=1e-4 * np.abs(wanted).max())


@pytest.mark.parametrize("seed", range(30))
def test_a_random_network_trains_as_on_the_plain_kernels(seed):
    network = Network(seed, trains=True)
    case = (network.symbol.tojson(), network.shape, seed % 5 != 0)
    expected = PLAIN.call(train, *case)
    found = remx_with(REMX_CPU=LEVELS[seed % len(LEVELS)]).call(train, *case)
    # A bias before a batch norm has a gradient of 0, and what is computed for it is rounding.
    noise = 1e-5 * max(np.abs(wanted).max() for wanted in expected)
    for actual, wanted in zip(found, expected, strict=True):
        assert_close(actual, wanted, rtol=1e-3, atol=1e-4 * np.abs(wanted).max() + noise)


def random_formulas(seed):
    rng = random.Random(seed)
    shape = rng.choice([(3, 5), (70, 130), (2, 40_000), (3, 50, 40)])
    made = [sym.var("data"), sym.var("row", shape=shape[-1:]), sym.var("other", shape=shape)]
    made.append(sym.broadcast_mul(made[0], made[1]))
    binary = [sym.broadcast_add, sym.broadcast_sub, sym.broadcast_mul]
    unary = [sym.tanh, sym.sigmoid, sym.square, sym.negative, lambda x: x.flip(0), lambda x: x / 2]
    for _ in range(rng.choice([3, 10, 70])):
        one, other = made[-1], rng.choice(made)
        made.append(rng.choice([rng.choice(unary)(one), rng.choice(binary)(one, other).tanh()]))
    reduced = rng.choice([sym.sum, sym.mean])(made[-1], axis=rng.choice([-1, 0, ()]))
    return sym.Group([reduced, rng.choice(made[3:-1])]), shape


def differentiate(text, shape):
    symbol = sym.load_json(text)
    arrays = arguments(symbol, data=shape)
    for array in arrays:
        array.attach_grad()
    with mx.autograd.record():
        outputs = mx.nd.CachedOp(symbol)(*arrays)
    mx.autograd.backward(outputs)
    return [x.asnumpy() for x in outputs + [array.grad for array in arrays]] + predict(text, shape)


@pytest.mark.parametrize("seed", range(24))
def test_fused_formulas_and_their_gradients_are_those_of_the_plain_kernels(seed):
    symbol, shape = random_formulas(seed)
    found = differentiate(symbol.tojson(), shape)
    for actual, wanted in zip(
        found, PLAIN.call(differentiate, symbol.tojson(), shape), strict=True
    ):
        assert_close(actual, wanted, rtol=1e-4, atol=1e-4 * np.abs(wanted).max() + 1e-6)


def residual_block():
    def layer(x):
        return sym.BatchNorm(sym.Convolution(x, num_filter=4, kernel=(3, 3), pad=(1, 1)))

    data = sym.var("data")
    return sym.relu(layer(sym.relu(layer(data))) + data)


def test_a_residual_block_runs_as_two_layers(tmp_path):
    ran = operators_run(residual_block(), tmp_path, data=(1, 4, 5, 5))
    assert ran == {"_cpu_convolution": 2, "_cpu_transpose": 2}


def test_training_transposes_only_the_data_the_output_and_their_gradients(tmp_path):
    window = {"kernel": (2, 2), "stride": (2, 2)}
    block = residual_block()
    pooled = [sym.Pooling(block, pool_type=kind, **window) for kind in ("max", "avg")]
    enlarged = sym.Deconvolution(sym.concat(*pooled), num_filter=3, **window)
    ran = operators_trained(enlarged, tmp_path, (2, 4, 6, 6))
    assert ran["_cpu_batch_norm"] == ran["_cpu_convolution_gradient"] == 2
    assert ran["_cpu_deconvolution"] == ran["_cpu_deconvolution_gradient"] == 1
    assert ran["_cpu_transpose"] == 4 and "transpose" not in ran


def test_an_eager_gradient_is_one_call_that_transposes_its_own_tiles(tmp_path):
    data, weight = mx.nd.ones((2, 4, 6, 6)), mx.nd.ones((4, 4, 3, 3))
    data.attach_grad()
    with mx.autograd.record():
        out = mx.nd.Convolution(data, weight, kernel=(3, 3), num_filter=4, no_bias=True)
    ran = profiled(lambda: out.backward(retain_graph=True), tmp_path)
    assert ran["_backward_Convolution"] == 1 and "_cpu_transpose" not in ran


@pytest.mark.parametrize("seed", range(40))
def test_images_that_are_read_with_strides_give_the_plain_results(seed):
    rng = random.Random(seed)
    axes = rng.choice([1, 2, 2])
    shape = (2, 4, *(rng.randint(5, 20) for _ in range(axes)))

    def layer(x, kernel, strides=(1,), pad=None):
        window = {"kernel": kernel, "pad": kernel // 2 if pad is None else pad}
        window = {key: (value,) * axes for key, value in window.items()}
        stride = tuple(rng.choice(strides) for _ in range(axes))
        groups = rng.choice([1, 1, 4])
        return sym.Convolution(x, num_filter=4, num_group=groups, stride=stride, **window)

    made = [layer(sym.var("data"), rng.choice([1, 3]), strides=(1, 2))]
    for _ in range(rng.randint(1, 3)):
        made.append(sym.relu(layer(layer(made[-1], rng.choice([1, 3])), 1) + rng.choice(made)))
    readers = [layer(made[-1], 1, (2, 4, 6), rng.choice([0] * 5 + [1])) for _ in range(2)]
    others = rng.choice([[], [], made[-1:], made[:1], [layer(made[0], 1, (2, 3))]])
    text = sym.Group([layer(readers[0], 1, (1, 2)), readers[1], *others]).tojson()
    for actual, wanted in zip(predict(text, shape), PLAIN.call(predict, text, shape), strict=True):
        assert_close(actual, wanted, rtol=1e-4, atol=1e-4)


def test_a_block_before_a_strided_layer_takes_a_sample_of_its_shortcut(tmp_path):
    strided = sym.Convolution(residual_block(), num_filter=4, kernel=(1, 1), stride=(2, 2))
    ran = operators_run(strided, tmp_path, data=(1, 4, 5, 5))
    assert ran == {"_cpu_convolution": 3, "_cpu_transpose": 2, "slice": 1}


def test_formulas_and_a_sum_run_as_one(tmp_path):
    total = (sym.var("data").exp() * 2 + 1).sum(axis=1)
    assert operators_run(total, tmp_path, data=(100, 100)) == {"_cpu_row_sums": 1}


def by_address(array):
    address = ctypes.POINTER(ctypes.c_float)()
    mx.base.check_call(mx.base._LIB.MXNDArrayGetData(array.handle, ctypes.byref(address)))
    view = np.ctypeslib.as_array(address, array.shape)
    return lambda: np.multiply(view, 2, out=view)


def by_dlpack(array):
    twin = mx.nd.from_dlpack(array.to_dlpack_for_write())
    return lambda: twin.__imul__(2)


def by_store(array):
    store = mx.kv.create("local")
    store.init(0, array * 2)
    return lambda: store.pull(0, out=array)


DOUBLINGS = {
    "in place": lambda array: lambda: array.__imul__(2),
    "a view": lambda array: lambda: array.reshape(-1)[1:].__imul__(2),
    "from NumPy": lambda array: lambda: array._sync_copyfrom(array.asnumpy() * 2),
    "an update": lambda array: lambda: mx.nd.sgd_update(array, -array, lr=1, out=array),
    "a store": by_store,
    "its address": by_address,
    "DLPack": by_dlpack,
}


@pytest.mark.parametrize("way", DOUBLINGS)
@pytest.mark.parametrize("role", ["weight", "bias", "moving_var"])
def test_a_changed_weight_is_never_served_stale(way, role):
    symbol = residual_block()
    call, arrays = mx.nd.CachedOp(symbol), arguments(symbol, data=(1, 4, 5, 5))
    place = max(i for i, name in enumerate(symbol.list_inputs()) if name.endswith(role))
    call(*arrays)
    double = DOUBLINGS[way](arrays[place])
    before = call(*arrays).asnumpy()
    double()
    after = call(*arrays).asnumpy()
    assert not np.allclose(before, after)
    assert_close(after, mx.nd.CachedOp(symbol)(*[array.copy() for array in arrays]).asnumpy())


def test_a_formula_is_not_moved_past_a_change_of_its_input():
    weight, state = sym.var("weight"), sym.var("state")
    doubled = state * 2
    stepped = sym.sgd_mom_update(weight, sym.ones(3), state, lr=1, momentum=1)
    symbol = doubled + stepped
    values = {"weight": mx.nd.zeros(3), "state": mx.nd.full(3, 5)}
    out = mx.nd.CachedOp(symbol)(*[values[name] for name in symbol.list_inputs()])
    assert out.asnumpy().tolist() == [10 + 4] * 3


def test_large_zeros_are_zeros_in_used_memory_too():
    for _ in range(3):
        array = mx.nd.zeros(1 << 20)
        assert not array.asnumpy().any()
        array[:] = 1
        array[:] = 0
        assert not array.asnumpy().any()
        array[:] = 2
        del array


def quantized(folder):
    """Saves a small network with every kind of int8 layer."""
    nn, net = mx.gluon.nn, mx.gluon.nn.HybridSequential()
    block = mx.gluon.model_zoo.vision.BasicBlockV1
    net.add(nn.Conv2D(18, 3, padding=1), nn.BatchNorm(), nn.Activation("relu"), nn.MaxPool2D(3, 2))
    net.add(block(18, 1), nn.Conv2D(18, 3, groups=18), nn.Conv2D(32, 1))
    net.add(nn.HybridLambda(lambda F, x: F.clip(x, 0, 0.02)), nn.GlobalAvgPool2D())
    net.add(nn.Dense(20, activation="relu"), nn.Dense(7))
    mx.random.seed(0)
    net.initialize(mx.init.Xavier())
    data = mx.io.NDArrayIter(images(), batch_size=2)
    net(images())
    calibration = {"calib_data": data, "calib_mode": "naive", "logger": logging}
    net = mx.contrib.quantization.quantize_net_v2(net, **calibration)
    net.hybridize()
    net(images())
    net.export(str(folder / "net"))
    return str(folder / "net-symbol.json"), ["data"], str(folder / "net-0000.params")


def images():
    return mx.nd.array(np.random.default_rng(0).uniform(-1, 2, (2, 3, 15, 15)))


def predict_saved(files):
    return mx.gluon.SymbolBlock.imports(*files)(images()).asnumpy()


@pytest.mark.filterwarnings("ignore:Cannot decide type")
def test_a_quantized_network_gives_exactly_the_plain_results_from_fused_layers(tmp_path):
    files = quantized(tmp_path)
    expected = PLAIN.call(predict_saved, files)
    assert expected.std() > 0
    for level in LEVELS:
        assert (remx_with(REMX_CPU=level).call(predict_saved, files) == expected).all()
    net, data = mx.gluon.SymbolBlock.imports(*files), images()
    ran = profiled(lambda: net(data), tmp_path)
    assert (ran["_cpu_int8_convolution"], ran["_cpu_int8_fully_connected"]) == (5, 2)
    # Those of the input and the poolings.
    assert (ran["_cpu_rescale"], ran["_expression"]) == (1, 3)
