"""Runs an operator on this process's library and returns what happened as plain data.

mxnet is imported inside the functions, because the library is chosen after `support` is imported.
"""

import contextlib
import ctypes
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Call:
    """The part of a `Case` that a library sees."""

    op: str
    arrays: list
    attrs: dict
    train: bool
    np_shape: bool
    seed: int
    wanted: tuple = ()  # positions of the inputs that get a gradient

    def heads(self, outputs):
        return [self._noise(1, i, output) for i, output in enumerate(outputs)]

    def gradient_before(self, position):
        """What a gradient buffer holds at the start: `write` replaces it and `add` adds to it."""
        return self._noise(2, position, self.arrays[position])

    def _noise(self, purpose, index, like):
        rng = np.random.default_rng([self.seed, purpose, index])
        return np.asarray(rng.uniform(-1, 1, like.shape)).astype(like.dtype)


def _handle(op):
    from mxnet.base import _LIB, check_call

    handle = ctypes.c_void_p()
    check_call(_LIB.NNGetOpHandle(op.encode(), ctypes.byref(handle)))
    return handle


def signature(op):
    """The (name, type string) of each argument, and the attribute that counts the inputs."""
    from mxnet.base import _LIB, check_call

    name, description, count_key, returns = (ctypes.c_char_p() for _ in range(4))
    names, types, docs = (ctypes.POINTER(ctypes.c_char_p)() for _ in range(3))
    count = ctypes.c_uint()
    slots = (name, description, count, names, types, docs, count_key, returns)
    check_call(_LIB.MXSymbolGetAtomicSymbolInfo(_handle(op), *map(ctypes.byref, slots)))
    return {
        "name": name.value.decode(),
        "arguments": [(names[i].decode(), types[i].decode()) for i in range(count.value)],
        "key_var_num_args": count_key.value.decode(),
    }


def symbol_of(call, inputs):
    from mxnet._ctypes.symbol import _symbol_creator

    attrs = dict(call.attrs)
    if count_key := signature(call.op)["key_var_num_args"]:
        attrs.setdefault(count_key, len(call.arrays))
    keys, values = list(attrs), list(attrs.values())
    return _symbol_creator(_handle(call.op).value, inputs, {}, keys, values, "op", False)


def _symbol_of_variables(call):
    """The operator over variables in0, in1, ..., and those names."""
    import mxnet as mx

    names = [f"in{i}" for i in range(len(call.arrays))]
    return symbol_of(call, [mx.sym.var(name) for name in names]), names


def _to_ndarray(array):
    import mxnet as mx

    return mx.nd.array(array, dtype=array.dtype)


def _taped(call, function, inputs, gradients, req):
    import mxnet as mx

    if not gradients:
        with mx.autograd.pause(train_mode=call.train):
            return function(), None
    mx.autograd.mark_variables([inputs[i] for i in gradients], list(gradients.values()), req)
    with mx.autograd.record(train_mode=call.train):
        outputs = function()
    return outputs, lambda heads: mx.autograd.backward(outputs, heads, train_mode=call.train)


def function_of(call, hybridized):
    """The operator as a function from a list of arrays to a list of arrays."""
    import mxnet as mx
    from mxnet._ctypes.ndarray import _imperative_invoke

    handle, keys, values = _handle(call.op).value, list(call.attrs), list(call.attrs.values())
    if not hybridized:
        return lambda inputs: _imperative_invoke(handle, inputs, keys, values, None, False, True)
    cached_op = mx.nd.CachedOp(_symbol_of_variables(call)[0])

    def invoke(inputs):
        outputs = cached_op(*inputs)
        return outputs if isinstance(outputs, list) else [outputs]

    return invoke


def _eager(call, inputs, gradients, req, hybridized=False):
    function = function_of(call, hybridized)
    return _taped(call, lambda: function(inputs), inputs, gradients, req)


def _cached(call, inputs, gradients, req):
    return _eager(call, inputs, gradients, req, hybridized=True)


def _executor(call, inputs, gradients, req):
    import mxnet as mx

    symbol, names = _symbol_of_variables(call)
    arrays = dict(zip(names, inputs, strict=True))
    if missing := set(symbol.list_inputs()) - set(names):
        raise ValueError(f"the case has no array for {missing}")
    executor = symbol.bind(
        mx.cpu(),
        args=[arrays[name] for name in symbol.list_arguments()],
        args_grad={names[i]: gradient for i, gradient in gradients.items()} or None,
        grad_req={names[i]: req for i in gradients},
        aux_states=[arrays[name] for name in symbol.list_auxiliary_states()],
    )
    outputs = executor.forward(is_train=call.train)
    return outputs, lambda heads: executor.backward(heads, is_train=call.train)


WAYS = {"eager": _eager, "executor": _executor, "CachedOp": _cached}


def run(call, way="eager", req="write"):
    """Lists of NumPy arrays, by what they are. A `req` of "null" runs forward only."""
    import mxnet as mx

    with mx.np_shape(call.np_shape):
        mx.random.seed(call.seed)
        inputs = [_to_ndarray(array) for array in call.arrays]
        wanted = () if req == "null" else call.wanted
        gradients = {i: _to_ndarray(call.gradient_before(i)) for i in wanted}
        outputs, backward = WAYS[way](call, inputs, gradients, req)
        seen = {"outputs": [output.asnumpy() for output in outputs]}
        seen["inputs after forward"] = [array.asnumpy() for array in inputs]
        if gradients:
            backward([_to_ndarray(head) for head in call.heads(seen["outputs"])])
            seen["gradients"] = [gradient.asnumpy() for gradient in gradients.values()]
            seen["inputs after backward"] = [array.asnumpy() for array in inputs]
        return seen


def auxiliary_positions(call):
    import mxnet as mx

    with mx.np_shape(call.np_shape):
        symbol, names = _symbol_of_variables(call)
        return [names.index(name) for name in symbol.list_auxiliary_states()]


def names(call):
    """The lists of a symbol that was given its inputs and, if it can be, of one that made them."""
    import mxnet as mx

    with mx.np_shape(call.np_shape):
        symbols = [_symbol_of_variables(call)[0]]
        with contextlib.suppress(mx.MXNetError):
            symbols.append(symbol_of(call, []))
        return [(s.list_arguments(), s.list_auxiliary_states(), s.list_outputs()) for s in symbols]


def infer(call, known):
    """Shapes and dtypes of the inputs, then the outputs, given the first `known` inputs."""
    import mxnet as mx

    with mx.np_shape(call.np_shape):
        symbol, names = _symbol_of_variables(call)
        given = dict(zip(names[:known], call.arrays, strict=False))

        def in_order(arguments, outputs, auxiliary):
            if outputs is None:
                return None
            order = symbol.list_arguments() + symbol.list_auxiliary_states()
            by_name = dict(zip(order, arguments + auxiliary, strict=True))
            return [by_name[name] for name in names] + outputs

        complete = known == len(names)
        infer_shape = symbol.infer_shape if complete else symbol.infer_shape_partial
        infer_type = symbol.infer_type if complete else symbol.infer_type_partial
        return {
            "shapes": in_order(*infer_shape(**{k: v.shape for k, v in given.items()})),
            "dtypes": in_order(*infer_type(**{k: v.dtype for k, v in given.items()})),
        }


def infer_or_none(call, known):
    """Some of stock's operators fail when an input is unknown, and so infer nothing."""
    import mxnet as mx

    try:
        return infer(call, known)
    except mx.MXNetError:
        return None
