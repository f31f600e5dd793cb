"""Measures how far two sides are apart, as the dictionary that `--json` prints, and as text."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np

from ..pages import element, table, write_page
from .files import ModelFiles
from .sides import Side

Entry = dict[str, Any]


def difference(name: str, ours: Path | None, theirs: Path, tolerance: float) -> Entry:
    got = None if ours is None else np.load(ours)
    return measure(name, got, np.load(theirs), tolerance, ("remx", "stock"))


def measure(name: str, got: Any, expected: Any, tolerance: float, sides: tuple[str, str]) -> Entry:
    """`relative` is to the largest expected value. Arrays with a `mismatch` have no distance."""
    entry = {"name": name, "shape": expected.shape, "absolute": None, "relative": None}
    if got is None:
        return entry | {"agree": False, "mismatch": f"{sides[0]} has no such output"}
    finite = np.isfinite(expected)
    if (got.shape, got.dtype) != (expected.shape, expected.dtype):
        gives = f"{got.dtype}{got.shape}, {sides[1]} {expected.dtype}{expected.shape}"
        mismatch = f"{sides[0]} gives {gives}"
        return entry | {"agree": False, "mismatch": mismatch}
    same_elsewhere = np.array_equal(got[~finite], expected[~finite], equal_nan=True)
    if not (same_elsewhere and np.isfinite(got[finite]).all()):
        return entry | {"agree": False, "mismatch": "NaN or infinity stands in other places"}
    values = expected[finite].astype("float64")
    absolute = float(np.abs(got[finite] - values).max(initial=0))
    relative = absolute / (float(np.abs(values).max(initial=0)) or 1)
    figures = {"absolute": absolute, "relative": relative}
    return entry | figures | {"agree": relative <= tolerance, "mismatch": None}


def first_differing_layer(
    files: ModelFiles, ours: Side, theirs: Side, tolerance: float
) -> Entry | None:
    for name, expected in theirs.layers.items():
        entry = difference(name, ours.layers.get(name), expected, tolerance)
        if not entry["agree"]:
            symbol = files.load()[0]
            layer = next(
                (item.name for item in symbol.get_internals() if item.list_outputs() == [name]),
                name,
            )
            nodes = json.loads(symbol.tojson())["nodes"]
            operator = next((node["op"] for node in nodes if node["name"] == layer), None)
            return entry | {"name": layer, "operator": operator}
    return None


def make_report(
    files: ModelFiles, inputs: dict[str, Any], ours: Side, theirs: Side, tolerance: float
) -> Entry:
    reference = {name: theirs.layers.get(name, file) for name, file in theirs.timed.items()}

    def differences(side: Side) -> list[Entry]:
        return [
            difference(name, side.timed.get(name), file, tolerance)
            for name, file in reference.items()
        ]

    outputs, notes = differences(ours), []
    agree = all(entry["agree"] for entry in outputs)
    layer = first_differing_layer(files, ours, theirs, tolerance)
    if not agree and layer is None:
        notes.append(
            "Each layer agrees when all are kept, so the fault is in running them together."
        )
    if not all(entry["agree"] for entry in differences(theirs)):
        notes.append(
            "Stock's results change when it fuses operators, as it does by default and was timed. "
            "The reference is stock with MXNET_SUBGRAPH_BACKEND=NONE."
        )
    if not all(np.isfinite(np.load(file)).all() for file in reference.values()):
        notes.append("Stock's outputs have NaN or infinity. Give real data with --input.")
    return {
        "agree": agree,
        "symbol": str(files.symbol),
        "params": str(files.params),
        "tolerance": tolerance,
        "inputs": [{"name": k, "shape": v.shape, "dtype": str(v.dtype)} for k, v in inputs.items()],
        "outputs": outputs,
        "layers": len(theirs.layers),
        "first_differing_layer": layer,
        "milliseconds": {"remx": ours.milliseconds, "stock": theirs.milliseconds},
        "peak_mib": {"remx": ours.peak_mib, "stock": theirs.peak_mib},
        "notes": notes,
    }


def _distance(entry: Entry) -> str:
    if entry["mismatch"]:
        return str(entry["mismatch"])
    return f"largest difference {entry['absolute']:.1e}, relative {entry['relative']:.1e}"


def _model_lines(report: Entry) -> list[tuple[str, str]]:
    lines = [("model", f"{report['symbol']}, {report['params']}")]
    for entry in report["inputs"]:
        lines.append(("input", f"{entry['name']} {entry['dtype']}{entry['shape']}"))
    for entry in report["outputs"]:
        verdict = "" if entry["agree"] else "  DIFFERS"
        lines.append(("output", f"{entry['name']} {entry['shape']}: {_distance(entry)}{verdict}"))
    return lines


def print_model(report: Entry) -> None:
    """Its files, its inputs, and how far each output is from the reference."""
    for label, text in _model_lines(report):
        print(f"{label:9}{text}")


def _findings(report: Entry) -> list[tuple[str, str]]:
    layers = f"all {report['layers']} agree"
    if layer := report["first_differing_layer"]:
        name = f"{layer['name']} ({layer['operator']})"
        layers = f"the first that differs is {name}: {_distance(layer)}"
    time, peak = report["milliseconds"], report["peak_mib"]
    speed = f"{time['stock'] / time['remx']:.2f} times stock's speed"
    return [
        ("layers", layers),
        ("time", f"remx {time['remx']:.2f} ms, stock {time['stock']:.2f} ms: {speed}"),
        ("memory", f"remx {peak['remx']:.0f} MiB, stock {peak['stock']:.0f} MiB at the peak"),
        *[("note", note) for note in report["notes"]],
    ]


def _verdict(report: Entry) -> str:
    verdict = "agree within" if report["agree"] else "differ by more than"
    return f"The outputs {verdict} {report['tolerance']:g} of their largest value."


def print_report(report: Entry) -> None:
    print_model(report)
    for label, text in _findings(report):
        print(f"{label:9}{text}")
    print(f"\n{_verdict(report)}")


def write_report_page(report: Entry, path: Path) -> None:
    write_page(
        path,
        f"remx compare {report['symbol']}",
        element("p", _verdict(report), class_="good" if report["agree"] else "bad"),
        table(["", ""], _model_lines(report) + _findings(report)),
    )
