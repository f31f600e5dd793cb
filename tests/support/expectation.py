"""What `observe.run` should return, worked out from a case's NumPy functions."""

import numpy as np

STEP = 1e-6


def from_numpy(case, call):
    inputs = [array.copy() for array in call.arrays]
    outputs = _as_list(case.expect(*inputs))
    if not call.wanted:
        return {"outputs": outputs, "inputs after forward": inputs}
    heads = call.heads(outputs)
    if case.expect_grad:
        every = case.expect_grad([array.copy() for array in call.arrays], heads)
    else:
        every = {i: _numeric_gradient(case.expect, call.arrays, heads, i) for i in call.wanted}
    gradients = [np.asarray(every[i]).astype(call.arrays[i].dtype) for i in call.wanted]
    return {"outputs": outputs, "gradients": gradients, "inputs after backward": inputs}


def _as_list(result):
    outputs = result if isinstance(result, list | tuple) else [result]
    return [np.array(output) for output in outputs]


def _numeric_gradient(function, arrays, heads, position):
    def moved(index, step):
        inputs = [a.astype("float64") if a.dtype.kind == "f" else a.copy() for a in arrays]
        inputs[position][index] += step
        return _as_list(function(*inputs))

    gradient = np.zeros(arrays[position].shape)
    for index in np.ndindex(gradient.shape):
        for above, below, head in zip(moved(index, STEP), moved(index, -STEP), heads, strict=True):
            gradient[index] += np.sum(np.subtract(above, below, dtype="float64") * head)
    return gradient / (2 * STEP)
