"""Runs the model on one library, in a process of its own, which leaves its arrays in a folder."""

from __future__ import annotations

import os
import pickle
import re
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .. import activation
from ..errors import UserError, last_line
from .files import ModelFiles

START = "import sys; from remx.compare.sides import serve; serve(sys.argv[1])"


class Side(NamedTuple):
    """Arrays are files, by the symbol's names. `timed` has the outputs of the timed executor."""

    milliseconds: float
    peak_mib: float
    timed: dict[str, Path]
    layers: dict[str, Path]


def run_side(
    files: ModelFiles,
    inputs: dict[str, Any],
    made_up: list[str],
    folder: Path,
    seconds: float,
    stock: Path | None,
) -> Side:
    folder.mkdir()
    (folder / "job").write_bytes(pickle.dumps((files, inputs, seconds, stock)))
    command = [sys.executable, "-c", START, str(folder)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        reason = signal.strsignal(-done.returncode) if done.returncode < 0 else done.stderr
        if made_up and Path(folder, "bound").exists():
            raise UserError(
                f"the values that were made up for {', '.join(made_up)} may not suit the model, "
                f"so give real ones with --input. {stock or 'remx'} says: {last_line(reason)}"
            )
        raise UserError(f"the model did not run on {stock or 'remx'}: {last_line(reason)}")
    side: Side = pickle.loads((folder / "result").read_bytes())
    return side


def serve(folder: str) -> None:
    files, inputs, seconds, stock = pickle.loads(Path(folder, "job").read_bytes())
    if stock:
        activation.switch_to_stock(stock)
    import mxnet as mx

    if stock and hasattr(mx.base._LIB, "RemxVersion"):
        sys.exit("that library is remx; --stock names stock MXNet's")
    symbol, arrays = files.load()
    arrays |= {name: mx.nd.array(array, dtype=array.dtype) for name, array in inputs.items()}

    def bind(graph: Any) -> Any:
        arguments = {name: arrays[name] for name in graph.list_arguments()}
        states = {name: arrays[name] for name in graph.list_auxiliary_states()}
        return graph.bind(mx.cpu(), arguments, grad_req="null", aux_states=states)

    def save(graph: Any, executor: Any, kind: str) -> dict[str, Path]:
        saved = {}
        mx.random.seed(0)
        for index, (name, array) in enumerate(zip(graph.list_outputs(), executor.forward())):
            key = name if name not in saved else f"{name} #{index}"
            saved[key] = Path(folder, f"{kind}-{index}.npy")
            np.save(saved[key], array.asnumpy())
        return saved

    executor = bind(symbol)
    Path(folder, "bound").touch()
    milliseconds, peak = _time(executor, seconds), peak_mib()
    timed = save(symbol, executor, "timed")
    # Stock's fusion of operators gets some models wrong, so its reference runs without.
    os.environ["MXNET_SUBGRAPH_BACKEND"] = "NONE"
    internals = symbol.get_internals()
    variables = set(symbol.list_inputs()) - set(symbol.list_outputs())
    wanted = [index for index, name in enumerate(internals.list_outputs()) if name not in variables]
    every_layer = mx.sym.Group([internals[index] for index in wanted])
    layers = save(every_layer, bind(every_layer), "layer")
    Path(folder, "result").write_bytes(pickle.dumps(Side(milliseconds, peak, timed, layers)))


def _time(executor: Any, seconds: float) -> float:
    """The median of three or more runs, after one that warms up."""
    times: list[float] = []
    total = 0.0
    while len(times) < 4 or total < seconds:
        start = time.perf_counter()
        for output in executor.forward():
            output.wait_to_read()
        times.append(time.perf_counter() - start)
        total += times[-1] if len(times) > 1 else 0
    return 1000 * statistics.median(times[1:])


def peak_mib() -> float:
    """Not from `getrusage`, whose figure starts at the parent's."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
