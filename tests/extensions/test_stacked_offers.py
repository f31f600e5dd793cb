"""A user's optimizers and kernels run beside the bundled ones."""

import textwrap

from support.programs import built_plugin, run_script

PLUGIN = built_plugin("misbehaving")
SINES = """
x = mx.sym.var("x")
executor = mx.sym.exp(mx.sym.sin(x) * 2).simple_bind(mx.cpu(), x=(3,))
(y,) = executor.forward(is_train=True, x=np.zeros(3))
executor.backward(mx.nd.ones(3))
assert executor.debug_str().count("Step:") == 1, executor.debug_str()
"""


def run_with(how, *parts):
    load = f"mx.library.load({PLUGIN!r}, verbose=False)\n"
    return run_script(load + "".join(map(textwrap.dedent, parts)), MISBEHAVE=how)


def test_a_users_optimizer_runs_before_ours():
    done = run_with("optimizer", SINES, "assert np.allclose(y.asnumpy(), np.exp(2))")
    assert "unoptimized" not in done.stderr


def test_an_unsound_optimizer_is_named_and_the_others_still_run():
    check = "assert (y.asnumpy() == 1).all() and (executor.grad_arrays[0].asnumpy() == 2).all()"
    assert "libmisbehaving.so" in run_with("unsound", SINES, check).stderr


def test_a_sparse_kernel_that_declines_leaves_the_case_to_the_next():
    done = run_with(
        "sparse",
        """
        def negative(values, storage):
            result = mx.nd.negative(mx.nd.array([values]).tostype(storage))
            return result.stype, result.asnumpy()[0].tolist()

        assert negative([1, 2], "csr") == ("default", [7, 7])
        assert negative([1, 2, 3], "csr") == ("csr", [-1, -2, -3])
        assert negative([1, 2], "row_sparse") == ("row_sparse", [-1, -2])
        """,
    )
    assert "dense copies" not in done.stderr


def test_a_composition_keeps_the_kernels_for_it_and_for_its_gradient():
    run_with(
        "",
        """
        def orders(name, hybridized, dtype):
            block = mx.gluon.nn.HybridLambda(lambda F, x: getattr(F, name)(x))
            block.hybridize(hybridized)
            x = mx.nd.array([4], dtype=dtype)
            x.attach_grad()
            with mx.autograd.record():
                y = block(x)
                (first,) = mx.autograd.grad(y, [x], create_graph=True)
            first.backward()
            return [array.asscalar() for array in (y, first, x.grad)]

        for hybridized in (False, True):
            assert orders("cube_with_forward_kernel", hybridized, "float32") == [5, 48, 24]
            assert orders("cube_with_backward_kernel", hybridized, "float32") == [64, 6, 24]
            assert orders("cube_with_backward_kernel", hybridized, "float64") == [64, 48, 24]
        """,
    )
