"""What the command asks of one run of the script, and what the run answers."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

OUTPUT, GRADIENT, WEIGHT, STATISTIC = "output", "gradient", "weight", "statistic"


class Role(enum.Enum):
    RECORD = "stock saves the arrays of each step"
    FREE = "remx compares its own with them"
    GAUGE = "stock goes in lockstep with itself, from weights that are off by rounding"
    LOCKSTEP = "remx compares, and then goes on from stock's weights and gradients"

    @property
    def library(self) -> str:
        return "stock" if self in (Role.RECORD, Role.GAUGE) else "remx"


class Job(NamedTuple):
    script: str
    arguments: list[str]
    stock: Path
    steps: int
    seed: int
    timeout: float
    is_guarded: bool
    # It holds what stock has saved, and a folder for each run.
    scratch: Path
    # How far the gauge's outputs should be off, at least.
    rounding: float = 0
    # The gauge saves this step's calls of operators, and the run in lockstep repeats them.
    probed_step: int = 1

    def folder(self, role: Role) -> Path:
        return self.scratch / role.name.lower()

    @property
    def records(self) -> Path:
        return self.scratch / "records"


class Key(NamedTuple):
    kind: str
    name: str

    @property
    def layer(self) -> str:
        """A parameter's name without its role, such as `_weight` or `_running_var`."""
        layer = self.name.partition(" on ")[0].rpartition("_")[0] or self.name
        for part in ("_running", "_moving", "_i2h", "_h2h"):
            layer = layer.removesuffix(part)
        return layer


@dataclass
class Step:
    loss: float | None
    seconds: float
    optimizer: str | None
    # Relative to stock's arrays, in the order of the forward pass. Infinite for a mismatch.
    errors: dict[Key, float] = field(default_factory=dict)

    def largest(self, kind: str) -> float | None:
        return max((error for key, error in self.errors.items() if key.kind == kind), default=None)


class CallError(NamedTuple):
    """How far one operator is from stock's, for the same operands."""

    layer: str
    operator: str
    output: float
    gradient: float


@dataclass
class Outcome:
    steps: list[Step] = field(default_factory=list)
    calls: list[CallError] = field(default_factory=list)
    peak_mib: float = 0
    notes: list[str] = field(default_factory=list)
    failure: str | None = None
