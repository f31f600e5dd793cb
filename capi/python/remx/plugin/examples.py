"""The example crates: a checkout's own, or the copies in the wheel."""

from __future__ import annotations

import re
import shutil
from pathlib import Path

from ..system import library_file
from . import sdk

FOLDER = sdk.ROOT / "examples"


def names() -> list[str]:
    return sorted(manifest.parent.name for manifest in FOLDER.glob("*/Cargo.toml"))


def copy_to(folder: Path, example: str, name: str) -> str:
    """Copies its files as the crate `name`, and returns its manifest."""
    ignored = shutil.ignore_patterns("target", "Cargo.*", "__pycache__")
    shutil.copytree(
        FOLDER / example, folder, ignore=ignored, copy_function=shutil.copyfile, dirs_exist_ok=True
    )
    library = f"lib{example.replace('-', '_')}.so".encode()
    for file in folder.rglob("*.rs"):
        file.write_bytes(file.read_bytes().replace(library, library_file(name).encode()))
    manifest = (FOLDER / example / "Cargo.toml").read_text("utf-8")
    manifest = re.sub(r'^name = ".*"', f'name = "{name}"', manifest, count=1, flags=re.MULTILINE)
    return manifest.replace('path = "../../', 'path = "remx-sdk/')
