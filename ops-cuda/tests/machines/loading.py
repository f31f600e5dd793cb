"""Which of NVIDIA's libraries are called, and what is said if they do not suit the machine."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import mxnet as mx
from checking import expect, expect_close, expect_error, options, variants
from mxnet import nd

from remx import doctor
from remx.errors import UserError

FOLDER = Path(os.environ["SIMULATOR_FOLDER"])
CALLED = """driver/libcuda.so.1 nvidia/cuda_nvrtc/lib/libnvrtc.so.12 nvidia/nccl/lib/libnccl.so.2
    nvidia/cublas/lib/libcublasLt.so.12 nvidia/cudnn/lib/libcudnn.so.9"""


def use_each_library():
    x = nd.ones((1, 1, 2, 2), mx.gpu())
    expect_close(nd.dot(nd.Pooling(x, kernel=(2, 2))[0, 0], x[0, 0, :1]), [[1, 1]])
    return Path("/proc/self/maps").read_text()


def check_only_the_files_that_doctor_names_are_loaded():
    """The loader's path starts with an old toolkit, under plain and versioned names."""
    expect("/toolkit/" not in use_each_library())
    for file in CALLED.split():
        expect(f" at {FOLDER / file}" in doctor.cuda(), file)


@options(settings={"REMX_CUDA_PATH": f"{FOLDER}/toolkit:{FOLDER}"})
def check_an_empty_library_is_passed_over():
    use_each_library()
    expect("/toolkit/" not in doctor.cuda())


@options(settings={"REMX_CUDA_PATH": ""})
def check_an_empty_library_is_named_if_there_is_no_other():
    with expect_error("toolkit/libnvrtc.so.12: undefined symbol"):
        doctor.cuda()


def check_the_parts_of_a_library_come_from_its_own_folder():
    with tempfile.TemporaryDirectory() as folder:
        os.environ["REMX_CUDA_PATH"] = f"{folder}:{FOLDER}"
        shutil.copy(FOLDER / "nvidia/cudnn/lib/libcudnn.so.9", folder)
        parts = [f"{folder}/libcudnn_{part}.so.9" for part in ("graph", "engines")]
        for part in parts:
            shutil.copy(FOLDER / "toolkit/empty", part)
        loaded = use_each_library()
    expect(all(part in loaded for part in parts))


@options(settings={"REMX_CUDA_PATH": ""})
@variants(
    {
        ".driver_12": {"SIMULATOR_DRIVER": "12040", "EXTRA": "12"},
        ".driver_13": {"SIMULATOR_DRIVER": "13000", "EXTRA": "13"},
        ".volta": {"SIMULATOR_DRIVER": "13000", "SIMULATOR_ARCHITECTURE": "70", "EXTRA": "12"},
    }
)
def check_a_missing_library_names_the_extra_for_this_machine():
    x, extra = nd.array([[[[1, 1], [1, 1]]]], mx.gpu()), os.environ["EXTRA"]
    suffix = "-cu12" if extra == "12" else ""
    uses = {
        f"nvidia-cuda-nvrtc{suffix}": lambda: x + 1,
        f"nvidia-cublas{suffix}": lambda: nd.dot(x[0, 0], x[0, 0]),
        f"nvidia-cudnn-cu{extra}": lambda: nd.Pooling(x, kernel=(2, 2)),
    }
    for package, use in uses.items():
        with expect_error(rf"cannot load lib.*remx\[cuda{extra}\]' brings {package}\s*$"):
            use().asnumpy()


@options(settings={"SIMULATOR_CUDNN": "91100", "SIMULATOR_ARCHITECTURE": "70"})
def check_doctor_names_a_cudnn_that_has_dropped_the_gpu():
    with expect_error(r"cuDNN 9.11.0 at .* no code for gpu.0., which is sm_70.*remx\[cuda12\]"):
        doctor.cuda()


@options(settings={"SIMULATOR_CUDNNS_CUDA": "13000"})
def check_doctor_names_a_cudnn_that_is_too_new_for_the_driver():
    with expect_error(r"is for CUDA 13, but the driver is for CUDA 12.*remx\[cuda12\]"):
        doctor.cuda()


@options(settings={"SIMULATOR_CUDNN": "91900", "SIMULATOR_ARCHITECTURE": "75"})
def check_doctor_names_wheels_that_have_overwritten_each_other():
    def install(name):
        record = Path(site, f"{name.replace('-', '_')}-9.dist-info")
        record.mkdir()
        (record / "METADATA").write_text(f"Name: {name}\nVersion: 9\n")

    with tempfile.TemporaryDirectory() as site:
        sys.path[:] = [site, *(entry for entry in sys.path if "site-packages" not in entry)]
        install("nvidia-cudnn-cu13")
        expect("cuDNN 9.19.0" in doctor.cuda())
        install("nvidia-cudnn-cu12")
        with expect_error("nvidia-cudnn-cu12 and nvidia-cudnn-cu13 are both", UserError):
            doctor.cuda()
