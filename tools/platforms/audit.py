"""Checks that a wheel's libraries are stripped, and need nothing that its tag does not promise."""

import re
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lief

from toolchains import GLIBC_VERSION, MACOS_VERSION

# What manylinux_2_17 promises.
NEWEST = {"GLIBC": GLIBC_VERSION, "GCC": "4.8.0", "GLIBCXX": "3.4.19", "CXXABI": "1.3.7"}
LINUX = r"(ld-linux.*|lib(c|dl|gcc_s|m|pthread|rt|stdc\+\+|util))\.so\.\d"
# What Windows 10 has, and Python's stable interface.
WINDOWS = (
    r"(api-ms-win-.*|advapi32|bcryptprimitives|kernel32|msvcrt|ntdll|userenv|ws2_32|python3)\.dll"
)
MACOS = r"/usr/lib/lib[\w+.]+\.dylib|/System/Library/.*"


# It complains of a table that Zig's linker leaves partly unset, and that no check reads.
lief.logging.disable()


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]


def _is_promised(version: str) -> bool:
    parts = re.fullmatch(r"([A-Z]+)_([\d.]+)", version)
    return bool(parts and parts[1] in NEWEST and _numbers(parts[2]) <= _numbers(NEWEST[parts[1]]))


def _of_linux(library: Any) -> Iterator[str]:
    yield from (f"needs {it}" for it in library.libraries if not re.fullmatch(LINUX, it))
    for symbol in library.imported_symbols:
        if symbol.has_version and symbol.symbol_version.has_auxiliary_version:
            version = symbol.symbol_version.symbol_version_auxiliary.name
            if not _is_promised(version):
                yield f"needs {symbol.name} of {version}"
        # What the old glibc lacks is linked in silence, without a version.
        elif symbol.binding != symbol.BINDING.WEAK and not re.match(r"_?Py", symbol.name):
            yield f"needs {symbol.name}, which no library of the tag has"
    if any(library.has(lief.ELF.DynamicEntry.TAG[tag]) for tag in ("RPATH", "RUNPATH")):
        yield "has a search path"
    if library.has_section(".symtab"):
        yield "is not stripped"


def _of_windows(library: Any) -> Iterator[str]:
    names = (it.name.lower() for it in library.imports)
    yield from (f"needs {it}" for it in names if not re.fullmatch(WINDOWS, it))
    if library.header.numberof_symbols:
        yield "is not stripped"


def _of_macos(library: Any) -> Iterator[str]:
    names = (it.name for it in library.libraries if it.command != it.TYPE.ID_DYLIB)
    yield from (f"needs {it}" for it in names if not re.fullmatch(MACOS, it))
    if list(library.build_version.minos[:2]) > _numbers(MACOS_VERSION):
        yield f"needs macOS {library.build_version.minos}"
    if any(
        it.category == it.CATEGORY.LOCAL and it.name.startswith("__ZN") for it in library.symbols
    ):
        yield "is not stripped"


def problems(wheel: Path) -> list[str]:
    checks = {".so": _of_linux, ".dll": _of_windows, ".dylib": _of_macos}
    with zipfile.ZipFile(wheel) as archive, tempfile.TemporaryDirectory() as folder:
        names = [name for name in archive.namelist() if Path(name).suffix in checks]
        files = [Path(archive.extract(name, folder)) for name in names]
        found = [f"{it.name} {what}" for it in files for what in checks[it.suffix](lief.parse(it))]
    return found if files else ["it has no library"]


if __name__ == "__main__":
    sys.exit("\n".join(it for wheel in sys.argv[1:] for it in problems(Path(wheel))) or None)
