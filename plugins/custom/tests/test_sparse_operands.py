"""Python operators on sparse arrays."""

import mxnet as mx
import pytest

from support import STOCK

ASKED = []


class Square(mx.operator.CustomOp):
    def forward(self, is_train, req, in_data, out_data, aux):
        self.assign(out_data[0], req[0], mx.nd.square(in_data[0]))

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        self.assign(in_grad[0], req[0], 2 * mx.nd.elemwise_mul(in_data[0], out_grad[0]))


@mx.operator.register("sparse_square")
class SquareProp(mx.operator.CustomOpProp):
    """The output is stored as `result`, or else like the input, which must be stored as `only`."""

    def __init__(self, result=None, only=None):
        super().__init__()
        self.result, self.only = result, only

    def infer_storage_type(self, stypes):
        ASKED.append(stypes[0])
        return [self.only or stypes[0]], [self.result or stypes[0]], []

    def infer_storage_type_backward(self, heads, inputs, outputs, _gradients, states):
        return heads, inputs, outputs, list(inputs), states

    def create_operator(self, ctx, shapes, dtypes):
        return Square()


def square(data, **attrs):
    return mx.nd.Custom(data, op_type="sparse_square", **attrs)


def train(stype, attrs, hybridized):
    data = mx.nd.array([[0, 2, 0], [0, 0, 0], [3, 0, 4]]).tostype(stype)
    data.attach_grad()
    cached = mx.nd.CachedOp(mx.sym.Custom(mx.sym.var("data"), op_type="sparse_square", **attrs))
    with mx.autograd.record():
        out = cached(data) if hybridized else square(data, **attrs)
    out.backward(mx.nd.ones(out.shape) * 5)
    return out.stype, out.asnumpy().tolist(), data.grad.asnumpy().tolist()


@pytest.mark.parametrize(
    ("stype", "attrs"), [("csr", {}), ("row_sparse", {}), ("default", {"result": "csr"})]
)
def test_storage_values_and_gradients_are_stocks(stype, attrs):
    expected = STOCK.call(train, stype, attrs, False)
    assert train(stype, attrs, False) == train(stype, attrs, True) == expected


@pytest.mark.parametrize("stype", ["default", "csr"])
def test_a_call_asks_once_and_only_about_its_own_inputs(stype):
    ASKED.clear()
    square(mx.nd.eye(2).tostype(stype)).wait_to_read()
    assert ASKED.count(stype) == len(ASKED) == 1


@pytest.mark.parametrize("stype", ["default", "row_sparse"])
def test_other_storage_than_it_infers_is_refused(stype):
    with pytest.raises(mx.MXNetError, match=f"sparse_square: it infers csr .* that is {stype}"):
        square(mx.nd.eye(2).tostype(stype), only="csr").wait_to_read()
