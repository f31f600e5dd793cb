"""The checks. Each takes a call that works, and returns only if the operator passes."""

from collections.abc import Callable
from dataclasses import replace

import mxnet as mx
import numpy as np

from ..schema import Schema
from . import gradient, kinks, outcome, second_derivative
from .call import Array, Call, is_fault, require_same, to_mx, to_numpy
from .gradient import STALE
from .hints import Hints
from .isolation import Reporter
from .outcome import Failed, NotApplicable, NotChecked, Outcome, Stop, Verdict
from .pairing import zip_equal
from .search import Search, complete_shapes, is_complete

DTYPES = ["float32", "float64", "float16", "int32", "int64", "uint8"]


def check_operator(schema: Schema, hints: Hints, reporter: Reporter) -> None:
    def by_design(call: Call) -> None:
        raise NotApplicable(f"by design not the derivative: {hints.not_derivative}")

    def first(call: Call) -> None:
        gradient.check(call)
        if has_new_params:
            wide = gradient.widened(call)
            kinks.check(wide, [*kinks.at_thresholds(wide), *kinks.at_ties(wide)], hints.ranges)

    def second(call: Call) -> None:
        of_gradient = second_derivative.check(call)
        if has_new_params:
            kinks.check(of_gradient, kinks.at_thresholds(of_gradient), hints.ranges)

    checks: dict[str, Callable[[Call], None]] = {
        outcome.SHAPES: shapes,
        outcome.TYPES: types,
        outcome.GRADIENT: by_design if hints.not_derivative else first,
        outcome.SECOND_DERIVATIVE: by_design if hints.not_derivative else second,
        outcome.ADD: add,
        outcome.IN_PLACE: in_place,
        outcome.EMPTY: empty,
        outcome.HYBRIDIZED: hybridized,
    }
    np.seterr(all="ignore")
    search = Search(schema, hints, lambda what: reporter.begin(outcome.SHAPES, what))
    params = None
    try:
        for call in search.calls():
            # Another shape moves no kink.
            has_new_params, params = call.node.params != params, call.node.params
            for name, check in list(checks.items()):
                reporter.begin(name, str(call))
                result = _outcome_of(check, call)
                reporter.end(name, result)
                if result.verdict is Verdict.FAILED:
                    del checks[name]
    except Stop as stop:
        reporter.end(outcome.SHAPES, Outcome(stop.verdict, str(stop)))


def _outcome_of(check: Callable[[Call], None], call: Call) -> Outcome:
    try:
        check(call)
    except (NotApplicable, NotChecked) as stop:
        return Outcome(stop.verdict, str(stop))
    except Exception as error:
        return Outcome(Verdict.FAILED, f"{error}\nin {call}")
    return Outcome(Verdict.PASSED)


def shapes(call: Call) -> None:
    """The host allocates what the rule says, so too large a shape leaves a part unwritten."""
    outputs = call.forward()
    _require_inferred_shapes(call, outputs)
    _require_repeatable(call)
    zeros, ones = (
        to_numpy(call.run(call.arrays(), [to_mx(np.full_like(o, fill)) for o in outputs]))
        for fill in (0, 1)
    )
    for index, (zero, one) in enumerate(zip_equal(zeros, ones)):
        if unwritten := np.count_nonzero((zero == 0) & (one == 1)):
            raise Failed(
                f"the shape rule gives output {index} the shape {zero.shape}, "
                f"but {unwritten} of its {zero.size} elements are never written"
            )


def _require_inferred_shapes(call: Call, outputs: list[Array]) -> None:
    _, inferred = call.node.infer_shapes(dict(enumerate(a.shape for a in call.inputs)))
    if inferred == (real := [output.shape for output in outputs]):
        return
    if len(inferred) != len(outputs):
        raise NotChecked("its shape rule leaves the outputs open")
    if not any(rule != shape and is_complete(rule) for rule, shape in zip(inferred, real)):
        # The host can have allocated them only after reading the data.
        raise NotApplicable("the data decides the sizes of its outputs")
    raise Failed(f"the inferred shapes are {inferred}, but the real ones {real}")


def types(call: Call) -> None:
    """A type may be refused, but not with a panic."""
    results = {}
    for dtype in DTYPES if call.inputs else DTYPES[:1]:
        try:
            typed = call.as_type(dtype)
            _, inferred = call.node.infer_types(dict(enumerate(a.dtype for a in typed.inputs)))
            results[dtype] = typed.forward()
        except Exception as error:
            if is_fault(error):
                raise Failed(f"with {dtype}: {error}") from None
            continue
        real = [output.dtype.name for output in results[dtype]]
        if len(inferred) != len(real) or None in inferred:
            raise NotChecked("its type rule leaves the outputs open")
        if (names := [np.dtype(t).name for t in inferred]) != real:
            raise Failed(f"with {dtype} the inferred types are {names}, but the real ones {real}")
    if not results:
        raise NotChecked(f"it accepts none of {', '.join(DTYPES)}")
    pairs = zip(results.get("float32", []), results.get("float64", []))
    for index, (narrow, wide) in enumerate(pairs):
        if narrow.dtype.kind == wide.dtype.kind and not call.is_random:
            require_same(f"output {index}", (narrow, "in float32"), (wide, "in float64"))


def add(call: Call) -> None:
    heads, written = gradient.analytic(call)
    _require_repeatable(call)
    for index, added in call.backward(heads, 2.0, "add").items():
        require_same(
            call.gradient_name(index),
            (added, "when added to 2"),
            (written[index] + 2, "when written, plus 2"),
        )


def in_place(call: Call) -> None:
    outputs = call.forward()
    pairs = [
        (source, target)
        for source, array in enumerate(call.inputs)
        for target, output in enumerate(outputs)
        if (array.shape, array.dtype) == (output.shape, output.dtype)
        and source not in call.node.mutated
    ]
    if not pairs:
        raise NotApplicable("no output has the shape and type of an input")
    _require_repeatable(call)
    for source, target in pairs:
        arrays, out = call.arrays(), [to_mx(np.zeros_like(output)) for output in outputs]
        out[target] = arrays[source]
        how = f"with {call.node.names[source]} as output {target}"
        for index, result in enumerate(to_numpy(call.run(arrays, out))):
            require_same(f"output {index}", (result, how), (outputs[index], "otherwise"))


def empty(call: Call) -> None:
    """Empties the first input along each axis in turn. A refusal is sound, and a panic is not."""
    if not call.inputs:
        raise NotApplicable("it has no input")
    refusals: list[Exception] = []
    ran = False
    first = call.inputs[0].shape
    with mx.util.np_shape(True):
        for axis in range(len(first)):
            start = (*first[:axis], 0, *first[axis + 1 :])
            if found := next(complete_shapes(call.node, [start], refusals.append), None):
                inputs = [np.resize(a, shape) for a, shape in zip_equal(call.inputs, found)]
                try:
                    _run_empty(replace(call, inputs=inputs))
                    ran = True
                except Exception as error:
                    if isinstance(error, NotChecked):
                        raise
                    if is_fault(error) or isinstance(error, Failed):
                        raise Failed(f"with the shapes {found}: {error}") from None
                    refusals.append(error)
    if fault := next(filter(is_fault, refusals), None):
        raise Failed(f"with an empty input: {fault}")
    if not ran:
        raise NotApplicable(f"it refuses empty inputs: {refusals[0] if refusals else ''}")


def _run_empty(call: Call) -> None:
    _require_inferred_shapes(call, call.forward())
    try:
        _, gradients = gradient.analytic(call)
    except NotApplicable:
        return
    for index, found in gradients.items():
        if (found == STALE).any():
            raise Failed(f"{call.gradient_name(index)} is not written")


def hybridized(call: Call) -> None:
    """A hybridized block runs its graph as a CachedOp."""
    if not call.inputs:
        raise NotApplicable("a block needs an input")
    _require_repeatable(call)
    for training in (True, False):
        sides = []
        for is_graph in (False, True):
            arrays = call.arrays()
            sides.append(to_numpy(call.run(arrays, None, is_graph, training) + arrays))
        names = [f"output {i}" for i in range(len(sides[0]) - len(arrays))] + call.node.names
        for name, eager, graph in zip_equal(names, *sides):
            if eager.dtype != graph.dtype:
                raise Failed(f"{name} is {eager.dtype} eagerly, but {graph.dtype} hybridized")
            require_same(name, (eager, "eagerly"), (graph, "hybridized"))
    try:
        heads, gradients = gradient.analytic(call)
    except NotApplicable:
        return
    for index, found in call.backward(heads, STALE, hybridized=True).items():
        what = call.gradient_name(index)
        require_same(what, (gradients[index], "eagerly"), (found, "hybridized"))


def _require_repeatable(call: Call) -> None:
    if not call.is_repeatable:
        raise NotChecked("its results differ between equal calls")
