"""Which plans a hybridized block keeps, when its shapes change from call to call."""

import mxnet as mx
import numpy as np

compiled_for = set()


class Identity(mx.operator.CustomOp):
    def forward(self, is_train, req, in_data, out_data, aux):
        self.assign(out_data[0], req[0], in_data[0])


@mx.operator.register("notes_compilations")
class NotesCompilations(mx.operator.CustomOpProp):
    def infer_shape(self, shapes):
        compiled_for.add(shapes[0][0])
        return shapes, shapes

    def create_operator(self, ctx, shapes, dtypes):
        return Identity()


def test_a_cycle_of_many_lengths_comes_to_be_kept():
    past, weight = mx.sym.var("past"), mx.sym.var("weight")
    rows = mx.sym.Custom(past, op_type="notes_compilations")
    cached = mx.nd.CachedOp(mx.sym.dot(rows, mx.sym.softmax(weight)).sum(axis=0))
    counts = []
    for _ in range(3):
        compiled_for.clear()
        for length in range(1, 151):
            result = cached(mx.nd.ones((length, 2)), mx.nd.zeros((2, 4)))
            np.testing.assert_allclose(result.asnumpy(), [length / 2] * 4, rtol=1e-5)
        counts.append(len(compiled_for))
    assert counts[0] == 150 and counts[2] == 0
