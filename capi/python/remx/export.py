"""`remx export`: writes a saved model as ONNX, and says whether ONNX Runtime agrees with remx."""

from __future__ import annotations

import argparse
import importlib.util
import json
from pathlib import Path
from typing import Any

from . import activation
from .compare import add_model_options, named
from .compare.files import SYMBOL_SUFFIX, ModelFiles, locate
from .errors import UserError, last_line


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "export",
        help="write a saved model as ONNX, and check it in ONNX Runtime",
        epilog="The exit status is 0 if the file was written, 1 if ONNX Runtime then gave other "
        "outputs, and 2 after an error.",
    )
    add_model_options(parser)
    option = parser.add_argument
    option("-o", "--output", metavar="FILE", type=Path, help="(PREFIX.onnx, beside the model)")
    option(
        "--dynamic",
        metavar="[NAME=]0,2,3",
        type=axes,
        action="append",
        default=[],
        help="the axes whose lengths may change, of one input or of all",
    )
    option("--large-model", action="store_true", help="put the weights into FILE.data")
    option("--json", action="store_true", help="print the report as JSON")
    parser.set_defaults(handler=export)


def axes(text: str) -> tuple[str, list[int]]:
    name, value = named(text)
    return name, [int(axis) for axis in value.split(",")]


def export(args: argparse.Namespace) -> int:
    files = locate(args.model, args.params)
    if importlib.util.find_spec("onnx") is None:
        raise UserError("exporting needs the onnx package: run `pip install onnx onnxruntime`")
    prefix = files.symbol.name.removesuffix(SYMBOL_SUFFIX).removesuffix(".json")
    path = args.output or files.symbol.with_name(f"{prefix}.onnx")
    if path.exists() and any(path.samefile(own) for own in files):
        raise UserError(f"{path} is one of the model's own files: choose another --output")
    activation.require_ready()
    # These import NumPy and the frontend, which the other commands do without.
    import mxnet as mx

    from .onnx.export.loading import needs_numpy_shapes

    try:
        with mx.np_shape(needs_numpy_shapes(files.symbol.read_bytes())):
            report = _write_and_check(files, path, args)
    except (mx.MXNetError, OSError, ValueError) as error:
        raise UserError(last_line(error)) from None
    if args.json:
        print(json.dumps(report, indent=2, allow_nan=False))
    else:
        _print_report(report)
    return int(report["agree"] is False)


def _write_and_check(files: ModelFiles, path: Path, args: argparse.Namespace) -> dict[str, Any]:
    from .compare.inputs import choose_inputs
    from .onnx.export import checking, model, saving

    arrays = choose_inputs(files, args.shape, args.input, may_ask=not args.json)
    symbol, params = files.load()
    names = model.input_names(symbol, params)
    dynamic = _dynamic_axes(args.dynamic, {name: arrays[name].ndim for name in names})
    inputs = {}
    for name in names:
        shape = arrays[name].shape
        declared = [None if axis in dynamic[name] else it for axis, it in enumerate(shape)]
        inputs[name] = model.Input(shape, arrays[name].dtype, declared)
    exported = model.export(symbol, params, inputs)
    try:
        saving.save(exported, path, args.large_model)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror or error}") from None
    report = {
        "symbol": str(files.symbol),
        "params": str(files.params),
        "file": str(path),
        "tolerance": args.tolerance,
        "inputs": [
            {"name": name, "shape": tuple(given.declared), "dtype": str(given.dtype)}
            for name, given in inputs.items()
        ],
    }
    return report | checking.check(path, symbol, params, arrays, dynamic, args.tolerance)


def _dynamic_axes(
    options: list[tuple[str, list[int]]], ranks: dict[str, int]
) -> dict[str, set[int]]:
    found: dict[str, set[int]] = {name: set() for name in ranks}
    for name, chosen in options:
        if name and name not in ranks:
            raise UserError(f"--dynamic names {name}, but the inputs are {', '.join(ranks)}")
        for each in [name] if name else ranks:
            if not all(-ranks[each] <= axis < ranks[each] for axis in chosen):
                raise UserError(
                    f"{each} has {ranks[each]} axes: check --dynamic, or start it with NAME="
                )
            found[each].update(axis % ranks[each] for axis in chosen)
    return found


def _print_report(report: dict[str, Any]) -> None:
    from .compare.report import print_model

    print_model(report)
    print(f"wrote    {report['file']}")
    for note in report["notes"]:
        print(f"note     {note}")
    if report["outputs"]:
        verdict = "agrees with remx within" if report["agree"] else "differs from remx by more than"
        print(f"\n{report['runtime']} {verdict} {report['tolerance']:g} of the largest values.")
