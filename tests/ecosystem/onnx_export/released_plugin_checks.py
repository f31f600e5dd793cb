"""`test_parts.py` runs these in a process of their own, since the plugin also offers a GPU."""

import mxnet as mx
import pytest

from ecosystem.onnx_export.harness import between, check, whole
from remx.onnx.export.errors import ExportError
from support.programs import built_plugin

# The codes of `core/abi/src/expression.rs`: ERFINV, GAMMA, LN_GAMMA and DIGAMMA.
NOT_IN_ONNX = range(46, 50)


@pytest.fixture(scope="module", autouse=True)
def plugin():
    mx.library.load(built_plugin("released"), verbose=False)


@pytest.mark.parametrize("dynamic", ["none", "all"])
@pytest.mark.parametrize("name", ["steep_round", "first_moment"])
def test_expressions_and_compositions(name, dynamic):
    check(getattr(mx.sym, name), ["N,T"], dynamic)


@pytest.mark.parametrize("code", range(2, 46))
@pytest.mark.parametrize(
    "values",
    [between(-3, 3, "K,T"), whole(-3, 3, "K,T", dtype="int64")],
    ids=["floats", "integers"],
)
def test_each_primitive(code, values):
    # The other functions give fractions, or NaN, which no integer stands for.
    if values.dtype == "int64" and code > 23:
        values = whole(-3, 3, "K,T")
    check(lambda *it: mx.sym.primitive_as_terms(*it, code=code), [values] * 3, "none")


@pytest.mark.parametrize("code", NOT_IN_ONNX)
def test_functions_that_onnx_lacks(code):
    with pytest.raises(ExportError, match="primitive_as_text in own: ONNX has no"):
        check(lambda x: mx.sym.primitive_as_text(x, x, x, code=code, name="own"), ["T"], "none")


def test_a_kernel_needs_a_converter():
    with pytest.raises(ExportError, match=r"in own: its kernel has no converter.*MXNetGraph"):
        check(lambda x: mx.sym.primitive_as_released(x, x, x, code=2, name="own"), ["T"], "none")
