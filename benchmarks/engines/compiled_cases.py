"""The workloads on `torch.compile`, which keeps what it has built between runs."""

from __future__ import annotations

import torch

import torch_cases
from measure import Case
from workloads import Workload

VERSION = torch_cases.VERSION


def build(workload: Workload) -> Case:
    """Sets `workload` up."""
    # Freezing folds batch norms and packs weights, as the other engines do for inference.
    options = {"freezing": workload.group != "training"}
    return torch_cases.build(workload, lambda model: torch.compile(model, options=options))
