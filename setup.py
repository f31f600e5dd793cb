"""Builds the Rust libraries and puts them in the wheel. The rest is in pyproject.toml."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from platform import machine

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

ROOT = Path(__file__).resolve().parent
HOST = r"(lib)?mxnet\.(so|dylib|dll)"
BESIDE_HOST = r"(lib)?(pyremx|remx_\w+)\.(so|dylib|dll)"
# Only its Python files are taken, so this one wheel serves every platform.
FRONTEND = ["mxnet==1.9.1", "--platform=manylinux2014_x86_64", "--only-binary=:all:"]
FRONTEND_SHA256 = "65d5dac162c87a14d138d888b54494d515036d9047ae804ff51f770bd02197a6"


def workspace_version() -> str:
    manifest = (ROOT / "Cargo.toml").read_text()
    return str(re.findall(r'^version = "(.+)"', manifest, re.MULTILINE)[0])


def build_libraries() -> list[Path]:
    """The host, its plugins and the extension, from cargo or from beside REMX_PREBUILT's file."""
    if prebuilt := os.environ.get("REMX_PREBUILT"):
        beside = Path(prebuilt).resolve().parent.iterdir()
        return [Path(prebuilt), *(file for file in beside if re.fullmatch(BESIDE_HOST, file.name))]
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
        if re.fullmatch(f"{HOST}|{BESIDE_HOST}", Path(file).name)
    ]


def copy_sdk(folder: Path) -> None:
    """The sources that `remx plugin new` hands to each new crate."""
    crates = [ROOT / "core" / name for name in ("abi", "macros", "passes", "sdk")]
    examples = [manifest.parent for manifest in ROOT.glob("examples/*/Cargo.toml")]
    for crate in [*crates, ROOT / "capi/rust", *examples]:
        ignored = shutil.ignore_patterns("target", "__pycache__")
        shutil.copytree(crate, folder / crate.relative_to(ROOT), ignore=ignored)
    for file in ("Cargo.toml", "Cargo.lock"):
        shutil.copy(ROOT / file, folder)


def fetch_frontend(folder: Path) -> None:
    """MXNet's Python files as they are. Their wheel has no text of their licence, which is ours."""
    with tempfile.TemporaryDirectory() as download:
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
        if subprocess.run([*pip, *FRONTEND, "--dest", download]).returncode:
            raise SystemExit(f"cannot download {FRONTEND[0]}, whose Python files remx carries")
        (wheel,) = Path(download).iterdir()
        if hashlib.sha256(wheel.read_bytes()).hexdigest() != FRONTEND_SHA256:
            raise SystemExit(f"the downloaded {wheel.name} is not the one that MXNet published")
        with zipfile.ZipFile(wheel) as archive:
            names = [name for name in archive.namelist() if re.fullmatch(r"mxnet/.*\.py", name)]
            archive.extractall(folder, names)
    for file in ("LICENSE", "NOTICE"):
        shutil.copy(ROOT / file, folder)


def newest_glibc(libraries: list[Path]) -> int:
    """The minor number of the latest version of glibc that the libraries ask for."""
    command = ["readelf", "--version-info", *map(str, libraries)]
    needs = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    minors = [int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", needs)]
    # Packed relocations have a version without a number.
    return max(17, *minors, 36 if "GLIBC_ABI_DT_RELR" in needs else 0) if minors else 0


class BuildWithLibraries(build_py):
    def run(self) -> None:
        libraries = build_libraries()
        if not any(re.fullmatch(HOST, library.name) for library in libraries):
            raise SystemExit("the build produced no libmxnet")
        shutil.rmtree(Path(self.build_lib, "remx"), ignore_errors=True)
        super().run()
        folder = Path(self.build_lib, "remx", "lib")
        folder.mkdir(parents=True)
        for library in libraries:
            # On Windows cargo leaves out the `lib` that MXNet's name has.
            is_host = re.fullmatch(HOST, library.name)
            shutil.copy(library, folder / f"libmxnet{library.suffix}" if is_host else folder)
        shutil.copytree(ROOT / "capi/libmxnet/include", folder.with_name("include"))
        copy_sdk(folder.with_name("sdk"))
        fetch_frontend(folder.with_name("carried"))


class NativeDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class WheelForAnyPython(bdist_wheel):
    """Only the platform matters: a Python that cannot load the extension does without it."""

    def get_tag(self) -> tuple[str, str, str]:
        platform = super().get_tag()[2]
        libraries = list(Path(self.bdist_dir).glob("remx/lib/*.so"))
        if libraries and platform.startswith("linux_") and (minor := newest_glibc(libraries)):
            platform = platform.replace("linux", f"manylinux_2_{minor}")
        # Python may serve both of a Mac's architectures, but cargo has built for one.
        platform = platform.replace("universal2", machine())
        return "py3", "none", platform


setup(
    version=workspace_version(),
    distclass=NativeDistribution,
    cmdclass={"build_py": BuildWithLibraries, "bdist_wheel": WheelForAnyPython},
)
