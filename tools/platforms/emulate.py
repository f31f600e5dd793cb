"""Tests a platform on a stand-in for its machine: the Rust tests, and then its installed wheel."""

import argparse
import os
import sys
import sysconfig
from pathlib import Path

import wheels
from machines import MACHINES, Machine, OldLinux
from toolchains import PLATFORMS, ROOT, TARGET, cargo, run

TESTS = ROOT / "tests/platforms"
EXAMPLES = ["--manifest-path", "examples/Cargo.toml"]
PARTS = ["rust", "python"]


def test_rust(machine: Machine) -> None:
    runner = f"CARGO_TARGET_{machine.platform.triple.replace('-', '_').upper()}_RUNNER"
    env = machine.env | {runner: " ".join(machine.runner)}
    options = ["--workspace", "--tests", "--no-fail-fast", "--config", ".cargo/unit-tests.toml"]
    cargo(machine.platform, "test", *options, env=env)


def record_operators() -> Path:
    """What each case of the operators' tables gives on x86-64 Linux."""
    reference, file = PLATFORMS["linux-x86_64"], TARGET / "operators.pickle"
    cargo(reference, "build")
    folders = os.pathsep.join(str(ROOT / it) for it in ("capi/python", "tests", "examples"))
    env = {"REMX_LIBRARY": str(reference.release / reference.host_library), "PYTHONPATH": folders}
    run(sys.executable, "-m", "remx", "run", TESTS / "recording.py", file, env=os.environ | env)
    return file


def build_cpp_library(machine: Machine) -> Path:
    """As a user does, against the two files that stock's wheel ships."""
    platform, stock = machine.platform, Path(sysconfig.get_path("purelib"), "mxnet")
    library = platform.release / f"cpp_operators{Path(platform.host_library).suffix}"
    options = ["-std=c++11", "-shared", "-static" if library.suffix == ".dll" else "-fPIC"]
    sources = [ROOT / "plugins/libapi/tests/fixtures/operators.cc", stock / "src/lib_api.cc"]
    compiler = f"{platform.gcc}-g++"
    run(compiler, *options, f"-I{stock}/include", "-o", library, *sources, env=machine.env)
    return library


def test_wheel(machine: Machine, wheel: Path, pytest_options: list[str]) -> None:
    release = machine.platform.release
    swish = release / machine.platform.host_library.replace("mxnet", "swish")
    files = {"recorded": record_operators(), "plugin": swish, "cpp": build_cpp_library(machine)}
    # An emulated Python is slow to compile, so it must keep its bytecode.
    env = machine.env | {"PYTHONPATH": "", "PYTHONDONTWRITEBYTECODE": ""}
    pip = ["-m", "pip", "install", "--quiet", "--no-index", "--no-deps", "--force-reinstall"]
    pip += ["--no-warn-script-location", "--root-user-action=ignore", "--no-compile"]
    run(*machine.python, *pip, machine.path(wheel), env=env)
    pytest = ["-m", "pytest", "-p", "no:cacheprovider", "--confcutdir", machine.path(TESTS)]
    pytest += [f"--{name}={machine.path(file)}" for name, file in files.items()]
    remx_run = [*machine.python, "-m", "remx", "run"]
    run(*remx_run, *pytest, machine.path(TESTS), *pytest_options, env=env)
    if isinstance(machine, OldLinux):
        run(*remx_run, ROOT / "examples/demo.py", "--plugin", swish, env=env)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to pytest.")
    parser.add_argument("machine", choices=MACHINES)
    parser.add_argument("--only", choices=PARTS)
    args, pytest_options = parser.parse_known_args()
    machine = MACHINES[args.machine]()
    wheel = wheels.build(machine.platform)
    cargo(machine.platform, "build", *EXAMPLES, "--package", "swish")
    # `make test` has run the Rust tests on x86-64 Linux.
    if args.only != "python" and not isinstance(machine, OldLinux):
        test_rust(machine)
    if args.only != "rust":
        test_wheel(machine, wheel, pytest_options)


if __name__ == "__main__":
    main()
