"""Builds the stand-ins for NVIDIA's libraries that `ops-cuda/tests/simulator` has."""

import atexit
import functools
import shutil
import subprocess
import tempfile
from pathlib import Path

from .libraries import ROOT

SOURCES = ROOT / "ops-cuda/tests/simulator"
NAMES = "cuda.so.1 nvrtc.so nvrtc.so.12 cublasLt.so cublasLt.so.12 cudnn.so cudnn.so.9 nccl.so.2"


@functools.cache
def simulated_gpus():
    """The environment of a process that runs on them."""
    folder = Path(tempfile.mkdtemp(prefix="remx-simulator-"))
    atexit.register(shutil.rmtree, folder)
    flags = ["-std=c++17", "-O1", "-shared", "-fPIC", "-fcf-protection=none"]
    sources = sorted(SOURCES.glob("*.cc"))
    subprocess.run(["c++", *flags, *sources, "-o", folder / "libcuda.so"], check=True)
    shutil.copy(SOURCES / "cuda_on_cpu.h", folder)
    for name in NAMES.split():
        (folder / f"lib{name}").symlink_to("libcuda.so")
    settings = ["LD_LIBRARY_PATH", "SIMULATOR_FOLDER", "REMX_CUDA_PATH", "REMX_CACHE_DIR"]
    return dict.fromkeys(settings, str(folder))
