"""Running a symbol on seeded arrays, for the tests of the backend's optimizer."""

import mxnet as mx
import numpy as np

from .profiles import profiled


def arguments(symbol, **shapes):
    rng, arrays = np.random.default_rng(1), {}
    inputs, _, states = symbol.infer_shape(**shapes)
    names = symbol.list_arguments() + symbol.list_auxiliary_states()
    for name, shape in zip(names, inputs + states, strict=True):
        low, high = (0.5, 2) if name.endswith("var") else (-1, 1)
        scale = 1.5 / np.sqrt(np.prod(shape[1:])) if name.endswith("weight") else 1
        arrays[name] = mx.nd.array(rng.uniform(low, high, shape) * scale)
    return [arrays[name] for name in symbol.list_inputs()]


def predict(text, shape):
    symbol = mx.sym.load_json(text)
    call, arrays = mx.nd.CachedOp(symbol), arguments(symbol, data=shape)
    first = [out.asnumpy() for out in call(*arrays)]
    arrays[len(arrays) // 2] *= 1.5
    return first + [out.asnumpy() for out in call(*arrays)]


def train(text, shape, is_training):
    mx.random.seed(0)
    symbol = mx.sym.load_json(text)
    arrays = arguments(symbol, data=shape)
    for array in arrays:
        array.attach_grad()
    with mx.autograd.record(train_mode=is_training):
        outputs = mx.nd.CachedOp(symbol)(*arrays)
    outputs, rng = outputs if isinstance(outputs, list) else [outputs], np.random.default_rng(2)
    heads = [mx.nd.array(rng.uniform(-1, 1, out.shape)) for out in outputs]
    mx.autograd.backward(outputs, heads, train_mode=is_training)
    return [x.asnumpy() for x in outputs + arrays + [array.grad for array in arrays]]


def operators_run(symbol, tmp_path, **shapes):
    call, arrays = mx.nd.CachedOp(symbol), arguments(symbol, **shapes)
    return profiled(lambda: call(*arrays), tmp_path)


def operators_trained(symbol, tmp_path, shape):
    executor = symbol.simple_bind(mx.cpu(), data=shape)
    head = mx.nd.ones(executor.outputs[0].shape)
    return profiled(lambda: (executor.forward(is_train=True), executor.backward(head)), tmp_path)
