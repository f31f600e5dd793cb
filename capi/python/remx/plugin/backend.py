"""Makes a Python package of a remx plugin: pip's build backend (PEP 517 and 660).

`remx plugin new` copies this file into the crate, so it needs only the standard library and cargo.
"""

from __future__ import annotations

import base64
import csv
import hashlib
import io
import json
import os
import re
import shutil
import subprocess
import sysconfig
import tarfile
import zipfile
from pathlib import Path
from platform import machine
from typing import Any

# remx looks there: see its installed.py.
FOLDER = "remx_plugins"
LINK = ".link"
SUFFIXES = (".so", ".dylib", ".dll")
# What every manylinux system has.
SYSTEM_LIBRARY = r"(ld-linux.*|lib(c|dl|gcc_s|m|pthread|rt|util))\.so\.\d"
PRE_RELEASES = {"a": "a", "alpha": "a", "b": "b", "beta": "b", "rc": "rc", "dev": ".dev"}


def cargo(*arguments: str) -> str:
    if not shutil.which("cargo"):
        raise SystemExit(
            "a plugin is built with cargo, which is not on PATH: see https://rustup.rs"
        )
    done = subprocess.run(["cargo", *arguments], stdout=subprocess.PIPE, encoding="utf-8")
    if done.returncode:
        raise SystemExit(f"`cargo {arguments[0]}` has failed")
    return done.stdout


def python_version(version: str) -> str:
    parts = re.fullmatch(r"([\d.]+)(?:-([a-z]+)\.?(\d*))?(\+[a-z\d.]+)?", version)
    if not parts or (parts[2] and parts[2] not in PRE_RELEASES):
        raise SystemExit(f"Python has no version {version}: write the like of 1.2.0 or 1.2.0-rc.1")
    pre_release = f"{PRE_RELEASES[parts[2]]}{int(parts[3] or 0)}" if parts[2] else ""
    return parts[1] + pre_release + (parts[4] or "")


class Package:
    """The crate in the working directory."""

    def __init__(self) -> None:
        if re.search(rb"^\[project[].]", Path("pyproject.toml").read_bytes(), re.MULTILINE):
            raise SystemExit(
                "Cargo.toml describes this package: remove [project] from pyproject.toml"
            )
        workspace = json.loads(cargo("metadata", "--no-deps", "--format-version=1"))
        crates = (
            it for it in workspace["packages"] if Path("Cargo.toml").samefile(it["manifest_path"])
        )
        if not (crate := next(crates, None)):
            raise SystemExit("Cargo.toml has no [package]")
        self.crate: dict[str, Any] = crate
        self.target = Path(workspace["target_directory"])
        self.options = (crate["metadata"] or {}).get("python", {})
        self.name: str = self.options.get("name", crate["name"])
        if not re.fullmatch(r"[A-Za-z\d]([\w.-]*[A-Za-z\d])?", self.name, re.ASCII):
            raise SystemExit(
                f"{self.name!r} cannot name a Python package: set package.metadata.python.name"
            )
        self.version = python_version(crate["version"])
        self.stem = f"{re.sub(r'[-_.]+', '_', self.name).lower()}-{self.version}"

    def build(self) -> Path:
        report = cargo("build", "--release", "--lib", "--message-format=json-render-diagnostics")
        for message in map(json.loads, re.findall(r"^\{.*", report, re.MULTILINE)):
            if message.get("package_id") == self.crate["id"] and "target" in message:
                for file in message.get("filenames", []):
                    if file.endswith(SUFFIXES) and "cdylib" in message["target"]["kind"]:
                        return Path(file)
        raise SystemExit('cargo has built no plugin: Cargo.toml needs crate-type = ["cdylib"]')

    def metadata(self) -> bytes:
        crate, readme = self.crate, self.crate["readme"]
        fields = [
            ("Metadata-Version", "2.2"),
            ("Name", self.name),
            ("Version", self.version),
            ("Summary", crate["description"]),
            ("Author", ", ".join(crate["authors"])),
            ("License", crate["license"]),
            ("Home-page", crate["homepage"] or crate["repository"]),
            *(("Requires-Dist", it) for it in self.options.get("dependencies", [])),
            ("Description-Content-Type", readme and readme.endswith(".md") and "text/markdown"),
        ]
        head = "".join(f"{key}: {' '.join(value.split())}\n" for key, value in fields if value)
        return f"{head}\n".encode() + (Path(readme).read_bytes() if readme else b"")

    def write_wheel(self, folder: str, platform: str, files: dict[str, bytes]) -> str:
        tag, info = f"py3-none-{platform}", f"{self.stem}.dist-info"
        wheel = f"Wheel-Version: 1.0\nGenerator: remx\nRoot-Is-Purelib: false\nTag: {tag}\n"
        files = files | {f"{info}/METADATA": self.metadata(), f"{info}/WHEEL": wheel.encode()}
        for file in sorted(filter(Path.is_file, Path().glob("LICEN[CS]E*"))):
            files[f"{info}/{file.name}"] = file.read_bytes()
        record = io.StringIO()
        for name, contents in files.items():
            digest = base64.urlsafe_b64encode(hashlib.sha256(contents).digest()).rstrip(b"=")
            csv.writer(record).writerow([name, f"sha256={digest.decode()}", len(contents)])
        files[f"{info}/RECORD"] = f"{record.getvalue()}{info}/RECORD,,\r\n".encode()
        path = Path(folder, f"{self.stem}-{tag}.whl")
        with zipfile.ZipFile(path, "w") as archive:
            for name, contents in files.items():
                entry = zipfile.ZipInfo(name)
                entry.external_attr = 0o100644 << 16
                archive.writestr(entry, contents, zipfile.ZIP_DEFLATED)
        return path.name

    def sources(self) -> list[Path]:
        """Without hidden files, builds and virtual environments."""
        found = []
        for parent, folders, files in os.walk("."):
            folders[:] = [name for name in folders if self._has_sources(Path(parent, name))]
            found += [Path(parent, name) for name in files if not name.startswith(".")]
        return sorted(it for it in found if it.name != "library-path" and it.suffix != ".whl")

    def _has_sources(self, folder: Path) -> bool:
        is_hidden = folder.name.startswith(".") and folder.name != ".cargo"
        is_built = (
            folder.name in ("__pycache__", "dist", "target") or folder.resolve() == self.target
        )
        return not (is_hidden or is_built or (folder / "pyvenv.cfg").exists())


def platform_of(library: Path) -> str:
    """manylinux if the library needs only what such a system has, so that an index takes it."""
    platform = re.sub(r"[-.]", "_", sysconfig.get_platform())
    if not platform.startswith("linux"):
        # Python may serve both of a Mac's architectures, but cargo has built for one.
        return platform.replace("universal2", machine())
    command = ["readelf", "--dynamic", "--version-info", str(library)]
    needs = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    minors = [int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", needs)]
    others = re.findall(r"\(NEEDED\).*\[(.+)\]", needs)
    if not minors or not all(re.fullmatch(SYSTEM_LIBRARY, other) for other in others):
        return platform
    # Packed relocations have a version without a number.
    minor = max(17, *minors, 36 if "GLIBC_ABI_DT_RELR" in needs else 0)
    return platform.replace("linux", f"manylinux_2_{minor}")


def build_wheel(
    wheel_directory: str, config_settings: Any = None, metadata_directory: Any = None
) -> str:
    package = Package()
    library = package.build()
    files = {f"{FOLDER}/{library.name}": library.read_bytes()}
    return package.write_wheel(wheel_directory, platform_of(library), files)


def build_editable(
    wheel_directory: str, config_settings: Any = None, metadata_directory: Any = None
) -> str:
    package = Package()
    library = package.build()
    files = {f"{FOLDER}/{library.name}{LINK}": bytes(library)}
    return package.write_wheel(wheel_directory, platform_of(library), files)


def build_sdist(sdist_directory: str, config_settings: Any = None) -> str:
    package = Package()
    path, sources = Path(sdist_directory, f"{package.stem}.tar.gz"), package.sources()
    with tarfile.open(path, "w:gz", dereference=True) as archive:
        for file in sources:
            if file != Path("PKG-INFO"):
                archive.add(file, f"{package.stem}/{file.as_posix()}")
        metadata, entry = package.metadata(), tarfile.TarInfo(f"{package.stem}/PKG-INFO")
        entry.size = len(metadata)
        archive.addfile(entry, io.BytesIO(metadata))
    return path.name
