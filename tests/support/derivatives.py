"""Compares an operator's higher derivatives with finite differences of the order below."""

import mxnet as mx
import numpy as np

from . import observe
from .case import Rand

STEP = 1e-6


class Derivatives:
    """One case in float64. Its variables are the inputs that want a gradient, then the heads.

    Each order's gradients are weighted at random and summed, and the next order is that sum's.
    """

    def __init__(self, case, hybridized=False):
        self.case = case
        arrays = [a.astype("float64") if a.dtype.kind == "f" else a for a in case.arrays()]
        self.call = observe.Call(case.op, arrays, dict(case.attrs), case.train, case.np_shape, 0)
        self.rng = np.random.default_rng(0)
        self.wanted = self._wanted()
        with mx.np_shape(case.np_shape):
            self.forward = observe.function_of(self.call, hybridized)
            with mx.autograd.pause(case.train):
                outputs = self.forward(self._to_mx(arrays))
            self.floats = [i for i, y in enumerate(outputs) if np.dtype(y.dtype).kind == "f"]
            self.is_double = all(outputs[i].dtype == np.float64 for i in self.floats)
            heads = [self._draw(outputs[i].shape) for i in self.floats]
        # Masks make zeros of head gradients, and a derivative must pass through those.
        for head in heads:
            head.flat[1::5] = 0
        self.values = [arrays[i] for i in self.wanted] + heads
        self.weights = [[self._draw(value.shape) for value in self.values] for _ in range(2)]

    def _wanted(self):
        if not isinstance(self.case.grad, bool):
            return list(self.case.grad)

        def is_drawn(spec):
            """Values that a table lists are ties, kinks and indices."""
            if isinstance(spec, np.ndarray):
                return np.isfinite(spec).all() and (spec.astype(float) * 1000 % 1 > 0.01).any()
            return isinstance(spec, tuple) or (isinstance(spec, Rand) and not spec.whole)

        inputs = enumerate(zip(self.case.inputs, self.call.arrays, strict=True))
        drawn = [i for i, (spec, array) in inputs if is_drawn(spec) and array.dtype.kind == "f"]
        auxiliary = observe.auxiliary_positions(self.call) if self.case.graph and drawn else []
        return [i for i in drawn if i not in auxiliary]

    def _draw(self, shape):
        return np.asarray(self.rng.uniform(0.5, 1, shape) * self.rng.choice([-1, 1], shape))

    @staticmethod
    def _to_mx(arrays):
        return [mx.nd.array(array, dtype=array.dtype) for array in arrays]

    def gradients(self, values, order):
        """For each variable; in the first order, for each input."""
        mx.random.seed(0)
        with mx.np_shape(self.case.np_shape):
            variables, inputs = self._to_mx(values), self._to_mx(self.call.arrays)
            mx.autograd.mark_variables(variables, [variable.zeros_like() for variable in variables])
            for position, variable in zip(self.wanted, variables, strict=False):
                inputs[position] = variable
            with mx.autograd.record(self.case.train):
                outputs, count = self.forward(inputs), len(self.wanted)
                found, heads = [outputs[i] for i in self.floats], variables[count:]
                for level in range(order):
                    by = variables if level else variables[:count]
                    # `grad` refuses a variable that nothing depends on, as a loss layer's head.
                    found = [*found, *(variable * 0 for variable in by)]
                    heads = [*heads, *(variable.zeros_like() for variable in by)]
                    found = mx.autograd.grad(found, by, heads, create_graph=level < order - 1)
                    heads = self._to_mx(self.weights[level % 2][: len(by)])
            return [gradient.asnumpy() for gradient in found]

    def is_differentiable(self):
        has_ports = self.wanted and self.floats
        return bool(has_ports) and any(g.any() for g in self.gradients(self.values, 1))

    def check(self, order):
        """Along one random direction for each variable. Returns the gradients."""
        gradients = self.gradients(self.values, order)
        for index, gradient in enumerate(gradients):
            direction, sums = self._draw(gradient.shape), []
            for step in (STEP, -STEP):
                values = list(self.values)
                values[index] = np.asarray(values[index] + step * direction)
                lower = zip(
                    self.gradients(values, order - 1), self.weights[order % 2], strict=False
                )
                sums.append(sum(np.sum(gradient * weight) for gradient, weight in lower))
            np.testing.assert_allclose(
                np.sum(gradient * direction),
                (sums[0] - sums[1]) / (2 * STEP),
                rtol=1e-5,
                atol=1e-6,
                equal_nan=False,
                err_msg=f"{self.case}: order {order}, variable {index}",
            )
        return gradients
