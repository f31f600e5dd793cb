"""The host's side of GPUs, on a pretended device. These tests are no evidence that CUDA works."""

import textwrap

import pytest

from support.libraries import copy_libraries
from support.programs import built_plugin, run_script

START = """
    import remx
    from mxnet import nd
    from numpy.testing import assert_allclose, assert_array_equal, assert_raises_regex
    first, second = mx.gpu(0), mx.gpu(1)
    queued = remx.function("slow_device.queued")
"""


@pytest.fixture(scope="module")
def on_slow_device(tmp_path_factory):
    """Runs a script, and returns its warnings. CUDA's kernels would be asked about these GPUs."""
    library = copy_libraries(tmp_path_factory.mktemp("slow"), without=["libremx_ops_cuda.so"])
    options = {"library": library, "REMX_PLUGIN_PATH": built_plugin("slow_device")}

    def run(script):
        source = textwrap.dedent(START) + textwrap.dedent(script)
        return run_script(source, with_remx=True, **options).stderr

    return run


def test_calls_return_before_their_work_has_run(on_slow_device):
    assert not on_slow_device("""
        x = nd.array([1, 2, 3], first)
        y = (x * 2 + x).exp().log()
        x[:] = 0
        assert y.context == first and queued() == 6
        assert_allclose(y.asnumpy(), [3, 6, 9], 1e-6)
        for wait in (nd.waitall, y.wait_to_read):
            y += 1
            wait()
            assert queued() == 0
    """)


def test_copies_between_devices_keep_their_order(on_slow_device):
    assert not on_slow_device("""
        x = nd.ones(4, first) + 1
        y = x.as_in_context(second)
        x += 10
        assert queued() > 0 and x.asnumpy()[0] == 12
        assert_array_equal((y * 2).as_in_context(mx.cpu()).asnumpy(), [4] * 4)
        z = nd.array([0, 1, 2, 3], first)
        z[:3].copyto(z[1:])
        assert_array_equal(z.asnumpy(), [0, 0, 1, 2])
        assert (nd.ones(4) + y).context == second and (x + y).asnumpy()[0] == 14
    """)


def test_pinned_memory_is_not_overwritten_under_a_copy(on_slow_device):
    on_slow_device("""
        nd.empty(1, first)
        pinned = nd.ones(8, mx.cpu_pinned())
        copies = [pinned.copyto(first), pinned.copyto(second)]
        assert queued() == 2
        pinned[:] = 5
        assert [copy.asnumpy()[0] for copy in copies] == [1, 1]
    """)


def test_an_operator_without_a_kernel_runs_on_copies_and_says_so_once(on_slow_device):
    warnings = on_slow_device("""
        for _ in range(2):
            found = nd.dot(nd.ones((2, 3), first) * 2, nd.ones((3, 2), first))
            assert found.context == first and found.asnumpy()[0, 0] == 6
        states = [nd.ones(2, first), nd.ones(3, first)]
        nd.reset_arrays(*states, num_arrays=2)
        assert states[1].asnumpy().sum() == 0
        whole = states[1].as_np_ndarray()
        assert mx.np.shares_memory(whole[:2], whole[1:])
        assert not mx.np.shares_memory(whole, whole + 0)
        verdict = nd.ones(1, first)
        assert nd.all_finite(states[0], init_output=False, out=verdict).asscalar() == 1
    """)
    assert warnings.count("dot has no GPU kernel") == 1


def test_errors_reach_the_next_wait(on_slow_device):
    on_slow_device("""
        x = nd.ones(2, first)
        for wait in (x.asnumpy, x.wait_to_read, nd.waitall, lambda: x.copyto(mx.cpu()).asnumpy()):
            remx.function("slow_device.fail")()
            x += 1
            with assert_raises_regex(mx.MXNetError, "the slow device has failed"):
                wait()
        assert x.asnumpy()[0] == 5
        spoiled = nd.gather_nd(x, nd.array([[9]], first)) * 2
        with assert_raises_regex(IndexError, "out of range"):
            spoiled.asnumpy()
    """)


def test_running_out_of_memory_and_a_wrong_number_are_errors(on_slow_device):
    on_slow_device("""
        assert mx.context.num_gpus() == 2
        free, total = mx.context.gpu_memory_info(1)
        large = nd.empty(free // 6, second)
        assert mx.context.gpu_memory_info(1)[0] < total // 2
        with assert_raises_regex(mx.MXNetError, "out of memory on gpu.1.: cannot allocate"):
            large + 1
        del large
        assert mx.context.gpu_memory_info(1)[0] == free
        with assert_raises_regex(mx.MXNetError, "cannot use gpu.2.: the number of GPUs is 2"):
            nd.ones(1, mx.gpu(2))
    """)


@pytest.mark.parametrize("store", ["local", "device"])
def test_training_on_two_devices_gives_the_cpus_weights(on_slow_device, store):
    on_slow_device(f"""
        def trained(devices):
            mx.random.seed(0)
            net = mx.gluon.nn.HybridSequential()
            net.add(mx.gluon.nn.Dense(4, "tanh", in_units=3), mx.gluon.nn.Dense(1, in_units=4))
            net.initialize(ctx=devices)
            net.hybridize(static_alloc=True, static_shape=True)
            trainer = mx.gluon.Trainer(net.collect_params(), "adam", kvstore={store!r})
            data = nd.arange(12).reshape(4, 3) / 9
            for _ in range(3):
                with mx.autograd.record():
                    losses = [net(x) ** 2 for x in mx.gluon.utils.split_and_load(data, devices)]
                mx.autograd.backward(losses)
                trainer.step(4)
            return [net(data.copyto(devices[-1])).asnumpy() for _ in range(3)]

        assert_allclose(trained([first, second]), trained([mx.cpu()]), 1e-4)
    """)


def test_gradients_cross_devices(on_slow_device):
    on_slow_device("""
        x = nd.array([1, 2])
        x.attach_grad()
        with mx.autograd.record():
            y = ((x * 3).as_in_context(first) ** 2).as_in_context(second) * 2
        y.backward()
        assert x.grad.context == mx.cpu()
        assert_array_equal(x.grad.asnumpy(), [36, 72])
        with mx.AttrScope(ctx_group="far"):
            far = mx.sym.var("w") * mx.sym.var("x")
        executor = (far * 2).simple_bind(first, group2ctx={"far": second}, x=(2,), w=(2,))
        executor.forward(True, x=x, w=x + 1)
        executor.backward(nd.ones(2))
        assert executor.grad_dict["w"].context == second
        assert_array_equal(executor.grad_dict["w"].asnumpy(), [2, 4])
    """)


def test_sparse_arrays_and_files(on_slow_device, tmp_path):
    on_slow_device(f"""
        dense = nd.array([[0, 0], [1, 2], [0, 0]], first)
        rows = dense.tostype("row_sparse")
        assert rows.context == rows.indices.context == first and rows.indices.asnumpy() == [1]
        nd.sgd_update(dense, rows, lr=2, out=dense)
        product = nd.dot(dense.tostype("csr"), nd.ones((2, 1), first))
        nd.save({str(tmp_path / "arrays")!r}, [product, rows])
        product, rows = nd.load({str(tmp_path / "arrays")!r})
        assert_array_equal(product.asnumpy(), [[0], [-3], [0]])
        assert_array_equal(rows.as_in_context(second).asnumpy()[1], [1, 2])
    """)


def test_python_operators_get_the_arrays_where_they_are(on_slow_device):
    assert not on_slow_device("""
        class Double(mx.operator.CustomOp):
            def forward(self, is_train, req, in_data, out_data, aux):
                assert in_data[0].context == second
                self.assign(out_data[0], req[0], in_data[0] * 2)

            def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
                self.assign(in_grad[0], req[0], out_grad[0] * 2)

        @mx.operator.register("double")
        class Properties(mx.operator.CustomOpProp):
            def create_operator(self, ctx, shapes, dtypes):
                return Double()

        x = nd.ones(2, second)
        x.attach_grad()
        with mx.autograd.record():
            y = nd.Custom(x, op_type="double")
        y.backward()
        assert y.asnumpy()[0] == x.grad.asnumpy()[0] == 2
    """)


def test_saved_state_follows_a_sparse_call_through_the_cpu(on_slow_device):
    on_slow_device("""
        class Copy(mx.operator.CustomOp):
            def forward(self, is_train, req, in_data, out_data, aux):
                self.assign(out_data[0], req[0], in_data[0])

            def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
                self.assign(in_grad[0], req[0], out_grad[0])

        @mx.operator.register("copy")
        class Properties(mx.operator.CustomOpProp):
            def infer_storage_type(self, kinds):
                return kinds, kinds, []

            def infer_storage_type_backward(self, heads, inputs, outputs, gradients, states):
                return heads, inputs, outputs, ["default"], []

            def create_operator(self, ctx, shapes, dtypes):
                return Copy()

        x = nd.ones((1, 2), first).tostype("csr")
        x.attach_grad(stype="default")
        with mx.autograd.record():
            y = nd.Custom(x, op_type="copy")
        y.backward()
        assert_array_equal(x.grad.asnumpy(), [[1, 1]])
    """)
