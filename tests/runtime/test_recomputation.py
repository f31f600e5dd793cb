"""Recomputation changes what a forward pass keeps, and no result."""

import contextlib
import re

import mxnet as mx
import numpy as np
import pytest
from mxnet import autograd, nd

calls = []


@mx.operator.register("counted_double")
class CountedDouble(mx.operator.CustomOpProp):
    def create_operator(self, *_):
        class Double(mx.operator.CustomOp):
            def forward(self, is_train, req, in_data, out_data, aux):
                calls.append(is_train)
                self.assign(out_data[0], req[0], in_data[0] * 2)

            def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
                self.assign(in_grad[0], req[0], out_grad[0] * 2)

        return Double()


def network(seed):
    rng, net = np.random.default_rng(seed), mx.sym.var("data")
    earlier = [net]
    layers = [
        lambda x, name: mx.sym.Convolution(x, kernel=(3, 3), pad=(1, 1), num_filter=8, name=name),
        lambda x, name: mx.sym.BatchNorm(x, fix_gamma=False, name=name),
        lambda x, name: mx.sym.BatchNorm(x, use_global_stats=True, name=name),
        lambda x, name: mx.sym.LayerNorm(x, name=name),
        lambda x, name: mx.sym.Dropout(x, p=0.2),
        lambda x, name: mx.sym.tanh(x + mx.sym.random.normal_like(x)),
        lambda x, name: mx.sym.relu(x + earlier[rng.integers(len(earlier))]),
        lambda x, name: mx.sym.softmax(x.reshape((0, -1))).reshape_like(x),
    ]
    for index in range(40):
        net = layers[rng.integers(len(layers))](net, f"layer{index}")
        net = mx.sym.Custom(net, op_type="counted_double") if index == 20 else net
        earlier.append(net)
    return net


def train(net, hybridized):
    mx.random.seed(1)
    executor = net.simple_bind(mx.cpu(), data=(2, 8, 6, 6))
    for array in executor.arg_arrays + executor.aux_arrays:
        nd.random.uniform(0.1, 0.5, out=array)
    head = nd.random.normal(shape=(2, 8, 6, 6))
    if hybridized:
        arrays = executor.arg_dict | executor.aux_dict
        autograd.mark_variables(executor.arg_arrays, executor.grad_arrays)
        with autograd.record():
            out = nd.CachedOp(net)(*[arrays[name] for name in net.list_inputs()])
        out.backward(head)
    else:
        executor.forward(is_train=True)
        executor.backward(head)
    later = nd.random.uniform(shape=3)
    return [array.asnumpy() for array in [*executor.grad_arrays, *executor.aux_arrays, later]]


@pytest.mark.parametrize("hybridized", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_gradients_statistics_and_random_numbers_stay(seed, hybridized, monkeypatch):
    expected = train(network(seed), hybridized)
    with mx.AttrScope(force_mirroring="True"):
        marked = network(seed)
    calls.clear()
    results = [train(marked, hybridized)]
    monkeypatch.setenv("MXNET_BACKWARD_DO_MIRROR", "1")
    results.append(train(network(seed), hybridized))
    assert calls == [True, True]
    for result in results:
        for got, wanted in zip(result, expected, strict=True):
            np.testing.assert_array_equal(got, wanted)


def test_force_mirroring_frees_what_its_nodes_would_save():
    def megabytes(scope):
        net = mx.sym.var("data")
        for _ in range(16):
            net = mx.sym.FullyConnected(net, num_hidden=64)
            with scope():
                net = mx.sym.softmax(mx.sym.sin(net))
        report = net.simple_bind(mx.cpu(), data=(4096, 64)).debug_str()
        return int(re.search(r"Total (\d+) MB", report).group(1))

    plain = megabytes(contextlib.nullcontext)
    assert megabytes(lambda: mx.AttrScope(force_mirroring="True")) < 0.65 * plain
