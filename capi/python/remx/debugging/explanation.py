"""What `remx explain` prints, and its page."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import pages
from . import costs, text
from .kernels import Kernel, Value, name_parts

HEADINGS = ["step", "ms", "kernel", "plugin", "reads", "makes", "layers (operators)"]
KEPT_HEADINGS = ["step", "memory", "value", "layers (operators)"]


@dataclass
class Explanation:
    model: str
    inputs: dict[str, Value]
    is_training: bool
    # Those that only the first run has called, and those of every run.
    constants: list[Kernel]
    steps: list[Kernel]
    parameter_bytes: int
    gradient_bytes: int
    peak_bytes: int

    def __post_init__(self) -> None:
        self._numbers = {kernel: number for number, kernel in enumerate(self.steps, 1)}

    def _passes(self) -> dict[str, list[Kernel]]:
        passes = {
            "Forward pass": [kernel for kernel in self.steps if not kernel.is_backward],
            "Backward pass": [kernel for kernel in self.steps if kernel.is_backward],
        }
        return {title: kernels for title, kernels in passes.items() if kernels}

    def _sources(self, kernel: Kernel) -> list[int]:
        makers = (source[0] for source in kernel.sources if source)
        return sorted({self._numbers[maker] for maker in makers if maker in self._numbers})

    def _kept(self) -> list[tuple[Kernel, Value]]:
        """The results of the forward pass that the backward pass reads."""
        read = {it for kernel in self.steps if kernel.is_backward for it in kernel.sources}
        return [
            (kernel, output)
            for kernel in self.steps
            for index, output in enumerate(kernel.outputs)
            if output and not kernel.is_backward and (kernel, index) in read
        ]

    def _headline(self) -> str:
        inputs = ", ".join(f"{name} {value}" for name, value in self.inputs.items())
        return f"{self.model}, {'training' if self.is_training else 'predicting'} on {inputs}"

    def _summary(self) -> list[str]:
        lines = []
        for title, kernels in self._passes().items():
            layers = [{part.layer for part in it.parts if part.layer} for it in kernels]
            fused = sum(len(own) > 1 for own in layers)
            lines.append(
                f"{title}: {text.counted(len(kernels), 'kernel')} for "
                f"{text.counted(len(set().union(*layers)), 'layer')}, in "
                f"{text.duration(sum(kernel.seconds for kernel in kernels))}. "
                f"Kernels that fuse layers: {fused}."
            )
        if self.constants:
            count = text.counted(len(self.constants), "kernel")
            lines.append(f"Run only when a weight has changed: {count}.")
        if self.is_training:
            kept = sum(value.bytes for _, value in self._kept())
            lines.append(f"Kept for the backward pass: {text.size(kept)}.")
        fixed = f"{text.size(self.parameter_bytes)} of parameters"
        fixed += f" and {text.size(self.gradient_bytes)} of gradients" if self.is_training else ""
        return [*lines, f"Peak memory: {text.size(self.peak_bytes)} of values, besides {fixed}."]

    def _tables(self) -> dict[str, tuple[list[str], list[list[object]]]]:
        def row(kernel: Kernel) -> list[object]:
            reads = [str(number) for number in self._sources(kernel)]
            return [
                self._numbers[kernel],
                text.milliseconds(kernel.seconds),
                kernel.name,
                kernel.plugin,
                ",".join(reads if len(reads) <= 4 else [reads[0], "...", reads[-1]]),
                _results(kernel),
                name_parts(kernel.parts),
            ]

        tables = {title: (HEADINGS, list(map(row, it))) for title, it in self._passes().items()}
        kept: list[list[object]] = [
            [self._numbers[kernel], text.size(value.bytes), value, name_parts(kernel.parts)]
            for kernel, value in self._kept()
        ]
        return tables | ({"Kept for the backward pass": (KEPT_HEADINGS, kept)} if kept else {})

    def show(self) -> None:
        print(text.printable(self._headline()))
        for title, (headings, rows) in self._tables().items():
            print(f"\n{title}\n{text.table([headings, *rows], [0, 1])}")
        print("", *self._summary(), sep="\n")

    def write_page(self, path: Path) -> None:
        def box(kernel: Kernel) -> pages.Box:
            name = f"{self._numbers[kernel]}  {name_parts(kernel.parts)}"
            figures = [f"{text.milliseconds(kernel.seconds)} ms", costs.rate([kernel])]
            sources = [source[0] for source in kernel.sources if source]
            details = [*figures, f"{kernel.name}: {_results(kernel)}"]
            return pages.Box(kernel, sources, name, details, kernel.seconds)

        graphs = {title: list(map(box, kernels)) for title, kernels in self._passes().items()}
        body: list[object] = [pages.element("p", line) for line in self._summary()]
        body.append(pages.graph_sections(graphs))
        for title, (headings, rows) in self._tables().items():
            body += [pages.element("h2", f"{title}: table"), pages.table(headings, rows, [0, 1])]
        pages.write_page(path, self._headline(), body)

    def to_json(self) -> dict[str, Any]:
        def step(kernel: Kernel) -> dict[str, Any]:
            return {
                "step": self._numbers[kernel],
                "pass": "backward" if kernel.is_backward else "forward",
                "kernel": kernel.name,
                "plugin": kernel.plugin,
                "layers": [part._asdict() for part in kernel.parts],
                "reads": self._sources(kernel),
                "outputs": [vars(result) for result in kernel.results],
                "milliseconds": 1000 * kernel.seconds,
            }

        kept = [{"step": self._numbers[kernel], **vars(value)} for kernel, value in self._kept()]
        memory = ("parameter_bytes", "gradient_bytes", "peak_bytes")
        return {
            "model": self.model,
            "inputs": {name: vars(value) for name, value in self.inputs.items()},
            "steps": list(map(step, self.steps)),
            "kept": kept,
            **{name: getattr(self, name) for name in memory},
        }


def _results(kernel: Kernel) -> str:
    first, *rest = list(map(str, kernel.results)) or ["in place"]
    return f"{first}{f' and {len(rest)} more' if rest else ''}"
