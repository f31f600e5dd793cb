"""Compares the gradient of an operator's gradient with differences of that gradient."""

from __future__ import annotations

import re
from typing import Any

import mxnet as mx

from .call import Call, require_same
from .gradient import Differences, analytic, has_double_precision, heads_for, widened
from .outcome import NotApplicable, NotChecked
from .pairing import zip_equal

_ABSENT = re.compile(
    r"\S+ has no (second derivative|gradient)$|the second derivative of .*not implemented.*"
)


class _GradientCall(Call):
    """It takes the operator's inputs and then the head gradients, and gives the gradients."""

    def gradient_name(self, index: int) -> str:
        names = self.node.names
        name = names[index] if index < len(names) else f"head gradient {index - len(names)}"
        return f"the second-order gradient of {name}"

    def run(
        self,
        arrays: list[Any],
        out: list[Any] | None = None,
        hybridized: bool = False,
        training: bool = True,
    ) -> list[Any]:
        count, is_recording = len(self.node.names), mx.autograd.is_recording()
        variables = [arrays[index] for index in self.differentiable_inputs() if index < count]
        for variable in () if is_recording else variables:
            variable.attach_grad()
        with mx.autograd.record():
            outputs = super().run(arrays[:count], out, hybridized, training)
            return list(
                mx.autograd.grad(outputs, variables, arrays[count:], create_graph=is_recording)
            )


def check(call: Call) -> Call:
    """Returns the call that gives the gradients."""
    _, gradients = analytic(call)
    if not call.is_repeatable:
        raise NotChecked("its results differ between equal calls")
    if not any(gradient.any() for gradient in gradients.values()):
        raise NotApplicable("its gradient is zero")
    wide = widened(call)
    outputs = wide.forward()
    is_double = has_double_precision(wide, outputs)
    heads = [head.astype(o.dtype) for head, o in zip_equal(heads_for(outputs), outputs)]
    first = _GradientCall(wide.node, wide.inputs + heads, wide.seed)
    weights = heads_for(first.forward(), seed=1)
    try:
        # A head gradient that the operator ignores is not reached, and keeps these zeros.
        second = first.backward(weights, 0)
    except mx.MXNetError as error:
        if absent := _ABSENT.search(str(error)):
            raise NotApplicable(absent[0]) from None
        raise
    differences = Differences(first, weights, is_double)
    compared = [differences.compare(index, second[index]) for index in first.real_inputs()]
    if not any(compared):
        raise NotChecked("its gradient is not smooth there")
    for index, found in first.backward(weights, 0, hybridized=True).items():
        require_same(first.gradient_name(index), (second[index], "eagerly"), (found, "hybridized"))
    return first
