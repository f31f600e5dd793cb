"""Runs the cases that onnx has for each operator. As a script, it prints what became of each."""

import collections
import functools
import sys
import warnings

import mxnet as mx
import numpy as np
import onnx
from onnx import numpy_helper

from ecosystem.onnx_import.harness import run


@functools.cache
def all_cases():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # Those of Bernoulli expect the numbers that NumPy happened to draw.
        return [case for case in collect_testcases() if "bernoulli" not in case.name]


def with_constant_operands(model, inputs):
    """The cases pass even shapes and axes as inputs, where a real model has initializers."""
    frozen = onnx.ModelProto()
    frozen.CopyFrom(model)
    for value, contents in list(zip(model.graph.input, inputs, strict=True))[1:]:
        frozen.graph.initializer.append(numpy_helper.from_array(contents, value.name))
    return frozen, inputs[:1]


def with_dynamic_sizes(model, inputs):
    model, inputs = with_constant_operands(model, inputs)
    for value in model.graph.input[:1]:
        for axis, dim in enumerate(value.type.tensor_type.shape.dim):
            if dim.dim_value > 0:
                dim.dim_param = f"size{axis}"
    return model, inputs


def all_constant(model, inputs):
    model, inputs = with_constant_operands(model, inputs)
    for value, contents in zip(model.graph.input, inputs, strict=False):
        constant = onnx.helper.make_node(
            "Constant", [], [value.name], value=numpy_helper.from_array(contents)
        )
        model.graph.node.insert(0, constant)
    del model.graph.input[:]
    return model, []


FORMS = {
    "as it is": lambda model, inputs: (model, inputs),
    "constant operands": with_constant_operands,
    "dynamic sizes": with_dynamic_sizes,
    "all constant": all_constant,
}


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def outcome(case, form):
    """ "right", "refused" at import, "failed" when it ran, or "wrong"; and the reason."""
    inputs, expected = ([*map(as_array, values)] for values in case.data_sets[0])
    if not all(isinstance(value, (np.ndarray, np.generic)) for value in inputs + expected):
        return "refused", "not tensors"
    try:
        outputs = run(*FORMS[form](case.model, [np.asarray(value) for value in inputs]))
    except mx.MXNetError as error:
        return "failed", str(error)
    except NotImplementedError as error:
        return "refused", str(error)
    except ValueError as error:
        return "failed", str(error)
    try:
        for output, wanted in zip(outputs, map(np.atleast_1d, expected), strict=True):
            assert (output.shape, output.dtype) == (wanted.shape, wanted.dtype), "shape or type"
            if wanted.dtype.kind == "f":
                # The expected values have been rounded more than once, too.
                rounding = 4 * np.finfo(wanted.dtype).eps
                np.testing.assert_allclose(
                    output, wanted, case.rtol + rounding, case.atol + rounding
                )
            else:
                np.testing.assert_array_equal(output, wanted)
    except AssertionError as error:
        return "wrong", str(error)
    return "right", ""


if __name__ == "__main__":
    for form in sys.argv[1:] or FORMS:
        counts = collections.Counter()
        for case in all_cases():
            result, reason = outcome(case, form)
            counts[result] += 1
            print(form, case.name, result, " ".join(reason.split())[:300], sep="\t")
        print(form, dict(counts), sep="\t")
