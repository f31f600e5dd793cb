"""Builds the Rust libraries and puts them in the wheel. The rest is in pyproject.toml."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

ROOT = Path(__file__).resolve().parent


def workspace_version() -> str:
    manifest = (ROOT / "Cargo.toml").read_text()
    return str(re.findall(r'^version = "(.+)"', manifest, re.MULTILINE)[0])


def build_libraries() -> list[Path]:
    """The host and its plugins, from cargo or from beside the file that REMX_LIBRARY names."""
    if prebuilt := os.environ.get("REMX_LIBRARY"):
        return [Path(prebuilt), *Path(prebuilt).resolve().parent.glob("libremx_*.so")]
    if not shutil.which("cargo"):
        raise SystemExit("remx is built with cargo, which is not on PATH: see https://rustup.rs")
    command = ["cargo", "build", "--release", "--message-format=json-render-diagnostics"]
    report = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True)
    # Cargo's own list, because the target folder may hold plugins of an older checkout.
    return [
        Path(file)
        for message in map(json.loads, report.stdout.splitlines())
        if message["reason"] == "compiler-artifact" and "cdylib" in message["target"]["kind"]
        for file in message["filenames"]
        if re.fullmatch(r"lib(mxnet|remx_\w+)\.so", Path(file).name)
    ]


def copy_sdk(folder: Path) -> None:
    """The sources that `remx plugin new` hands to each new crate."""
    for crate in ("core/abi", "core/macros", "core/sdk"):
        shutil.copytree(ROOT / crate, folder / crate)
    for file in ("Cargo.toml", "Cargo.lock"):
        shutil.copy(ROOT / file, folder)


class BuildWithLibraries(build_py):
    def run(self) -> None:
        libraries = build_libraries()
        if not any(library.name == "libmxnet.so" for library in libraries):
            raise SystemExit("the build produced no libmxnet.so")
        shutil.rmtree(Path(self.build_lib, "remx"), ignore_errors=True)
        super().run()
        folder = Path(self.build_lib, "remx", "lib")
        folder.mkdir(parents=True)
        for library in libraries:
            shutil.copy(library, folder)
        copy_sdk(Path(self.build_lib, "remx", "sdk"))


class NativeDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class WheelForAnyPython(bdist_wheel):
    """The libraries are loaded through ctypes, so only the platform matters."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    version=workspace_version(),
    distclass=NativeDistribution,
    cmdclass={"build_py": BuildWithLibraries, "bdist_wheel": WheelForAnyPython},
)
