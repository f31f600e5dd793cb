"""What follows from compiling forward and backward together, and from running all on one plan."""

import itertools
import re

import mxnet as mx
import numpy as np
import pytest
from mxnet import autograd, gluon, nd

from support import assert_close


def steps(executor):
    return re.findall(r"Step:(\w+), Layers: (.*)", executor.debug_str())


def test_a_fused_step_has_the_names_of_its_layers():
    net = mx.sym.Convolution(mx.sym.var("data"), kernel=(3, 3), num_filter=8, name="conv")
    net = mx.sym.Activation(mx.sym.BatchNorm(net, name="norm"), act_type="relu", name="relu")
    executor = net.simple_bind(mx.cpu(), grad_req="null", data=(1, 8, 9, 9))
    assert "conv+norm+relu" in [layers for _, layers in steps(executor)]


def test_a_deferred_error_names_its_layer():
    net = mx.sym.take(mx.sym.var("rows"), mx.sym.var("index"), mode="raise", name="lookup")
    (out,) = net.eval(rows=nd.ones((2, 2)), index=nd.array([5]))
    with pytest.raises((mx.MXNetError, IndexError), match=r"lookup.*take"):
        out.asnumpy()


def test_the_dense_part_beside_a_sparse_node_is_fused():
    product = mx.sym.dot(mx.sym.var("data", stype="csr"), mx.sym.var("w"), name="dot")
    net = mx.sym.exp(mx.sym.tanh(product, name="tanh"), name="exp")
    executor = net.simple_bind(mx.cpu(), {"w": "write"}, data=(2, 3), w=(3, 4))
    assert [layers for _, layers in steps(executor)] == ["dot", "tanh+exp"]
    data, w = np.array([[0, 2, 0], [1, 0, 0]]), np.linspace(-1, 1, 12).reshape(3, 4)
    executor.arg_dict["data"][:], executor.arg_dict["w"][:] = nd.array(data).tostype("csr"), w
    executor.forward(is_train=True)
    executor.backward(nd.ones((2, 4)))
    hidden = np.tanh(data @ w)
    expected = data.T @ (np.exp(hidden) * (1 - hidden**2))
    assert_close(executor.grad_dict["w"].asnumpy(), expected.astype("float32"))


def masked(F, x, mask):
    kept = F.contrib.boolean_mask(F.tanh(F.sin(x)), mask)
    return F.broadcast_mul(F.exp(F.cos(kept)), F.sum(x))


def test_the_parts_around_a_data_sized_node_are_fused_for_each_size(tmp_path):
    block = gluon.nn.HybridLambda(masked)
    block.hybridize()
    x = nd.array(np.linspace(-1, 1, 12).reshape(4, 3))
    x.attach_grad()
    for mask in ([1, 0, 1, 0], [1, 1, 1, 0], [1, 0, 1, 0]):
        results = []
        for function in (block, lambda *inputs: masked(nd, *inputs)):
            with autograd.record():
                y = function(x, nd.array(mask))
            y.backward()
            results.append([y.asnumpy(), x.grad.asnumpy()])
        for got, expected in zip(*results, strict=True):
            assert_close(got, expected)
    mx.profiler.set_config(aggregate_stats=True, profile_all=True, filename=str(tmp_path / "p"))
    mx.profiler.set_state("run")
    block(x, nd.array([0, 1, 1, 1]))
    mx.profiler.set_state("stop")
    report = mx.profiler.dumps(reset=True)
    mx.profiler.dump()
    assert "boolean_mask" in report
    assert not re.search(r"^(sin|tanh|cos|exp) ", report, re.MULTILINE)


class Heads(gluon.HybridBlock):
    """Its outputs share layers that save images, dropout's mask and batch statistics."""

    def __init__(self):
        super().__init__()
        self.trunk = gluon.nn.HybridSequential()
        self.trunk.add(gluon.nn.Conv2D(8, 3), gluon.nn.BatchNorm(), gluon.nn.Activation("relu"))
        self.trunk.add(gluon.nn.Dropout(0.5), gluon.nn.Conv2D(8, 3))
        self.first, self.second = gluon.nn.Conv2D(2, 1), gluon.nn.Dense(2)

    def hybrid_forward(self, F, x):
        shared = self.trunk(x)
        return self.first(shared), self.second(F.tanh(shared)), F.sqrt(F.relu(shared))


def test_any_sequence_of_differentiated_outputs_gives_the_eager_gradients():
    def run(hybridized):
        mx.random.seed(3)
        net, x, seen = Heads(), nd.random.normal(shape=(2, 3, 7, 7)), []
        net.initialize()
        net(x)
        net.hybridize(hybridized)
        for chosen in ([0], [0], [1], [0, 1], [1], [0]):
            net.collect_params().zero_grad()
            with autograd.record():
                outputs = net(x)
            x += 0.1
            autograd.backward([outputs[index] for index in chosen])
            for parameter in net.collect_params().values():
                array = parameter.data() if parameter.grad_req == "null" else parameter.grad()
                seen.append(array.asnumpy())
        return seen

    for got, expected in zip(run(True), run(False), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-3, atol=1e-4)


def test_an_output_without_a_gradient_does_not_stop_the_others():
    def both(F, x, moment):
        return x * x, F.sgd_mom_update(x, x, moment, lr=0.1)

    block, x = gluon.nn.HybridLambda(both), nd.array([1, 2])
    x.attach_grad()
    op = nd.CachedOp(mx.sym.Group(both(mx.sym, mx.sym.var("x"), mx.sym.var("moment"))))
    for function in (block, op, op):
        with autograd.record():
            square, _ = function(x, nd.zeros(2))
        square.backward()
        assert x.grad.asnumpy().tolist() == [2, 4]


def test_an_executors_prediction_can_be_differentiated():
    net = mx.sym.tanh(mx.sym.tanh(mx.sym.var("x")))
    executor = net.simple_bind(mx.cpu(), x=(3,))
    for x in itertools.product([-1, 0.5], repeat=3):
        executor.forward(is_train=False, x=np.array(x))
        executor.arg_dict["x"][:] = 9
        executor.backward(nd.ones(3))
        expected = (1 - np.tanh(np.tanh(x)) ** 2) * (1 - np.tanh(x) ** 2)
        assert_close(executor.grad_dict["x"].asnumpy(), expected.astype("float32"))


@pytest.mark.parametrize("way", ["prediction", "recorded", "one head"])
def test_a_recomputed_gradient_of_max_finds_the_greatest_element(way):
    """The forward pass folds the norm into the convolution, which a later pass may not."""
    image = mx.sym.Convolution(mx.sym.var("data"), kernel=(3, 3), num_filter=16, name="conv")
    normed = mx.sym.BatchNorm(image, fix_gamma=False, name="norm")
    net = mx.sym.Group([mx.sym.max(normed, axis=(2, 3)), mx.sym.sum(normed * normed)])
    executor = net[0].simple_bind(mx.cpu(), data=(4, 8, 9, 9))
    for array in executor.arg_arrays + executor.aux_arrays:
        nd.random.uniform(0.1, 1, out=array)
    arrays, gradient = executor.arg_dict | executor.aux_dict, executor.grad_dict["norm_beta"]
    if way == "prediction":
        executor.forward(is_train=False)
        executor.backward(nd.ones((4, 16)))
    else:
        autograd.mark_variables(executor.arg_arrays, executor.grad_arrays)
        with autograd.record(train_mode=False):
            greatest = nd.CachedOp(net)(*[arrays[name] for name in net.list_inputs()])[0]
            (gradient,) = autograd.grad(
                greatest, [arrays["norm_beta"]], create_graph=way == "recorded"
            )
    assert gradient.asnumpy().tolist() == [4] * 16
