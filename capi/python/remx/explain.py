"""`remx explain`: runs a saved model, and lists the kernels that a run calls."""

from __future__ import annotations

import argparse
import json
from typing import TYPE_CHECKING, Any

from . import activation
from .compare import add_model_options
from .compare.files import ModelFiles, locate
from .errors import UserError, last_line
from .pages import add_html_option, require_writable

if TYPE_CHECKING:
    from .debugging.explanation import Explanation

TIMED_RUNS = 3


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser("explain", help="show a saved model's graph as it runs")
    add_model_options(parser)
    parser.add_argument("--train", action="store_true", help="with the backward pass")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    add_html_option(parser)
    parser.set_defaults(handler=explain)


def explain(args: argparse.Namespace) -> int:
    files = locate(args.model, args.params)
    page = args.html and require_writable(args.html, "--html")
    activation.require_ready()
    # These import NumPy and the frontend, which the other commands do without.
    import mxnet as mx

    from .compare.inputs import choose_inputs

    inputs = choose_inputs(files, args.shape, args.input, may_ask=not args.json)
    try:
        explanation = observe(files, inputs, args.train)
    except (mx.MXNetError, ValueError, TypeError, IndexError) as error:
        raise UserError(f"the model did not run on remx: {last_line(error)}") from None
    if page:
        explanation.write_page(page)
    if args.json:
        print(json.dumps(explanation.to_json(), indent=2))
    else:
        explanation.show()
    return 0


def observe(files: ModelFiles, inputs: dict[str, Any], is_training: bool) -> Explanation:
    import mxnet as mx

    from .debugging.explanation import Explanation
    from .debugging.host import TIMES, Observer, peak_bytes
    from .debugging.kernels import Value, read_kernels
    from .debugging.layouts import mark_layouts

    symbol, saved = files.load()
    arrays = saved | {name: mx.nd.array(it, dtype=it.dtype) for name, it in inputs.items()}
    arguments = {name: arrays[name] for name in symbol.list_arguments()}
    states = {name: arrays[name] for name in symbol.list_auxiliary_states()}
    weights = {name: it for name, it in arguments.items() if name not in inputs}
    learned = {name: it for name, it in weights.items() if is_training and _is_float(it)}
    if is_training and not learned:
        raise UserError(f"{files.symbol} has no parameter to train: leave out --train")
    gradients = {name: it.zeros_like() for name, it in learned.items()}

    mx.profiler.set_config(filename="", aggregate_stats=True, profile_api=False)
    mx.profiler.set_state("run")
    executor = symbol.bind(mx.cpu(), arguments, gradients or None, aux_states=states)
    observer, runs = Observer(locate=lambda: 0), []
    for _ in range(1 + TIMED_RUNS):
        observer.switch(TIMES)
        outputs = executor.forward(is_training)
        observer.switch(0)
        if is_training:
            heads = [output.ones_like() for output in outputs]
            observer.switch(TIMES)
            executor.backward(heads)
            del heads
        observer.switch(0)
        for result in [*outputs, *gradients.values()]:
            result.wait_to_read()
        runs.append(read_kernels(observer.observations()))
    mx.profiler.set_state("stop")

    # The figures add up from run to run. Each kernel gets those of its fastest, after the first.
    kernels = runs[-1]
    for index, kernel in enumerate(kernels):
        totals = [run[index] for run in runs if index < len(run)]
        pairs = [(b.seconds - a.seconds, b.calls - a.calls) for a, b in zip(totals, totals[1:])]
        kernel.seconds, kernel.calls = min(pairs, default=(kernel.seconds, kernel.calls))
    mark_layouts(kernels)
    return Explanation(
        str(files.symbol),
        {name: Value(it.shape, it.dtype.name, "default", it.nbytes) for name, it in inputs.items()},
        is_training,
        constants=[kernel for kernel in kernels if not kernel.calls],
        steps=[kernel for kernel in kernels if kernel.calls],
        parameter_bytes=sum(map(_bytes, (weights | states).values())),
        gradient_bytes=sum(map(_bytes, gradients.values())),
        peak_bytes=peak_bytes(json.loads(mx.profiler.dumps(format="json"))),
    )


def _element(array: Any) -> Any:
    import numpy as np

    return np.dtype(array.dtype)


def _is_float(array: Any) -> bool:
    """The frontend's bfloat16 is a record."""
    return _element(array).kind in "fV"


def _bytes(array: Any) -> int:
    stored = array if array.stype == "default" else array.data
    return int(stored.size * _element(array).itemsize)
