"""Stand-ins for other machines: each has a Python, and runs its platform's programs."""

import os
import shlex
import shutil
import sys
from pathlib import Path

from toolchains import (
    FOLDER,
    GCC,
    PLATFORMS,
    WINDOWS,
    Platform,
    from_conda_forge,
    once,
    provide,
    run,
)

PYTHON_VERSION = "3.11"
# The last NumPy for glibc 2.17.
PACKAGES = ["numpy==2.2.6", "requests", "pytest==9.2.0", "colorama", "pip"]


def require_program(program: str, *packages: str) -> None:
    if shutil.which(program):
        return
    if os.getuid() or not shutil.which("apt-get"):
        sys.exit(f"error: {program} is missing (Debian: apt-get install {' '.join(packages)})")
    env = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    run("apt-get", "update", "-qq")
    run("apt-get", "install", "-qq", "--no-install-recommends", *packages, env=env)


class Machine:
    platform: Platform
    # conda-forge's and pip's names for it.
    conda_platform: str
    pip_platform: str
    # What runs a program, and what runs Python.
    runner: list[str]
    python: list[str]
    site_packages = f"lib/python{PYTHON_VERSION}/site-packages"

    def __init__(self) -> None:
        self.env = provide(self.platform)
        self.prefix = FOLDER / f"python-{self.conda_platform}"
        self._interpreter = self.prefix / f"bin/python{PYTHON_VERSION}"
        once(self.prefix.name, self._install_python)

    def _install_python(self) -> None:
        from_conda_forge(self.prefix, "--platform", self.conda_platform, f"python={PYTHON_VERSION}")
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        foreign = ["--only-binary=:all:", "--python-version", PYTHON_VERSION]
        foreign += ["--platform", self.pip_platform, "--upgrade", "--root-user-action=ignore"]
        run(*pip, *foreign, "--target", self.prefix / self.site_packages, *PACKAGES)

    def path(self, file: Path) -> str:
        """As its programs spell it."""
        return str(file)


def _oldest_glibc(platform: Platform) -> tuple[Path, str]:
    """The sysroot that a Linux wheel is built against, and a search path for its libraries."""
    sysroot = GCC / f"{platform.gcc}/sysroot"
    folders = [sysroot / "lib64", sysroot / "usr/lib64", *GCC.glob(f"lib/gcc/{platform.gcc}/*")]
    return sysroot, os.pathsep.join(map(str, folders))


class OldLinux(Machine):
    """Its Python is bound to the oldest glibc, and runs natively."""

    platform = PLATFORMS["linux-x86_64"]
    conda_platform, pip_platform = "linux-64", "manylinux2014_x86_64"

    def __init__(self) -> None:
        super().__init__()
        self.runner, self.python = [], [str(self._interpreter)]

    def _install_python(self) -> None:
        super()._install_python()
        from_conda_forge(FOLDER / "patchelf", "patchelf")
        sysroot, library_path = _oldest_glibc(self.platform)
        options = ["--set-interpreter", str(sysroot / "lib64/ld-linux-x86-64.so.2")]
        options += ["--force-rpath", "--set-rpath", f"{library_path}:{self.prefix}/lib"]
        run(FOLDER / "patchelf/bin/patchelf", *options, self._interpreter)


class Arm(Machine):
    """It has the oldest glibc too."""

    platform = PLATFORMS["linux-aarch64"]
    conda_platform, pip_platform = "linux-aarch64", "manylinux2014_aarch64"

    def __init__(self) -> None:
        super().__init__()
        require_program("qemu-aarch64", "qemu-user")
        sysroot, library_path = _oldest_glibc(self.platform)
        # It has the dot product, but nothing that is slow to emulate. QEMU_CPU chooses another.
        self.env.setdefault("QEMU_CPU", "neoverse-n1")
        self.runner = ["qemu-aarch64", "-L", str(sysroot), "-E", f"LD_LIBRARY_PATH={library_path}"]
        # Python starts its children through this script, and so needs no help from the kernel.
        script = self.prefix / "bin/python-in-qemu"
        command = shlex.join([*self.runner, str(self._interpreter)])
        script.write_text(f'#!/bin/sh\nPYTHONEXECUTABLE="$0" exec {command} "$@"\n')
        script.chmod(0o755)
        self.python = [str(script)]


class Windows(Machine):
    platform = WINDOWS
    conda_platform, pip_platform = "win-64", "win_amd64"
    site_packages = "Lib/site-packages"

    def __init__(self) -> None:
        super().__init__()
        require_program("wine", "wine", "wine64")
        self.env |= {
            "WINEPREFIX": str(FOLDER / "wine"),
            "WINEDEBUG": "-all",
            # Without the first two it offers to download them, and without the third a crash waits.
            "WINEDLLOVERRIDES": "mscoree=;mshtml=;winedbg.exe=;ucrtbase=n,b",
            "WINEPATH": self.path(self.prefix / "Library/bin"),
        }
        # Under Wine, Python cannot start if one of its streams is a file. And a killed worker may
        # leave a process behind, which would hold the pipe open.
        script = 'wine "$@" </dev/null > >(cat) 2>&1; status=$?; wineserver -k; exit $status'
        piped = ["bash", "-c", script, "wine"]
        self.runner, self.python = ["wine"], [*piped, str(self.prefix / "python.exe")]
        once("wine", self._start_wine)

    def _start_wine(self) -> None:
        run("wine", "winecfg", "-v", "win10", env=self.env)
        system = FOLDER / "wine/drive_c/windows/system32"
        # Microsoft's C library, from Python's packages. In Wine's own, log2(-0) is +inf.
        shutil.copy(self.prefix / "ucrtbase.dll", system)
        library = system / "bcryptprimitives.dll"
        if not library.exists():
            source = Path(__file__).with_name("process_prng.c")
            run(f"{self.platform.gcc}-gcc", "-shared", "-o", library, source, env=self.env)

    def path(self, file: Path) -> str:
        return "Z:" + str(file).replace("/", "\\")


MACHINES: dict[str, type[Machine]] = {"arm": Arm, "windows": Windows, "old-linux": OldLinux}
