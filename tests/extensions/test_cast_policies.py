"""`mx.contrib.amp` follows the cast policies that an operator's source declares."""

import mxnet as mx
import pytest
from mxnet.contrib import amp

from support.programs import built_plugin, run_script

PLUGIN = built_plugin("misbehaving")


def test_conversion_of_a_symbol():
    mx.library.load(PLUGIN, verbose=False)
    half = mx.sym.wants_target(mx.sym.var("data"))
    outputs = [half, mx.sym.wants_float32(half), mx.sym.wants_widest(half, mx.sym.var("other"))]
    converted = amp.convert_symbol(mx.sym.Group(outputs))
    inner = converted.get_internals()
    types = dict(zip(inner.list_outputs(), inner.infer_type(data="f4", other="f4")[1], strict=True))
    found = [types[f"{output.name}_output"].__name__ for output in outputs]
    assert found == ["float16", "float32", "float32"]


@pytest.mark.parametrize("loads_first", [True, False])
def test_init(loads_first):
    steps = [f"remx.load({PLUGIN!r})", "amp.init(fp32_ops=['exp'])"][:: 1 if loads_first else -1]
    script = f"""
        from mxnet.contrib import amp
        {"; ".join(steps)}
        assert "wants_float32" in amp.list_fp32_ops("float16")
        assert "wants_target" in amp.list_lp16_ops("float16")
        x = mx.nd.ones(1)
        assert mx.nd.wants_target(x).dtype == mx.nd.contrib.wants_target(x).dtype == np.float16
        assert mx.nd.wants_widest(x.astype("float16"), x).dtype == np.float32
        half = mx.sym.wants_target(mx.sym.var("x"))
        outputs = [half, mx.sym.wants_float32(half), mx.sym.wants_widest(half, mx.sym.var("y"))]
        symbol = mx.sym.Group(outputs)
        assert [y.dtype for y in symbol.eval(x=x, y=x)] == [np.float16, np.float32, np.float32]
        assert symbol.debug_str().count("Op:amp_cast") == 2
    """
    run_script(script, with_remx=True)


def test_the_users_lists_come_first():
    script = f"""
        from mxnet.contrib import amp
        remx.load({PLUGIN!r})
        amp.init(fp32_ops=["wants_target"])
        assert mx.nd.wants_target(mx.nd.ones(1)).dtype == np.float32
    """
    run_script(script, with_remx=True)
