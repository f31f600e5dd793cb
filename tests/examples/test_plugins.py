"""The example plugins, used as their comments say."""

import ctypes

import mxnet as mx
import numpy as np
import pytest

from support import ROOT, Case, assert_close, check
from support.programs import built_plugin, run_script


@pytest.fixture(scope="module", autouse=True)
def loaded():
    for name in ("swish", "moving_average", "stateful_operator", "kvstore", "packed_function"):
        mx.library.load(built_plugin(name), verbose=False)


def gradient(function, values):
    x = mx.nd.array(values)
    x.attach_grad()
    with mx.autograd.record():
        y = function(x)
    y.backward()
    return y.asnumpy(), x.grad.asnumpy()


def test_operators_are_as_short_as_promised():
    swish = (ROOT / "examples/swish/src/lib.rs").read_text()
    kernel = (ROOT / "examples/moving-average/src/lib.rs").read_text()
    assert len(swish[swish.index("///") :].splitlines()) <= 5
    assert len(kernel.splitlines()) <= 40 and "unsafe" not in kernel
    rows = (ROOT / "examples/rms-norm/src/lib.rs").read_text()
    assert all(len(it.splitlines()) <= 5 for it in rows[rows.index("///") :].split("\n\n"))
    attention = (ROOT / "examples/attention/src/lib.rs").read_text()
    assert len(attention.splitlines()) < 100 and "unsafe" not in attention


def test_expression_and_its_derived_gradient():
    check(Case("swish", [(3, 4)], expect=lambda x: x / (1 + np.exp(-x))))
    x = np.linspace(-4, 4, 9, dtype="float32")
    sigmoid = 1 / (1 + np.exp(-x))
    assert_close(gradient(mx.nd.swish, x)[1], sigmoid * (1 + x * (1 - sigmoid)))


def test_kernel_with_parameters_and_gradient():
    y, dx = gradient(lambda x: mx.nd.moving_average(x, window=4), [0, 4, 8, 12, 16])
    assert y.tolist() == [6, 10] and dx.tolist() == [0.25, 0.5, 0.5, 0.5, 0.25]
    assert gradient(lambda x: mx.nd.moving_average(x, window=1), [3, 4])[1].tolist() == [1, 1]
    with pytest.raises(mx.MXNetError, match=r"moving_average: 1 elements do not fill the window"):
        mx.nd.moving_average(mx.nd.ones(1))


def test_help_shows_the_docs():
    doc = mx.nd.moving_average.__doc__
    assert "The mean of each run" in doc and "How many neighbours are averaged." in doc


def test_saved_model_needs_the_plugin_and_names_the_operator(tmp_path):
    path = str(tmp_path / "model.json")
    mx.sym.swish(mx.sym.var("data")).save(path)
    x = mx.nd.array([1, 2])
    block = mx.gluon.SymbolBlock.imports(path, ["data"])
    assert_close(block(x).asnumpy(), mx.nd.swish(x).asnumpy())
    script = f"""
        try:
            mx.sym.load({path!r})
        except mx.MXNetError as error:
            print(error)
    """
    assert "there is no operator swish" in run_script(script).stdout


def test_state_belongs_to_one_node_and_reaches_its_backward():
    symbol = mx.sym.peak_scale(mx.sym.var("x"))
    first, second = mx.nd.CachedOp(symbol), mx.nd.CachedOp(symbol)
    x = mx.nd.array([2, 4])
    x.attach_grad()
    with mx.autograd.record():
        y = first(x)
    assert first(mx.nd.array([8, 2])).asnumpy().tolist() == [1, 0.25]
    assert first(x).asnumpy().tolist() == [0.25, 0.5]
    assert second(x).asnumpy().tolist() == mx.nd.peak_scale(x).asnumpy().tolist() == [0.5, 1]
    y.backward()
    assert x.grad.asnumpy().tolist() == [0.25, 0.25]


def test_backward_kernel_has_a_gradient_with_the_same_state():
    x = mx.nd.array([2, 4])
    x.attach_grad()
    with mx.autograd.record():
        (first,) = mx.autograd.grad(mx.nd.peak_scale(x).square(), [x], create_graph=True)
    first.backward()
    assert (first.asnumpy().tolist(), x.grad.asnumpy().tolist()) == ([0.25, 0.5], [0.125, 0.125])


def test_key_value_store():
    store, out = mx.kv.create("maximum"), mx.nd.empty(2)
    store.init("best", mx.nd.array([1, 5]))
    store.push("best", [mx.nd.array([3, 0]), mx.nd.array([2, 4])])
    store.pull("best", out=out)
    assert out.asnumpy().tolist() == [3, 5]
    with pytest.raises(mx.MXNetError, match="key 'other' has not been initialized"):
        store.pull("other", out=out)


def test_data_iterator():
    script = f"""
        remx.load({built_plugin("data_iterator")!r})
        batches = mx.io.SquaresIter(count=5, batch_size=3)
        for _ in range(2):
            seen = [(b.label[0].asnumpy().tolist(), b.pad, b.index.tolist()) for b in batches]
            assert seen == [([0, 1, 4], 0, [0, 1, 2]), ([9, 16, 0], 1, [3, 4, 0])], seen
            batches.reset()
        assert "Whole numbers" in mx.io.SquaresIter.__doc__
    """
    run_script(script, with_remx=True)


def test_faster_kernel_takes_its_case_and_declines_the_rest():
    script = f"""
        mx.library.load({built_plugin("faster_kernel")!r})
        data = np.random.RandomState(0).randint(0, 256, 1000)
        for dtype, ascend in (("uint8", True), ("uint8", False), ("float32", True)):
            result = mx.nd.sort(mx.nd.array(data, dtype=dtype), is_ascend=ascend).asnumpy()
            assert result.tolist() == sorted(data, reverse=not ascend)
    """
    assert run_script(script).stderr.count("by counting") == 1


def test_packed_function_from_python():
    total, first = map(mx._ffi.function.get_global_func, ("total", "first"))
    assert total(1, 2.5, "4", None, (8, (16,)), mx.nd.array([32, 64])) == 127.5
    assert [first(7), first(0.5), first(None)] == [7, 0.5, None]
    assert first(mx.nd.array([1, 2])).asnumpy().tolist() == [1, 2]
    assert {"total", "_ADT", "_Integer", "_nop"} <= set(mx._ffi.function.list_global_func_names())
    assert mx._ffi.function.get_global_func("absent", allow_missing=True) is None
    with pytest.raises(mx.MXNetError, match="total: 'x' is not a number"):
        total("x")
    nested = (1,)
    for _ in range(40):
        nested = (nested,)
    with pytest.raises(mx.MXNetError, match="nested more than 32 deep"):
        total(nested)


def call_first(code, bits):
    function = mx._ffi.function.get_global_func("first")
    value, kind = ctypes.c_uint64(bits), ctypes.c_int(code)
    pointers = [ctypes.byref(value), ctypes.byref(kind)]
    mx.base.check_call(mx.base._LIB.MXNetFuncCall(function.handle, *pointers, 1, *pointers))
    return kind.value, value.value


@pytest.mark.parametrize("code", [0, 1, 2, 3, 5, 6, 7, 9, 10, 13, 15, 16, 129])
def test_numbers_and_opaque_type_codes_pass_through(code):
    assert call_first(code, 0x4000_0000_0000_1234) == (code, 0x4000_0000_0000_1234)


def test_text_and_bytes_pass_through():
    text = ctypes.create_string_buffer("größe".encode())
    code, address = call_first(11, ctypes.addressof(text))
    assert (code, ctypes.string_at(address).decode()) == (11, "größe")
    data = ctypes.create_string_buffer(b"a\0b")
    pair = (ctypes.c_size_t * 2)(ctypes.addressof(data), 3)
    code, address = call_first(12, ctypes.addressof(pair))
    assert (code, ctypes.string_at(*(ctypes.c_size_t * 2).from_address(address))) == (12, b"a\0b")
