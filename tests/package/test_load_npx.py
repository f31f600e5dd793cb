"""`remx.load` adds a plugin's operators to `mx.npx`."""

import shutil

from support.programs import built_plugin, run_script


def test_operators_take_numpy_arrays_and_symbols(tmp_path):
    # A copy is a new library to the host, and most of these operators have no name in `mx.npx`.
    plugin = shutil.copy(built_plugin("remx_tensor"), tmp_path / "libmine.so")
    script = f"""
        assert not hasattr(mx.npx, "softsign")
        before = [mx.npx.load, mx.npx.cpu, mx.npx.random.bernoulli]
        for _ in range(2):
            remx.load({str(plugin)!r})
        assert before == [mx.npx.load, mx.npx.cpu, mx.npx.random.bernoulli]
        mx.npx.set_np()

        result = mx.npx.softsign(mx.np.array(3))
        assert isinstance(result, mx.np.ndarray) and result.shape == () and result.item() == 0.75
        assert "1 + abs(x)" in mx.npx.softsign.__doc__
        assert mx.npx.allclose(result, result)  # _contrib_allclose
        symbol = mx.sym.npx.swapaxes(mx.sym.var("x").as_np_ndarray(), 0, 1)  # an alias
        assert isinstance(symbol, mx.sym.np._Symbol)
        assert symbol.infer_shape(x=(2, 0))[1] == [(0, 2)]

        class Block(mx.gluon.HybridBlock):
            def hybrid_forward(self, F, x):
                return F.npx.softsign(F.npx.relu(x))

        for hybridized in (False, True):
            block, x = Block(), mx.np.array([-1, 1])
            block.hybridize(hybridized)
            x.attach_grad()
            with mx.autograd.record():
                y = block(x)
            y.backward()
            assert (y.tolist(), x.grad.tolist()) == ([0, 0.5], [0, 0.25])
    """
    run_script(script, with_remx=True)
