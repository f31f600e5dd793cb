"""What the tape records and keeps, and who may write memory meanwhile."""

import mxnet as mx
import numpy as np
import pytest
from mxnet import autograd, gluon, nd

from support import assert_close
from support.programs import built_plugin, run_script


def variable(values, request="write"):
    array = nd.array(values)
    array.attach_grad(request)
    return array


def listed(array):
    return array.asnumpy().tolist()


@pytest.mark.parametrize("hybridize", [False, True])
def test_backward_leaves_a_mapped_file_of_labels_as_it_is(tmp_path, hybridize):
    np.save(tmp_path / "labels.npy", np.array([[0, 1, 1]], "float32"))
    loss, scores = gluon.loss.SigmoidBCELoss(), variable([[1, 2, 3]])
    loss.hybridize(hybridize)
    with autograd.record():
        total = loss(scores, nd.from_numpy(np.load(tmp_path / "labels.npy", mmap_mode="r+")))
    total.backward(nd.from_numpy(np.ones(1, "float32")))
    assert np.load(tmp_path / "labels.npy").tolist() == [[0, 1, 1]]


def test_saved_values_outlast_writes_by_numpy():
    borrowed, exported, weight = np.array([1, 2], "float32"), nd.array([3, 4]), variable([1, 1])
    with autograd.record():
        y = weight * nd.from_numpy(borrowed[...]) + weight * exported
    borrowed[:] = 0
    nd.from_dlpack(exported.to_dlpack_for_write())[:] = 0
    y.backward()
    assert listed(weight.grad) == [4, 6]


@pytest.mark.parametrize("stype", ["csr", "row_sparse"])
def test_a_saved_sparse_array_outlasts_a_write(stype):
    data, weight = nd.array([[0, 0], [2, 3]]).tostype(stype), variable([[1], [1]])
    with autograd.record():
        y = nd.dot(data, weight)
    nd.ones((2, 2)).tostype(stype).copyto(data)
    y.backward()
    assert listed(weight.grad) == [[2], [3]]


def test_a_step_between_two_backward_passes_changes_neither():
    """As a GAN's loop does, which updates the critic before the generator's backward pass."""
    x, critic = variable([[1, 2]]), gluon.nn.Dense(1, in_units=2)
    critic.initialize(mx.init.Constant(3))
    critic.hybridize()
    with autograd.record():
        score = critic(x)
    score.backward(retain_graph=True)
    gluon.Trainer(critic.collect_params(), "sgd", {"learning_rate": 1}).step(1)
    score.backward()
    assert listed(x.grad) == [[3, 3]]


def test_a_function_gets_back_what_it_saved():
    script = """
        class Exp(mx.autograd.Function):
            def forward(self, x):
                y = mx.nd.zeros_like(x)
                self.save_for_backward(x, y, None)
                return mx.nd.exp(x, out=y)

            def backward(self, head):
                given, y, _ = self.saved_tensors
                assert given is x
                return head * y

        x = mx.nd.zeros(2)
        x.attach_grad()
        with mx.autograd.record():
            y = Exp()(x)
        y *= 255
        y.backward()
        assert x.grad.asnumpy().tolist() == [1, 1]
    """
    run_script(script, with_remx=True)


def test_an_executor_keeps_its_data_and_outputs():
    x, w = mx.sym.var("x"), mx.sym.var("w")
    arrays, gradient = {"x": nd.array([1, 2]), "w": nd.zeros(2)}, nd.zeros(2)
    executor = mx.sym.exp(x * w).bind(mx.cpu(), arrays, {"w": gradient})
    executor.forward(is_train=True)[0][:] = 7
    arrays["x"][:] = 0
    executor.backward(nd.ones(2))
    assert listed(gradient) == [1, 2]


@pytest.mark.parametrize("is_monitored", [False, True])
@pytest.mark.parametrize(
    "layer",
    ["SoftmaxOutput", "LinearRegressionOutput", "LogisticRegressionOutput", "SVMOutput"],
)
def test_an_executor_reads_labels_that_are_set_between_the_passes(layer, is_monitored):
    def gradient(is_late):
        executor = getattr(mx.sym, layer)(mx.sym.var("x"), mx.sym.var("label")).simple_bind(
            mx.cpu(), {"x": "write"}, x=(2, 3)
        )
        if is_monitored:
            executor.set_monitor_callback(lambda *_: None)
        executor.arg_dict["label"][:] = 0 if is_late else 1
        executor.forward(is_train=True)
        executor.arg_dict["label"][:] = 1
        executor.backward()
        return executor.grad_dict["x"].asnumpy()

    assert_close(gradient(True), gradient(False))


def test_a_head_gradient_may_be_another_variables_buffer():
    a, b = variable([1]), variable([1])
    a.grad[:] = 3
    with autograd.record():
        y = a * 2 + b
    y.backward(a.grad)
    assert (listed(a.grad), listed(b.grad)) == ([6], [3])


@pytest.mark.parametrize("shape", [(4, 3), (1, 3), (7,)])
def test_an_executor_refuses_a_head_gradient_of_another_size(shape):
    executor = mx.sym.square(mx.sym.var("x")).simple_bind(mx.cpu(), x=(2, 3))
    executor.forward(is_train=True)
    with pytest.raises(mx.MXNetError, match=r"head gradient has shape .* \(2, 3\)"):
        executor.backward(nd.ones(shape))


def test_arrays_without_a_gradient_are_written_in_place_while_recording():
    x, frozen, count, hits = variable([1, -2]), variable([1, 1], "null"), nd.zeros(1), nd.zeros(1)
    with autograd.record():
        count += 1
        hits += (x.argmax(axis=0) == 0).sum()
        mask = x > 0
        y = x * mask * frozen
        mask[1] = 5
        frozen *= 2
        y = y + x * mask
    y.backward()
    assert [listed(a) for a in (count, hits, x.grad, frozen.grad)] == [[1], [1], [2, 5], [0, 0]]
    with pytest.raises(mx.MXNetError, match="no history"):
        autograd.get_symbol(hits)


def test_a_constant_among_the_heads_is_passed_over_only_if_it_was_recorded():
    x = variable([1])
    with autograd.record():
        loss, unused_penalty = x * 2, nd.zeros(1) * 3
    with pytest.raises(mx.MXNetError, match="not in a computational graph"):
        autograd.backward([loss, nd.zeros(1)])
    with pytest.raises(mx.MXNetError, match="attach_grad"):
        unused_penalty.backward()
    autograd.backward([loss, unused_penalty])
    assert listed(x.grad) == [2]


def test_values_written_through_a_view_do_not_pass_for_constants():
    x, rows = variable([1, 2]), nd.zeros((2, 2))
    with autograd.record():
        row = rows[0]
        row[:] = x * 2
        rows[1] = 1
        through_view, beside, whole = row * x, rows[1] * x, rows * x
    through_view.backward()
    assert listed(x.grad) == [4, 8]
    beside.backward()
    assert listed(x.grad) == [1, 1]
    for differentiate in (lambda: autograd.grad(whole, [x], retain_graph=True), whole.backward):
        with pytest.raises(mx.MXNetError, match="written through a view"):
            differentiate()
    with autograd.record():
        next_step = rows * x
    next_step.backward()
    assert listed(x.grad) == [3, 5]


def test_a_second_derivative_passes_hidden_indices_and_refuses_other_hidden_outputs():
    x = variable([[1, 3, 2]])
    with autograd.record():
        (slope,) = autograd.grad(nd.Dropout(x, p=0.5) * 0 + x**2, [x], create_graph=True)
    slope.backward()
    assert listed(x.grad) == [[2, 2, 2]]
    mx.library.load(built_plugin("flawed"), verbose=False)
    with autograd.record():
        (slope,) = autograd.grad(nd.saves_its_derivative(x), [x], create_graph=True)
    with pytest.raises(mx.MXNetError, match="saves_its_derivative has no second derivative"):
        slope.backward()


def test_a_blocked_value_is_a_constant_of_the_next_step():
    weight, state, hits = variable([2]), nd.ones(1), nd.zeros(1)
    for expected in (1, 2, 4):
        with autograd.record():
            output = state * weight
            state, hits = nd.stop_gradient(output), hits + (output > 0)
        assert len(autograd.get_symbol(hits).list_inputs()) == 3
        output.backward()
        assert listed(weight.grad) == [expected]


def test_an_array_is_set_from_a_view_of_its_own_memory():
    values = np.arange(100_000, dtype="float32")
    nd.from_numpy(values[1:])[:] = values[:-1]
    assert np.array_equal(values[1:], np.arange(99_999))
