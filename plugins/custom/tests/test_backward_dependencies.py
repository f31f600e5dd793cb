"""Operators that declare different dependencies, of which the frontend keeps only the last."""

from support.programs import run_script

OPERATORS = """
    import sys

    def define(name, is_loss):
        class Doubler(mx.operator.CustomOp):
            def forward(self, is_train, req, in_data, out_data, aux):
                self.assign(out_data[0], req[0], in_data[0] * 2)

            def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
                self.assign(in_grad[0], req[0], out_data[0] if is_loss else out_grad[0] * 2)

        @mx.operator.register(name)
        class Properties(mx.operator.CustomOpProp):
            def declare_backward_dependency(self, out_grad, in_data, out_data):
                return out_data if is_loss else out_grad

            def create_operator(self, ctx, shapes, dtypes):
                return Doubler()

    define("layer", False)
    define("loss", True)
    x = mx.sym.var("x")
    graph = mx.sym.Custom(mx.sym.Custom(x, op_type="layer"), op_type="loss")

    def gradients(steps):
        executor = graph.simple_bind(mx.cpu(), x=(2,))
        block = mx.gluon.SymbolBlock(graph, x)
        for _ in range(steps):
            data = mx.nd.array([1, 2])
            executor.forward(is_train=True, x=data)
            executor.backward()
            data.attach_grad()
            with mx.autograd.record():
                result = block(data)
            result.backward()
            assert executor.grad_arrays[0].asnumpy().tolist() == [8, 16]
            assert data.grad.asnumpy().tolist() == [8, 16]
"""


def test_they_train_in_one_graph():
    run_script(OPERATORS + "    gradients(3)")


def test_they_train_on_several_threads():
    ending = """
    from concurrent.futures import ThreadPoolExecutor
    sys.setswitchinterval(1e-6)
    list(ThreadPoolExecutor(3).map(gradients, [40] * 3))
    """
    run_script(OPERATORS + ending, with_remx=True)
