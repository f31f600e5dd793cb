"""The platforms that get a wheel, and the compilers that build for them on x86-64 Linux."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FOLDER = ROOT / ".venv/cross"
RUST, GCC = FOLDER / "rust", FOLDER / "gcc"
# Apart from the usual build, whose compiler is another.
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"), "cross")
RUST_VERSION, GCC_VERSION, GLIBC_VERSION, MACOS_VERSION = "1.94.0", "14.3", "2.17", "13.0"


@dataclass(frozen=True)
class Platform:
    triple: str
    wheel_tag: str
    # What its GCC's programs are named after. Zig links for macOS.
    gcc: str | None
    host_library: str

    @property
    def release(self) -> Path:
        return TARGET / self.triple / "release"


_MANYLINUX = "manylinux_" + GLIBC_VERSION.replace(".", "_")
PLATFORMS = {
    "linux-x86_64": Platform(
        "x86_64-unknown-linux-gnu", f"{_MANYLINUX}_x86_64", "x86_64-conda-linux-gnu", "libmxnet.so"
    ),
    "linux-aarch64": Platform(
        "aarch64-unknown-linux-gnu",
        f"{_MANYLINUX}_aarch64",
        "aarch64-conda-linux-gnu",
        "libmxnet.so",
    ),
    "windows": Platform("x86_64-pc-windows-gnu", "win_amd64", "x86_64-w64-mingw32", "mxnet.dll"),
    "macos": Platform(
        "aarch64-apple-darwin",
        f"macosx_{MACOS_VERSION.replace('.', '_')}_arm64",
        None,
        "libmxnet.dylib",
    ),
}
WINDOWS = PLATFORMS["windows"]


def run(*command: str | Path, env: Mapping[str, str] | None = None, cwd: Path = ROOT) -> None:
    if status := subprocess.run(command, cwd=cwd, env=env).returncode:
        sys.exit(f"error: {' '.join(map(str, command[:4]))} ... ended with status {status}")


def once(name: str, step: Callable[[], None]) -> None:
    stamp = FOLDER / f"{name}.stamp"
    if not stamp.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        step()
        stamp.touch()


def from_conda_forge(prefix: Path, *words: str) -> None:
    shutil.rmtree(prefix, ignore_errors=True)
    channel = ["--override-channels", "--channel", "conda-forge"]
    run("micromamba", "create", "--quiet", "--yes", "--prefix", prefix, *channel, *words)


def _install_rust() -> None:
    libraries = [f"rust-std-{it.triple}" for it in PLATFORMS.values() if it is not WINDOWS]
    packages = ["rust", "rust-src", *libraries]
    from_conda_forge(RUST, "--no-deps", *(f"{name}={RUST_VERSION}" for name in packages))


def _install_gcc() -> None:
    systems = ["linux-64", "linux-aarch64"]
    compilers = [f"gxx_impl_{system}={GCC_VERSION}" for system in [*systems, "win-64"]]
    from_conda_forge(GCC, *compilers, *(f"sysroot_{it}={GLIBC_VERSION}" for it in systems))
    # These would write this folder's path into each library.
    for specs in GCC.glob("lib/gcc/*/*/specs"):
        specs.unlink()


def _build_standard_library() -> None:
    """conda-forge has none for MinGW. Once it is in the sysroot, stable Rust builds for Windows."""
    rustlib, triple = RUST / "lib/rustlib", WINDOWS.triple
    libraries, unstable = rustlib / triple / "lib", _environment() | {"RUSTC_BOOTSTRAP": "1"}
    shutil.rmtree(libraries, ignore_errors=True)
    libraries.mkdir(parents=True)
    for name in ("rsbegin", "rsend"):
        source = rustlib / f"src/rust/library/rtstartup/{name}.rs"
        options = ["--target", triple, "--emit=obj", "--cfg=bootstrap", "-Awarnings"]
        run("rustc", *options, "-o", libraries / f"{name}.o", source, env=unstable)
    with tempfile.TemporaryDirectory() as folder:
        crate = Path(folder)
        run("cargo", "init", "--quiet", "--lib", "--vcs=none", "--name=empty", crate, env=unstable)
        options = ["--release", "-Zbuild-std=std,test", "--target", triple, "--target-dir", folder]
        run("cargo", "build", *options, env=unstable, cwd=crate)
        for library in crate.glob(f"{triple}/release/deps/lib*.r[lm][ie]*"):
            if not library.name.startswith("libempty"):
                shutil.copy(library, libraries)


def _environment() -> dict[str, str]:
    """One for all platforms, so that they share the builds of macros and build scripts."""
    folders = [RUST / "bin", Path(sys.executable).parent, os.environ["PATH"], GCC / "bin"]
    settings = {
        "PATH": os.pathsep.join(map(str, folders)),
        "CARGO_TARGET_DIR": str(TARGET),
        "CARGO_PROFILE_RELEASE_STRIP": "symbols",
        "MACOSX_DEPLOYMENT_TARGET": MACOS_VERSION,
    }
    for platform in PLATFORMS.values():
        if platform.gcc:
            name = platform.triple.replace("-", "_")
            settings[f"CARGO_TARGET_{name.upper()}_LINKER"] = f"{GCC}/bin/{platform.gcc}-gcc"
            settings[f"CXX_{name}"] = f"{GCC}/bin/{platform.gcc}-g++"
            settings[f"AR_{name}"] = f"{GCC}/bin/{platform.gcc}-ar"
            if platform is not WINDOWS:
                # Only what the libstdc++ of so old a system has.
                settings[f"CXXFLAGS_{name}"] = "-std=c++11 -D_GLIBCXX_USE_CXX11_ABI=0"
    return os.environ | settings


def provide(platform: Platform) -> dict[str, str]:
    """Installs what is missing, and returns the environment for cargo."""
    once(f"rust-{RUST_VERSION}", _install_rust)
    once(f"gcc-{GCC_VERSION}-{GLIBC_VERSION}", _install_gcc)
    if platform is WINDOWS:
        once(f"windows-std-{RUST_VERSION}", _build_standard_library)
    return _environment()


def cargo(platform: Platform, verb: str, *words: str, env: Mapping[str, str] = {}) -> None:
    verb = "zigbuild" if verb == "build" and not platform.gcc else verb
    options = ["--release", "--locked", "--target", platform.triple]
    # A package with a profile of its own does not inherit this.
    options += ["--config", 'profile.release.package.remx-libmxnet.strip="symbols"']
    run("cargo", verb, *options, *words, env=provide(platform) | dict(env))
