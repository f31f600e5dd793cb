"""Two ways to add an operator: a Rust plugin and a Python CustomOp, each with its gradient."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import mxnet as mx
import numpy as np

X = np.linspace(-4, 4, 17, dtype=np.float32)
SIGMOID = 1 / (1 + np.exp(-X))


class Softplus(mx.operator.CustomOp):
    def forward(self, is_train: bool, req: Any, in_data: Any, out_data: Any, aux: Any) -> None:
        self.assign(out_data[0], req[0], mx.nd.array(np.logaddexp(0, in_data[0].asnumpy())))

    def backward(
        self, req: Any, out_grad: Any, in_data: Any, out_data: Any, in_grad: Any, aux: Any
    ) -> None:
        self.assign(in_grad[0], req[0], out_grad[0] * mx.nd.sigmoid(in_data[0]))


@mx.operator.register("softplus")
class SoftplusProperties(mx.operator.CustomOpProp):
    def create_operator(self, ctx: Any, in_shapes: Any, in_dtypes: Any) -> Softplus:
        return Softplus()


def check(name: str, operator: Callable[[Any], Any], value: Any, derivative: Any) -> None:
    x = mx.nd.array(X)
    x.attach_grad()
    with mx.autograd.record():
        y = operator(x)
    y.backward()
    np.testing.assert_allclose(y.asnumpy(), value, rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(x.grad.asnumpy(), derivative, rtol=1e-5, atol=1e-6)
    print(f"{name}: the value and the gradient match the formulas at {len(X)} points")


def show_rust_plugin(library: Path) -> None:
    mx.library.load(str(library.resolve()), verbose=False)
    derivative = SIGMOID * (1 + X * (1 - SIGMOID))
    check("Rust plugin swish", mx.nd.swish, X * SIGMOID, derivative)


def show_python_operator() -> None:
    def softplus(x: Any) -> Any:
        return mx.nd.Custom(x, op_type="softplus")

    check("Python CustomOp softplus", softplus, np.log1p(np.exp(X)), SIGMOID)
