"""CustomOp, autograd.Function, NumpyOp and NDArrayOp."""

import gc
import threading
import weakref

import mxnet as mx
import numpy as np
import pytest

from support import STOCK, assert_close
from support.programs import run_script

TESTED_OTHERWISE = ["Custom", "_NDArray", "_Native"]
LIVE = weakref.WeakSet()


class ScaledPair(mx.operator.CustomOp):
    """(scale * a * b, a + b). Counts its training calls in an auxiliary state."""

    def __init__(self, scale):
        self.scale = scale
        LIVE.add(self)

    def forward(self, is_train, req, in_data, out_data, aux):
        a, b = in_data
        self.b = b.copy()
        self.assign(out_data[0], req[0], self.scale * a * b)
        self.assign(out_data[1], req[1], a + b)
        aux[0][:] += is_train

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        self.assign(in_grad[0], req[0], self.scale * out_grad[0] * self.b + out_grad[1])
        self.assign(in_grad[1], req[1], self.scale * out_grad[0] * in_data[0] + out_grad[1])
        self.undeclared = [array.shape for array in (in_data[1], *out_data)]
        aux[0][:] += 10


@mx.operator.register("scaled_pair")
class ScaledPairProp(mx.operator.CustomOpProp):
    def __init__(self, scale="1"):
        super().__init__()
        self.scale = float(scale)

    def list_arguments(self):
        return ["a", "b"]

    def list_outputs(self):
        return ["product", "sum"]

    def list_auxiliary_states(self):
        return ["calls"]

    def infer_shape(self, shapes):
        return [shapes[0]] * 2, [shapes[0]] * 2, [(1,)]

    def infer_type(self, types):
        return [types[0]] * 2, [types[0]] * 2, [np.float32]

    def declare_backward_dependency(self, out_grad, in_data, out_data):
        return [*out_grad, in_data[0]]

    def create_operator(self, ctx, shapes, dtypes):
        assert (shapes[2:], dtypes[2:]) == ([[1]], [0]), "the auxiliary state follows the arguments"
        return ScaledPair(self.scale)


def register(name, forward, backward=None, **rules):
    class Operator(mx.operator.CustomOp):
        def forward(self, is_train, req, in_data, out_data, aux):
            self.assign(out_data[0], req[0], forward(in_data[0]))

        def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
            self.assign(in_grad[0], req[0], backward(out_grad[0]))

    methods = {"create_operator": lambda *_: Operator(), **rules}
    mx.operator.register(name)(type(name, (mx.operator.CustomOpProp,), methods))
    return lambda x: mx.nd.Custom(x, op_type=name)


def pair_symbol():
    return mx.sym.Custom(mx.sym.var("a"), op_type="scaled_pair", scale=3, name="pair")


def use_pair(way, request):
    arrays = [mx.nd.array(values, dtype="float64") for values in ([1, 2], [3, 4])]
    calls, heads = mx.nd.zeros(1), [mx.nd.array(h, dtype="float64") for h in ([1, 10], [5, 5])]
    symbol = mx.sym.load_json(pair_symbol().tojson())
    for array in arrays:
        array.attach_grad(request)
    for _ in range(2):
        if way == "executor":
            bound = symbol.bind(mx.cpu(), arrays, [a.grad for a in arrays], request, [calls])
            outputs = bound.forward(is_train=True)
            bound.backward(heads)
        else:
            with mx.autograd.record():
                if way == "eager":
                    outputs = mx.nd.Custom(*arrays, calls, op_type="scaled_pair", scale=3)
                else:
                    outputs = mx.nd.CachedOp(symbol)(*arrays, calls)
            mx.autograd.backward(outputs, heads)
        mx.nd.waitall()
    return [x.asnumpy().tolist() for x in (*outputs, *(a.grad for a in arrays), calls)]


@pytest.mark.parametrize("way", ["eager", "executor", "cached"])
@pytest.mark.parametrize("request_", ["write", "add"])
def test_inputs_outputs_states_and_gradients(way, request_):
    times = 2 if request_ == "add" else 1
    gradients = [[14 * times, 125 * times], [8 * times, 65 * times]]
    assert use_pair(way, request_) == [[9, 24], [4, 6], *gradients, [22]]


def describe_pair():
    symbol = pair_symbol()
    names = symbol.list_arguments(), symbol.list_outputs(), symbol.list_auxiliary_states()
    return names, symbol.infer_shape(a=(2, 3)), symbol.infer_type(a="float16")


def test_names_and_inference_are_as_in_stock():
    assert describe_pair() == STOCK.call(describe_pair)


def test_each_pending_backward_has_its_own_instance_and_all_are_deleted():
    gc.collect()
    before, op = set(LIVE), mx.nd.CachedOp(pair_symbol())
    a, calls = mx.nd.array([1]), mx.nd.zeros(1)
    a.attach_grad()
    with mx.autograd.record():
        total = op(a, mx.nd.array([2]), calls)[0] + op(a, mx.nd.array([5]), calls)[0]
    total.backward()
    assert a.grad.asscalar() == 21
    assert [instance.undeclared for instance in set(LIVE) - before] == [[(), (), ()]] * 2
    del op, total
    gc.collect()
    assert set(LIVE) <= before


def test_module_and_exported_gluon_block(tmp_path):
    register("triple", lambda x: x * 3, lambda g: g * 3)
    net = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=1, no_bias=True, name="fc")
    net = mx.sym.Custom(net, op_type="triple")
    x = np.linspace(-1, 1, 32, dtype="float32").reshape(-1, 1)
    module = mx.mod.Module(mx.sym.LinearRegressionOutput(net, name="softmax"))
    batches = mx.io.NDArrayIter(x, 6 * x, 8)
    module.fit(batches, eval_metric="mse", num_epoch=30, optimizer_params={"learning_rate": 0.1})
    weight = module.get_params()[0]["fc_weight"]
    assert weight.asscalar() == pytest.approx(2, abs=1e-3)
    block = mx.gluon.SymbolBlock(net, mx.sym.var("data"))
    block.initialize(mx.init.Constant(2))
    block(mx.nd.array(x))
    block.export(str(tmp_path / "net"))
    files = [str(tmp_path / name) for name in ("net-symbol.json", "net-0000.params")]
    loaded = mx.gluon.SymbolBlock.imports(files[0], ["data"], files[1])
    assert_close(loaded(mx.nd.array(x)).asnumpy(), 6 * x)


def test_callbacks_nest_wait_record_and_run_on_many_threads():
    inner = register("inner", lambda x: x + 1)

    def forward(x):
        assert not mx.autograd.is_recording()
        leaf = inner(x).copy()
        leaf.attach_grad()
        with mx.autograd.record():
            square = leaf * leaf
        square.backward()
        mx.nd.waitall()
        return leaf.grad

    outer, results = register("outer", forward), {}

    def work(number):
        with mx.autograd.record():
            results[number] = [outer(mx.nd.array([number])).asscalar() for _ in range(20)]

    threads = [threading.Thread(target=work, args=[number]) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {number: [2 * (number + 1)] * 20 for number in range(4)}


def test_failures_name_the_operator_and_wait_for_the_read():
    x = mx.nd.ones(2)
    x.attach_grad()
    failed = register("raises", lambda x: 1 / 0)(x)
    with pytest.raises(mx.MXNetError, match="raises: its forward callback failed"):
        (failed + 1).wait_to_read()
    inherited = register("samples", lambda x: mx.nd.random.normal(0, -1, x.shape))(x)
    with pytest.raises(mx.MXNetError, match="_random_normal"):
        inherited.wait_to_read()
    with mx.autograd.record():
        y = register("raises_later", lambda x: x, lambda g: 1 / 0)(x)
    y.backward()
    with pytest.raises(mx.MXNetError, match="raises_later: its backward callback failed"):
        x.grad.wait_to_read()


def test_bad_calls_are_refused():
    with pytest.raises(mx.MXNetError, match="absent: it is not registered"):
        mx.nd.Custom(mx.nd.ones(1), op_type="absent")
    with pytest.raises(mx.MXNetError, match=r"takes 3 inputs \(a, b, calls\), but got 1"):
        mx.nd.Custom(mx.nd.ones(1), op_type="scaled_pair")
    with pytest.raises(mx.MXNetError, match=r"scaled_pair: b has shape \(3,\)"):
        mx.nd.Custom(mx.nd.ones(2), mx.nd.ones(3), mx.nd.ones(1), op_type="scaled_pair")


class Product(mx.autograd.Function):
    def forward(self, a, b):
        self.save_for_backward(a, b)
        return a * b, a - b

    def backward(self, product, difference):
        a, b = self.saved_tensors
        return product * b + difference, product * a - difference


def test_function_adds_and_serves_inputs_after_a_constant():
    a, b = mx.nd.array([2]), mx.nd.array([5])
    b.attach_grad("add")
    for _ in range(2):
        with mx.autograd.record():
            y = Product()(a, b * 3)[0]
        y.backward()
    assert b.grad.asscalar() == 12


def test_failure_of_a_function_waits_for_the_read():
    a = mx.nd.array([2])
    a.attach_grad()
    function = Product()
    with mx.autograd.record():
        y = function(a, a)[0]
    function.saved_tensors = ()
    y.backward()
    with pytest.raises(mx.MXNetError, match="backward callback of a Function failed"):
        a.grad.wait_to_read()


def test_exit_with_operators_and_tapes_alive():
    script = """
        class Same(mx.autograd.Function):
            forward = backward = lambda self, x: x * 1
        x = mx.nd.ones(2)
        x.attach_grad()
        with mx.autograd.record():
            y = Same()(mx.nd.Custom(x, op_type="custom_op"))
        symbol = mx.sym.Custom(mx.sym.var("x"), op_type="custom_op")
    """
    assert "Error" not in run_script(script).stderr


@pytest.mark.filterwarnings("ignore:.*has been deprecated")
@pytest.mark.parametrize("base", [mx.operator.NumpyOp, mx.operator.NDArrayOp])
def test_older_operators(base):
    class Cube(base):
        def forward(self, in_data, out_data):
            out_data[0][:] = in_data[0] ** 3

        def backward(self, out_grad, in_data, out_data, in_grad):
            in_grad[0][:] = 3 * out_grad[0] * out_data[0] / in_data[0]

    symbol = Cube()(mx.sym.var("x"), name="cube")
    bound = symbol.bind(mx.cpu(), [mx.nd.array([1, 2])], [mx.nd.ones(2)], "add")
    assert bound.forward(is_train=True)[0].asnumpy().tolist() == [1, 8]
    bound.backward(mx.nd.array([1, 10]))
    assert bound.grad_arrays[0].asnumpy().tolist() == [4, 121]
    with pytest.raises(mx.MXNetError, match="cannot be loaded from JSON"):
        mx.sym.load_json(symbol.tojson())


def test_an_exception_in_a_numpy_op_fails_the_pass():
    script = """
        import pytest

        class Inverse(mx.operator.NumpyOp):
            def forward(self, in_data, out_data):
                out_data[0][:] = 1 / in_data[0].item()

        executor = Inverse()(data=mx.sym.var("x")).simple_bind(mx.cpu(), "null", x=(1,))
        with pytest.raises(mx.MXNetError, match="NumpyOp.*ZeroDivisionError"):
            executor.forward(x=mx.nd.zeros(1))
        assert executor.forward(x=mx.nd.array([4]))[0].asscalar() == 0.25
    """
    run_script(script, with_remx=True)
