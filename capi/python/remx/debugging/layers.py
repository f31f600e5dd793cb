"""Sums the kernels' times by the user's layers."""

from __future__ import annotations

import os
from dataclasses import dataclass, field

from .costs import flops
from .kernels import Kernel, Part, name_parts
from .places import Place, Places


@dataclass(eq=False)
class Layer:
    """One pass of one layer, or of several that are fused."""

    parts: tuple[Part, ...]
    is_backward: bool
    # It is the frontend's work around the model, such as the optimizer's.
    is_chore: bool
    kernels: list[Kernel] = field(default_factory=list)

    @property
    def name(self) -> str:
        return name_parts(self.parts)

    @property
    def seconds(self) -> float:
        return sum(kernel.seconds for kernel in self.kernels)

    @property
    def slowest(self) -> Kernel:
        """Of its products, or else of those that have inputs."""
        return max(self.kernels, key=lambda it: (bool(flops(it)), bool(it.inputs), it.seconds))

    @property
    def calls(self) -> int:
        name = self.slowest.name
        return sum(it.calls - it.repeats for it in self.kernels if it.name == name)

    @property
    def bytes(self) -> int:
        """The most that one call of a kernel writes."""
        return max(sum(result.bytes for result in kernel.results) for kernel in self.kernels)

    @property
    def shapes(self) -> str:
        """Of the slowest kernel's first input and first result."""
        slowest = self.slowest
        result = next(iter(slowest.results), "")
        if not slowest.inputs or slowest.inputs[0] == result:
            return str(result)
        return f"{slowest.inputs[0]} -> {result}".removesuffix(" -> ")


def name_place(place: Place) -> str:
    if place.job:
        return f"[{place.job}]"
    lines = (f"{os.path.basename(line.file)}:{line.number}" for line in place.lines)
    return place.block or next(lines, "[a thread of the library]")


def sum_by_layer(kernels: list[Kernel], places: Places) -> list[Layer]:
    """In the order of their first calls. An eager call belongs to its block, or else its line."""
    layers: dict[tuple[tuple[Part, ...], bool], Layer] = {}
    for kernel in kernels:
        place = places[kernel.place]
        named = [part for part in kernel.parts if part.layer]
        parts = tuple(named or (Part(name_place(place), it.operator) for it in kernel.parts))
        new = Layer(parts, kernel.is_backward, is_chore=bool(place.job))
        layers.setdefault((parts, kernel.is_backward), new).kernels.append(kernel)
    return _without_leftovers(list(layers.values()))


def _without_leftovers(layers: list[Layer]) -> list[Layer]:
    """A fused layer may leave a little work to kernels of its own, as a batch norm's statistics."""
    fused = {(part, it.is_backward): it for it in layers if it.parts[1:] for part in it.parts}
    kept = []
    for layer in layers:
        whole = None if layer.parts[1:] else fused.get((layer.parts[0], layer.is_backward))
        if whole and layer.bytes < whole.bytes / 10:
            whole.kernels += layer.kernels
        else:
            kept.append(layer)
    return kept
