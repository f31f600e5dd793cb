"""The workloads on `torch.compile`, which keeps what it has built between runs."""

from __future__ import annotations

import ctypes
import sys
from pathlib import Path

import torch
from torch._inductor import config, cpu_vec_isa

import torch_cases
from measure import Case
from workloads import Workload

VERSION = torch_cases.VERSION


def build(workload: Workload) -> Case:
    """Sets `workload` up."""
    # conda's PyTorch has SLEEF as a library apart, which Inductor's vector code needs and does not
    # link. Its trial of that code fails, and it would silently write scalar loops.
    if (sleef := Path(sys.prefix, "lib", "libsleef.so")).exists():
        ctypes.CDLL(str(sleef), ctypes.RTLD_GLOBAL)
    config.cpp.vec_isa_ok = True
    if not cpu_vec_isa.pick_vec_isa():
        raise RuntimeError("torch.compile would not use this CPU's vector instructions")
    # Freezing folds batch norms and packs weights, as the other engines do for inference.
    options = {"freezing": workload.group != "training"}
    return torch_cases.build(workload, lambda model: torch.compile(model, options=options))
