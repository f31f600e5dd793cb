"""The kernels that the library has timed."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..system import library_name
from . import text


@dataclass
class Value:
    shape: tuple[int, ...]
    dtype: str
    storage: str
    bytes: int
    # Empty unless it is known to be an image.
    layout: str = ""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __str__(self) -> str:
        notes = [self.dtype, self.storage, self.layout]
        unusual = [note for note in notes if note not in ("float32", "default", "")]
        return " ".join([text.shape(self.shape), *unusual])


class Part(NamedTuple):
    """One of the user's operators that a kernel works for. An eager call has no layer."""

    layer: str | None
    operator: str | None


class TimedCall(NamedTuple):
    """One call of a kernel that has cut its tasks for so many `threads`."""

    threads: int
    # The seconds of all threads together, and those of them outside parallel loops.
    work: float
    serial: float
    loops: int
    tasks: int
    # As modelled, by the number of cores.
    seconds: dict[int, float]


@dataclass(eq=False)
class Kernel:
    """One kernel at one place in the program, on operands of one set of shapes."""

    name: str
    plugin: str
    attrs: dict[str, str]
    place: int | None
    is_backward: bool
    parts: tuple[Part, ...]
    inputs: list[Value]
    # None where nothing reads it.
    outputs: list[Value | None]
    calls: int
    # The calls that directly followed one of the same kernel for the same layer.
    repeats: int
    seconds: float
    # The best call for each number of threads.
    scaling: list[TimedCall]
    # For each input, the kernel that made it, if one did, and which of its outputs it is.
    sources: list[tuple[Kernel, int] | None] = field(default_factory=list)

    @property
    def results(self) -> list[Value]:
        return [output for output in self.outputs if output]


def read_kernels(observations: dict[str, Any]) -> list[Kernel]:
    """In the order of their first calls."""
    rows = observations["kernels"]
    kernels = [_read_kernel(row) for row in rows]
    for kernel, row in zip(kernels, rows):
        kernel.sources = [source and (kernels[source[0]], source[1]) for source in row["sources"]]
    return kernels


def _read_kernel(row: dict[str, Any]) -> Kernel:
    def value(item: dict[str, Any]) -> Value:
        return Value(tuple(item["shape"]), item["dtype"], item["storage"], item["bytes"])

    def call(item: dict[str, Any]) -> TimedCall:
        seconds = {int(cores): time for cores, time in item["seconds"].items()}
        return TimedCall(**{**item, "seconds": seconds})

    # A Python operator is known by the name that it was registered under.
    own_name = row["attrs"].get("op_type")
    parts = (Part(it["layer"], own_name or it["operator"] or row["kernel"]) for it in row["parts"])
    # A user's formula is run by a backend.
    files = filter(None, [row.get("defined_by"), row["library"]])
    return Kernel(
        row["kernel"],
        " on ".join(dict.fromkeys(library_name(it).removeprefix("remx_") for it in files)),
        row["attrs"],
        row["place"],
        row["is_backward"],
        tuple(dict.fromkeys(parts)),
        [value(item) for item in row["inputs"]],
        [item and value(item) for item in row["outputs"]],
        row["calls"],
        row["repeats"],
        row["seconds"],
        [call(item) for item in row["scaling"]],
    )


def name_parts(parts: Iterable[Part]) -> str:
    """As in `conv0 (Convolution) + relu0 (Activation)`."""
    operators: dict[str | None, dict[str | None, None]] = {}
    for layer, operator in parts:
        operators.setdefault(layer, {})[operator] = None
    listed = {layer: ", ".join(map(str, names)) for layer, names in operators.items()}
    return " + ".join(f"{layer} ({names})" if layer else names for layer, names in listed.items())
