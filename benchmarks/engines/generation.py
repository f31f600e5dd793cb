"""Decoding token by token, the same on every engine."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import fixtures
from measure import Array, Case
from workloads import Workload


def first_inputs(workload: Workload) -> list[Array]:
    """What the model gets at the first step."""
    tokens, positions, *past = fixtures.inputs(workload, 0)
    return [tokens[0], positions[0], *past]


def case(
    workload: Workload,
    model: Callable[..., Sequence[Any]],
    to_engine: Callable[[Array], Any] = np.asarray,
    to_numpy: Callable[[Any], Array] = np.asarray,
) -> Case:
    """Each step reads its logits, as a sampler would, and passes the keys and values on."""

    def convert(tokens: Array, positions: Array, *past: Array) -> list[list[Any]]:
        return [[to_engine(part) for part in parts] for parts in (tokens, positions, past)]

    inputs = [convert(*fixtures.inputs(workload, turn)) for turn in (0, 1)]

    def step(turn: int) -> list[Array]:
        tokens, positions, past = inputs[turn]
        rows = []
        for token, position in zip(tokens, positions, strict=True):
            logits, *past = model(token, position, *past)
            rows.append(to_numpy(logits))
        return rows

    return Case(step, lambda: {f"logits {turn}": np.concatenate(step(turn)) for turn in (0, 1)})
