"""The SDK's sources: a checkout's own, or the copy in the wheel, which has the same layout."""

import json
import re
import shutil
from pathlib import Path

from ..library import IN_CHECKOUT, PACKAGE, library_path

ROOT = PACKAGE.parents[2] if IN_CHECKOUT else PACKAGE / "sdk"
CRATES = ["core/abi", "core/macros", "core/passes", "core/sdk", "capi/rust"]
# Where the crate `remx` looks for this machine's library.
LIBRARY_RECORD = "capi/rust/library-path"


def copy_to(folder: Path) -> None:
    """Makes `folder` a workspace of the SDK's crates alone."""
    for crate in CRATES:
        # New modification times, or cargo could take an older SDK's build for this one's.
        ignored = shutil.ignore_patterns("tests")
        shutil.copytree(ROOT / crate, folder / crate, ignore=ignored, copy_function=shutil.copyfile)
    shutil.copyfile(PACKAGE / "plugin/backend.py", folder / "remx_build.py")
    (folder / LIBRARY_RECORD).write_bytes(bytes(library_path()))
    (folder / ".gitignore").write_text(f"/{LIBRARY_RECORD}\n__pycache__/\n")
    manifests = "".join((ROOT / crate / "Cargo.toml").read_text() for crate in CRATES)
    inherited = re.findall(r"^([\w-]+)(?:\.| = \{ *)workspace = true", manifests, re.MULTILINE)
    tables = [f'[workspace]\nresolver = "3"\nmembers = {json.dumps(CRATES)}\n']
    for table in re.split(r"^(?=\[)", (ROOT / "Cargo.toml").read_text(), flags=re.MULTILINE):
        lines = table.strip().splitlines()
        if table.startswith("[workspace.dependencies]"):
            lines[1:] = [line for line in lines if line.partition(" ")[0] in inherited]
        if table.startswith("[workspace."):
            tables.append("\n".join(lines) + "\n")
    (folder / "Cargo.toml").write_text("\n".join(tables))


def lock_file() -> str:
    """Cargo keeps its versions and drops the packages that a plugin does not need."""
    return (ROOT / "Cargo.lock").read_text()


def crate_names() -> set[str]:
    """The SDK and all that it depends on, as Rust code spells them."""
    needs: dict[str, list[str]] = {}
    for package in lock_file().split("[[package]]")[1:]:
        name = re.findall(r'^name = "(.+)"', package, re.MULTILINE)[0]
        needs.setdefault(name, []).extend(re.findall(r'^ "([\w-]+)', package, re.MULTILINE))
    found, pending = {"sdk_macros"}, ["remx", "remx-passes", "remx-sdk"]
    while pending:
        name = pending.pop()
        found.add(name.replace("-", "_"))
        pending += needs.pop(name, [])
    return found
