import platform
import shutil
import sys

import mxnet as mx
import numpy as np
import pytest

import remx
from remx import fast_path, system
from support import assert_close

# Just the headers, with the machine's number.
FOREIGN = b"\x7fELF\x02\x01\x01".ljust(18, b"\0") + b"\xf3".ljust(46, b"\0")


def test_a_plugin_runs_and_its_file_can_be_built_again(plugin, tmp_path):
    copy = shutil.copy(plugin, tmp_path)
    mx.library.load(str(copy))
    with open(copy, "ab") as file:
        file.write(b"another build")
    assert remx.load(copy).operators == ["swish"]
    x = mx.nd.array([-1, 0, 2])
    x.attach_grad()
    with mx.autograd.record():
        y = mx.nd.swish(x)
    y.backward()
    values, gate = x.asnumpy(), 1 / (1 + np.exp(-x.asnumpy()))
    assert_close(y.asnumpy(), values * gate)
    assert_close(x.grad.asnumpy(), gate * (1 + values * (1 - gate)))


def test_a_plugin_for_another_platform_is_refused_with_both_names(tmp_path):
    (library := tmp_path / system.library_file("foreign")).write_bytes(FOREIGN)
    ours = {"AMD64": "x86_64", "arm64": "aarch64"}.get(platform.machine(), platform.machine())
    with pytest.raises(mx.MXNetError, match=f"Linux on riscv64, .* {system.NAME} on {ours}"):
        remx.load(library)


def test_a_cpp_library_computes_draws_and_throws(request):
    mx.library.load(str(request.config.getoption("cpp").resolve()))
    thrown = {"throw": "thrown on purpose", "throw_int": "no std::exception", "workspace": "-8"}
    for fault, words in thrown.items():
        with pytest.raises(mx.MXNetError, match=words):
            mx.nd.cpp_faulty(mx.nd.ones(1), fault=fault).wait_to_read()
    assert mx.nd.cpp_square(mx.nd.array([2, 3])).asnumpy().tolist() == [4, 9]
    mx.random.seed(0)
    counts, _ = np.histogram(mx.nd.cpp_noise(mx.nd.zeros(40_000)).asnumpy(), 4, range=(0, 1))
    np.testing.assert_allclose(counts, 10_000, rtol=0.05)


@pytest.mark.skipif(sys.platform != "win32", reason="only Windows has MSVC")
def test_a_cpp_library_with_the_types_of_msvc_is_refused(request, tmp_path):
    marked = request.config.getoption("cpp").read_bytes() + b".?AVexception@std@@"
    (library := tmp_path / "of_msvc.dll").write_bytes(marked)
    with pytest.raises(mx.MXNetError, match=r"built with MSVC.*MinGW"):
        remx.load(library)


class Square(mx.operator.CustomOp):
    def forward(self, is_train, req, in_data, out_data, aux):
        if in_data[0].min() < 0:
            raise ValueError("not for these")
        self.assign(out_data[0], req[0], in_data[0] ** 2)

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        self.assign(in_grad[0], req[0], 2 * in_data[0] * out_grad[0])


@mx.operator.register("square_of_positive")
class SquareProp(mx.operator.CustomOpProp):
    def create_operator(self, ctx, shapes, dtypes):
        return Square()


def test_a_python_operator_runs_and_its_error_is_raised(capsys):
    x = mx.nd.array([1, 3])
    x.attach_grad()
    with mx.autograd.record():
        y = mx.nd.Custom(x, op_type="square_of_positive")
    y.backward()
    assert (y.asnumpy().tolist(), x.grad.asnumpy().tolist()) == ([1, 9], [2, 6])
    with pytest.raises(mx.MXNetError, match="square_of_positive: its forward callback failed"):
        mx.nd.Custom(-x, op_type="square_of_positive").wait_to_read()
    assert "ValueError: not for these" in capsys.readouterr().out


def test_calls_take_the_fast_path():
    assert fast_path.extension
    assert (mx.nd.arange(2**31, 2**31 + 2, dtype="int64") + 1)[1].asscalar() == 2**31 + 2


@pytest.mark.skipif(sys.platform == "linux", reason="Linux has these")
def test_what_the_system_lacks_is_an_error_that_says_so():
    with pytest.raises(mx.MXNetError, match=f"MPI only on Linux, and this is {system.NAME}"):
        mx.kv.create("dist_sync")
    with pytest.raises(mx.MXNetError, match=f"CUDA only on Linux, and this is {system.NAME}"):
        mx.nd.ones(1, mx.gpu()).wait_to_read()
