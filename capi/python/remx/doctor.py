"""`remx doctor`: what is in use, what is missing, and how to mend it."""

import argparse
import ctypes
import os
import platform
import shutil
import sys
import textwrap
from collections.abc import Callable
from ctypes.util import find_library
from pathlib import Path
from typing import Any

from . import activation, fast_path, frontend, installed, known_packages, switch, system
from .errors import UserError, last_line
from .library import library_path, require_library, require_plugins
from .loading import Plugin, function, register
from .registry import libraries, operator_handle

CATALOG = system.library_file("remx_catalog")
REINSTALL = "reinstall remx or, in a checkout, run `cargo build --release`"


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "doctor",
        help="show what is in use, and what is missing",
        epilog="The exit status is 1 if a line reports a problem.",
    )
    parser.set_defaults(handler=doctor)


def python() -> str:
    import numpy

    return f"{platform.python_version()} at {sys.executable}, with NumPy {numpy.__version__}"


def library() -> str:
    version = require_library().RemxVersion
    version.restype = ctypes.c_char_p
    return f"remx {version().decode()} at {library_path()}"


def frontend_in_use() -> str:
    folder = frontend.folder()
    origin = "remx's copy" if folder.parent == frontend.CARRIED else "installed"
    return f"MXNet {frontend.version_in(folder)}, {origin}, at {folder}"


def stock() -> str:
    file = frontend.folder() / system.HOST_FILE
    if file.is_file():
        return str(file)
    if not system.IS_LINUX:
        return "not installed. Only `remx compare` needs it, on Linux"
    return f"not installed. Only `remx compare` needs it: {frontend.GET_STOCK}"


def enabled() -> str:
    if not (hook := switch.hook_in_use()):
        return "no: use `remx run`, or `remx enable` for every program of this environment"
    if other := activation.OVERRIDDEN_LIBRARY:
        raise UserError(f"yes, but MXNET_LIBRARY_PATH keeps programs on {other}: unset it")
    return f"yes, by {hook}"


def loaded_plugins() -> list[Plugin]:
    return [register(library.path) for library in libraries()]


def plugins() -> str:
    require_plugins()
    if problems := installed.load_all():
        raise UserError(" ".join(problems))
    own = library_path().parent
    return ", ".join(
        system.library_name(it.path).removeprefix("remx_")
        if it.path.parent == own
        else f"{f'{it.name} {it.version}'.strip()} at {it.path}"
        for it in libraries()
    )


def operators() -> str:
    listed: set[str] = set()
    real: set[str] = set()
    for plugin in loaded_plugins():
        (listed if plugin.path.name == CATALOG else real).update(plugin.operators)
    handles = {operator_handle(name) for name in real}
    if missing := sorted(name for name in listed if operator_handle(name) not in handles):
        raise UserError(f"{len(missing)} have no plugin, such as {missing[0]}: {REINSTALL}")
    return f"{len(handles)}, with all of MXNet's" if listed else str(len(handles))


def backend_setting(name: str) -> Any:
    try:
        answer = function(name)
    except ValueError:
        raise UserError(
            f"the ops_cpu plugin is missing, so kernels are slow: {REINSTALL}"
        ) from None
    return answer()


def cpu() -> str:
    reason = "as REMX_CPU asks" if os.environ.get("REMX_CPU") else "the best for this CPU"
    return f"{backend_setting('remx.cpu_path')} kernels on {platform.machine()}, {reason}"


def threads() -> str:
    setting = os.environ.get("OMP_NUM_THREADS")
    reason = f"OMP_NUM_THREADS is {setting}" if setting else "OMP_NUM_THREADS changes that"
    cpus = system.usable_cpus()
    return f"{backend_setting('remx.thread_count')}, on {cpus} usable CPUs; {reason}"


def calls() -> str:
    if fast_path.extension:
        return "on the fast path"
    return (
        f"through ctypes, which is slower: {fast_path.SWITCH} is off, or this Python cannot load "
        f"{library_path().with_name(fast_path.FILE)}"
    )


def cuda() -> str:
    from importlib.metadata import distributions

    import mxnet

    if not system.IS_LINUX:
        return f"not on {system.NAME}. Only mx.gpu() needs it"
    if not mxnet.runtime.Features().is_enabled("CUDA"):
        return "no NVIDIA driver (libcuda.so.1) is in use. Only mx.gpu() needs one"
    packages = {str(package.metadata["Name"]).replace("_", "-") for package in distributions()}
    for library in ("nvidia-cudnn", "nvidia-nccl"):
        if {f"{library}-cu12", f"{library}-cu13"} <= packages:
            raise UserError(
                f"{library}-cu12 and {library}-cu13 are both installed, and share their files: "
                "uninstall both, then install the one for your driver, or the one that PyTorch has"
            )
    return str(function("remx.cuda_report")())


def mpi() -> str:
    if not system.IS_LINUX:
        return f"not on {system.NAME}. Only distributed training needs it"
    launcher = shutil.which("mpirun") or shutil.which("mpiexec")
    chosen = os.environ.get("REMX_MPI_LIBRARY")
    if chosen and os.sep in chosen and not os.path.isfile(chosen):
        raise UserError(f"REMX_MPI_LIBRARY names {chosen}, which is not a file: unset it")
    if not launcher:
        return (
            "no mpirun on PATH. Only distributed training needs it: "
            "`apt-get install openmpi-bin`, or conda-forge's mpich"
        )
    beside = map(str, sorted(Path(launcher).resolve().parent.parent.glob("lib/libmpi.so.*")))
    found = chosen or next(beside, None) or find_library("mpi") or find_library("mpich")
    return f"{launcher}, with " + (found or "no library: set REMX_MPI_LIBRARY to its libmpi.so")


# Each gives a line, or raises with a problem. Those of ON_FRONTEND import mxnet.
BASICS = {"python": python, "library": library, "frontend": frontend_in_use}
ON_FRONTEND = {
    "operators": operators,
    "cpu": cpu,
    "threads": threads,
    "calls": calls,
    "stock": stock,
    "cuda": cuda,
}
SURROUNDINGS = {"enabled": enabled, "mpi": mpi, "packages": known_packages.report}


def show(topic: str, check: Callable[[], str]) -> bool:
    try:
        text, is_well = check(), True
    except Exception as error:
        text, is_well = f"PROBLEM: {last_line(error)}", False
    wrapper = textwrap.TextWrapper(88, break_long_words=False, break_on_hyphens=False)
    lines = [line for paragraph in text.splitlines() for line in wrapper.wrap(paragraph)]
    print(f"{topic:<11}" + f"\n{'':<11}".join(lines))
    return is_well


def doctor(_: argparse.Namespace) -> int:
    system.end_quietly_in_a_pipe()
    results = [show(topic, check) for topic, check in BASICS.items()]
    if all(results):
        results.append(show("plugins", plugins))
    if all(results):
        results += [show(topic, check) for topic, check in ON_FRONTEND.items()]
    results += [show(topic, check) for topic, check in SURROUNDINGS.items()]
    return int(not all(results))
