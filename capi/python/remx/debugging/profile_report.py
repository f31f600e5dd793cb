"""What `remx profile` prints, and its page."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from .. import pages
from . import costs, text
from .advice import Advice
from .layers import Layer
from .scaling import Model

HEADINGS = ["share", "total ms", "calls", "rate", "memory", "pass", "shapes", "layer (operator)"]
NUMERIC = range(5)
# Of the run. Smaller costs are not worth a change to the program.
LEAST_AVOIDABLE = 0.02
MODELLED_CORES = (16, 64)


@dataclass
class Profile:
    program: str
    # The main thread's seconds since `import mxnet`, by what they went to.
    split: dict[str, float]
    layers: list[Layer]
    advice: list[Advice]
    peak_bytes: int
    # In kernels.
    seconds_on_other_threads: float
    model: Model

    @property
    def seconds(self) -> float:
        return sum(self.split.values())

    def _share(self, seconds: float) -> str:
        return f"{seconds / self.seconds:.1%}"

    def _rows(self, top: int) -> list[list[object]]:
        layers = sorted(self.layers, key=lambda layer: -layer.seconds)
        rows: list[list[object]] = [
            [
                self._share(layer.seconds),
                text.milliseconds(layer.seconds),
                layer.calls,
                costs.rate(layer.kernels),
                text.size(layer.bytes) if layer.bytes else "",
                "backward" if layer.is_backward else "" if layer.is_chore else "forward",
                layer.shapes,
                layer.name,
            ]
            for layer in layers[:top]
        ]
        if rest := layers[top:]:
            seconds = sum(layer.seconds for layer in rest)
            figures = [self._share(seconds), text.milliseconds(seconds)]
            rows.append([*figures, *[""] * 5, f"{len(rest)} more"])
        return rows

    def _split_rows(self) -> list[list[object]]:
        spent = [(name, seconds) for name, seconds in self.split.items() if seconds > 0]
        return [[self._share(seconds), text.milliseconds(seconds), name] for name, seconds in spent]

    def _remarks(self) -> list[str]:
        operators: dict[str, float] = defaultdict(float)
        for layer in self.layers:
            first = layer.parts[0].operator
            operators[f"{first} and what it fuses" if layer.parts[1:] else str(first)] += (
                layer.seconds
            )
        slowest = sorted(operators, key=lambda name: -operators[name])[:5]
        shares = ", ".join(f"{name} {self._share(operators[name])}" for name in slowest)
        remarks = [f"By operator: {shares}."] if slowest else []
        if self.seconds_on_other_threads > 0.001:
            seconds = text.duration(self.seconds_on_other_threads)
            remarks.append(f"Other threads ran kernels for {seconds}, which the layers include.")
        if self.peak_bytes:
            remarks.append(f"Arrays took at most {text.size(self.peak_bytes)} at once.")
        return remarks + self._scaling()

    def _scaling(self) -> list[str]:
        if not any(call.loops for kernel in self.model.kernels for call in kernel.scaling):
            return []
        few, many = MODELLED_CORES
        kernels, whole = (
            " and ".join(f"{model.speed_up(cores):.1f}" for cores in MODELLED_CORES)
            for model in (Model(self.model.kernels), self.model)
        )
        worst = ", ".join(f"{it.kernel} {it.speed_up:.1f}" for it in self.model.limits(few)[:3])
        return [
            f"A model of {few} and {many} cores, not a measurement: the kernels' tasks allow"
            f" {kernels} times the speed of one core, and with the rest of the program {whole}.",
            f"The kernels that hold {few} cores back most, with their own gains: {worst}.",
        ]

    def _cures(self, least_share: float) -> list[str]:
        large = [it for it in self.advice if it.seconds >= least_share * self.seconds]
        titles = ["The largest avoidable cost", *["The next"] * len(large)]
        return [
            f"{title} is {text.duration(it.seconds)} ({self._share(it.seconds)}): {it.text}"
            for title, it in zip(titles, large)
        ] or [f"No avoidable cost that remx knows of takes {LEAST_AVOIDABLE:.0%} of the time."]

    def _headline(self) -> str:
        return f"The {text.duration(self.seconds)} since `import mxnet` went to:"

    def show(self, top: int) -> None:
        if self.layers:
            print(f"\n{text.table([HEADINGS, *self._rows(top)], NUMERIC)}")
        else:
            print("\nThe program ran no operator on remx.")
        print(f"\n{self._headline()}\n{text.table(self._split_rows(), [0, 1])}")
        for lines in filter(None, [self._remarks(), self._cures(LEAST_AVOIDABLE)[:3]]):
            print("", *map(text.printable, lines), sep="\n")

    def write_page(self, path: Path) -> None:
        body = [
            [pages.element("p", cure) for cure in self._cures(least_share=0)],
            pages.element("h2", self._headline().replace("`", "")),
            pages.table(["share", "total ms", ""], self._split_rows(), [0, 1]),
            [pages.element("p", remark) for remark in self._remarks()],
            pages.graph_sections(self._graphs()),
            pages.element("h2", "Layers by time"),
            pages.table(HEADINGS, self._rows(len(self.layers)), NUMERIC),
        ]
        pages.write_page(path, f"remx profile {self.program}", body)

    def _graphs(self) -> dict[str, list[pages.Box]]:
        owners = {kernel: layer for layer in self.layers for kernel in layer.kernels}
        graphs: dict[str, list[pages.Box]] = {}
        for layer in (layer for layer in self.layers if not layer.is_chore):
            sources = [owners[it[0]] for kernel in layer.kernels for it in kernel.sources if it]
            figures = [f"{text.milliseconds(layer.seconds)} ms", costs.rate(layer.kernels)]
            box = pages.Box(layer, sources, layer.name, [*figures, layer.shapes], layer.seconds)
            title = "Backward pass" if layer.is_backward else "Forward pass"
            graphs.setdefault(title, []).append(box)
        return graphs
