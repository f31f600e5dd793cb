"""Builds the stand-ins for NVIDIA's libraries that `ops-cuda/tests/simulator` has."""

import atexit
import functools
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from .libraries import REMX_LIBRARY, ROOT

NVRTC = ROOT / ".venv/nvrtc"
SOURCES = ROOT / "ops-cuda/tests/simulator"
# As NVIDIA's wheels lay them out. The driver is on the loader's path.
FILES = {
    "driver": "driver/libcuda.so.1",
    "nvrtc": "nvidia/cuda_nvrtc/lib/libnvrtc.so.12",
    "cublas": "nvidia/cublas/lib/libcublasLt.so.12",
    "cudnn": "nvidia/cudnn/lib/libcudnn.so.9",
    "nccl": "nvidia/nccl/lib/libnccl.so.2",
}
# An old toolkit's files, which have no function and must never be called.
DECOYS = "cuda.so nvrtc.so nvrtc.so.12 cublasLt.so cublasLt.so.12 cudnn.so cudnn.so.9 nccl.so"
FLAGS = "-std=c++17 -O1 -march=native -fopenmp-simd -shared -fPIC -fcf-protection=none"


def build(folder):
    """Gives the environment of a process that runs on them."""
    for source, name in FILES.items():
        file = folder / name
        file.parent.mkdir(parents=True)
        driver = [folder / FILES["driver"]] * (source != "driver")
        command = ["c++", *FLAGS.split(), SOURCES / f"{source}.cc", *driver, "-o", file]
        subprocess.run([*command, f"-Wl,-soname,{file.name}"], check=True)
    shutil.copy(SOURCES / "cuda_on_cpu.h", folder)
    toolkit = folder / "toolkit"
    toolkit.mkdir()
    subprocess.run(["cc", "-shared", "-x", "c", "/dev/null", "-o", toolkit / "empty"], check=True)
    for name in DECOYS.split():
        shutil.copy(toolkit / "empty", toolkit / f"lib{name}")
    settings = dict.fromkeys(["SIMULATOR_FOLDER", "REMX_CUDA_PATH", "REMX_CACHE_DIR"], str(folder))
    return settings | {"LD_LIBRARY_PATH": f"{toolkit}:{folder / 'driver'}"}


@functools.cache
def simulated_gpus():
    """As `build`, in a folder that lasts as long as this process."""
    folder = Path(tempfile.mkdtemp(prefix="remx-simulator-"))
    atexit.register(shutil.rmtree, folder)
    return build(folder)


def on_gpu(*arguments, **env):
    """The finished process of `tools/on-gpu`, on the simulator."""
    own = simulated_gpus() | {"PYTHON": sys.executable, "REMX_LIBRARY": str(REMX_LIBRARY)}
    # The cache of compiled code does not know the simulator's settings.
    for mode in sorted(env.keys() & {"SIMULATOR_FUSES", "SIMULATOR_IS_IDLE"}):
        own["REMX_CACHE_DIR"] += f"/{mode}"
    own["PYTHONPATH"] = str(ROOT / "ops-cuda/tests/machines")
    command = [ROOT / "tools/on-gpu", *arguments]
    return subprocess.run(command, env=os.environ | own | env, capture_output=True, text=True)


def verdicts(done):
    """By the name of the check."""
    lines = re.findall(r"^(\w+|NOT RUN) +(\w+\.check_\S+) \(", done.stdout, re.MULTILINE)
    return {name: verdict for verdict, name in lines}


def saved_sources():
    """All CUDA source that this process's simulator has been given."""
    files = Path(simulated_gpus()["SIMULATOR_FOLDER"]).glob("*.cu")
    return sorted(file.read_text() for file in files)


def compile_with_nvrtc(sources, architecture, cache):
    """By NVIDIA's own compiler, which must leave a file for each in an empty cache."""
    assert NVRTC.is_dir(), "run `make test-python`, which installs NVIDIA's wheel"
    script = f"""import json, sys, remx, mxnet
for source in json.load(sys.stdin):
    assert remx.function("remx.cuda_compile")(source, {architecture}) > 0"""
    env = {"PYTHONPATH": ROOT / "capi/python", "REMX_LIBRARY": REMX_LIBRARY}
    env |= {"REMX_CUDA_PATH": NVRTC, "REMX_CACHE_DIR": cache}
    command = [sys.executable, "-c", script]
    subprocess.run(command, env=os.environ | env, input=json.dumps(sources).encode(), check=True)
    assert len(list((cache / "cuda").iterdir())) == len(sources)
