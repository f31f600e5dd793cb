"""`remx.torch`: an operator as a function of PyTorch's tensors, which it shares through DLPack."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from .plugin.schema import Schema

# What `RemxInvokeBorrowing` says of each operand.
SAVED, CHANGED, DIFFERENTIABLE = 1, 2, 4


class Call(NamedTuple):
    operator: str
    attrs: dict[str, str]
    is_training: bool
    # For each input.
    wants_gradient: list[bool]


def torch(name: str) -> Callable[..., Any]:
    """The operator `name`, MXNet's or a loaded plugin's, for PyTorch's tensors and autograd.

    Call it as in `mx.nd`. `training=` sets the mode of such as `Dropout`; without it, the operator
    trains unless gradients are off.
    """
    import torch

    from .plugin.schema import describe

    schema, apply = describe(name), _function_class().apply

    def call(*args: Any, training: bool | None = None, **kwargs: Any) -> Any:
        tensors, attrs = _bind(schema, args, kwargs, torch.Tensor)
        is_on = torch.is_grad_enabled()
        wants = [is_on and tensor.requires_grad for tensor in tensors]
        outputs = apply(Call(name, attrs, is_on if training is None else training, wants), *tensors)
        return outputs[0] if len(outputs) == 1 else outputs

    call.__name__, call.__qualname__, call.__doc__ = name, name, schema.doc
    return call


def _bind(
    schema: Schema, args: Sequence[Any], kwargs: dict[str, Any], tensor: type
) -> tuple[list[Any], dict[str, str]]:
    """The inputs in order, and the parameters as text."""
    ports = [argument.name for argument in schema.arguments if argument.is_input]
    parameters = iter(argument.name for argument in schema.arguments if not argument.is_input)
    tensors: list[Any] = []
    values: dict[str, Any] = {}
    taken = 0
    for arg in args:
        is_list = isinstance(arg, (list, tuple)) and arg and isinstance(arg[0], tensor)
        is_input = isinstance(arg, tensor) or is_list or (arg is None and taken < len(ports))
        if is_input and not values:
            tensors, taken = [*tensors, *(arg if is_list else [arg])], taken + 1
        elif is_input or not (key := next(parameters, None)):
            raise TypeError(f"{schema.name} takes the tensors {ports}, and then its parameters")
        else:
            values[key] = arg
    if repeated := set(kwargs) & {*values, *ports[:taken]}:
        raise TypeError(f"{schema.name} got {min(repeated)} twice")
    tensors = [it for it in [*tensors, *map(kwargs.get, ports[taken:])] if it is not None]
    values |= {key: value for key, value in kwargs.items() if key not in ports}
    for given in tensors:
        if not isinstance(given, tensor):
            raise TypeError(f"{schema.name} takes tensors as inputs, not {type(given).__name__}")
    for key, value in values.items():
        if isinstance(value, tensor):
            raise TypeError(f"{schema.name} has no input {key}; its inputs are {ports}")
    return tensors, {key: _text(value) for key, value in values.items() if value is not None}


def _text(value: Any) -> str:
    import torch

    if isinstance(value, (list, tuple)):
        return f"({', '.join(map(_text, value))})"
    return str(value).removeprefix("torch.") if isinstance(value, torch.dtype) else str(value)


def _share(tensor: Any, operator: str) -> Any:
    import mxnet as mx
    import torch

    if tensor.is_cuda:
        torch.cuda.current_stream(tensor.device).synchronize()
    try:
        return mx.nd.from_dlpack(tensor, copy=False)
    except (BufferError, RuntimeError, ValueError) as error:
        kind = f"{tensor.dtype}, {tensor.layout}, on {tensor.device}"
        raise TypeError(f"{operator} cannot take a tensor of {kind}") from error


def _dense(tensor: Any) -> Any:
    """It has the same memory, unless that is not in row-major order."""
    import torch

    own = tensor.detach().resolve_neg()
    return own.contiguous() if own.layout is torch.strided else own


def _invoke(call: Call, arrays: list[Any]) -> tuple[list[Any], list[int]]:
    """The outputs, and the flags of the inputs and then of the outputs."""
    import mxnet as mx
    from mxnet.base import _LIB, c_handle_array, c_str_array, check_call

    count, handles = ctypes.c_uint(), ctypes.POINTER(ctypes.c_void_p)()
    flags, wants = (
        ctypes.POINTER(ctypes.c_uint)(),
        (ctypes.c_bool * len(arrays))(*call.wants_gradient),
    )
    inputs = (len(arrays), c_handle_array(arrays), wants)
    attrs = (len(call.attrs), c_str_array(call.attrs), c_str_array(call.attrs.values()))
    results = map(ctypes.byref, (count, handles, flags))
    with mx.autograd.record(train_mode=call.is_training):
        check_call(_LIB.RemxInvokeBorrowing(call.operator.encode(), *inputs, *attrs, *results))
    uses = flags[: len(arrays) + count.value]
    return [mx.nd.ndarray.NDArray(ctypes.c_void_p(it)) for it in handles[: count.value]], uses


@functools.cache
def _function_class() -> Any:
    import mxnet as mx
    import torch

    def to_tensor(array: Any) -> Any:
        is_dense = mx.nd.ndarray._storage_type(array.handle) == 0
        return torch.from_dlpack(array if is_dense else mx.nd.cast_storage(array, "default"))

    class RemxOperator(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, call: Call, *tensors: Any) -> tuple[Any, ...]:
            dense = list(map(_dense, tensors))
            # In this mode scalars and empty arrays exist.
            with mx.util.np_shape(True):
                arrays = [_share(tensor, call.operator) for tensor in dense]
                results, uses = _invoke(call, arrays)
                outputs = list(map(to_tensor, results))
            saved = [it for it, use in zip(outputs, uses[len(tensors) :]) if use & SAVED]
            for tensor, own, use in zip(tensors, dense, uses):
                is_shared = own.data_ptr() == tensor.data_ptr()
                if use & CHANGED and not is_shared:
                    tensor.detach().copy_(own)
                elif use & CHANGED:
                    torch.autograd.graph.increment_version(tensor)
                elif use & SAVED and is_shared:
                    saved.append(tensor)
            # The library has the memory. PyTorch only watches for writes to it.
            ctx.save_for_backward(*saved)
            constants = zip(outputs, uses[len(tensors) :])
            ctx.mark_non_differentiable(*(it for it, use in constants if not use & DIFFERENTIABLE))
            ctx.set_materialize_grads(False)
            ctx.call, ctx.tape = call, (arrays, results)
            return tuple(outputs)

        @staticmethod
        @torch.autograd.function.once_differentiable
        def backward(ctx: Any, *heads: Any) -> tuple[Any, ...]:
            # This raises if one has been written, or if an earlier backward pass has freed them.
            _ = ctx.saved_tensors
            call, (arrays, results) = ctx.call, ctx.tape
            retains = torch._C._autograd._get_current_graph_task_keep_graph()
            ctx.tape = ctx.tape if retains else ((), ())
            if not results:
                raise RuntimeError(f"to go through {call.operator} twice, pass retain_graph=True")
            given = [(result, head) for result, head in zip(results, heads) if head is not None]
            if not given:
                return (None,) * (1 + len(arrays))
            variables = [array for array, wants in zip(arrays, call.wants_gradient) if wants]
            with mx.util.np_shape(True):
                shared = [_share(_dense(head), call.operator) for _, head in given]
                outputs = [result for result, _ in given]
                found = mx.autograd.grad(
                    outputs, variables, shared, retains, False, call.is_training
                )
                gradients = iter(list(map(to_tensor, found)))
            return None, *(next(gradients) if wants else None for wants in call.wants_gradient)

    return RemxOperator
