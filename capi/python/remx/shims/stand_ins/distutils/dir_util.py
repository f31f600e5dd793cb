"""Making, copying and removing folders."""

from __future__ import annotations

import os
import shutil


def mkpath(name: str, mode: int = 0o777, verbose: int = 1) -> None:
    os.makedirs(name or os.curdir, mode, exist_ok=True)


def copy_tree(src: str, dst: str, *, preserve_symlinks: int = 0, verbose: int = 1) -> list[str]:
    """Returns the names of the copies."""
    copies: list[str] = []

    def copy(source: str, target: str) -> None:
        copies.append(shutil.copy2(source, target))

    shutil.copytree(src, dst, bool(preserve_symlinks), copy_function=copy, dirs_exist_ok=True)
    return copies


def remove_tree(directory: str, verbose: int = 1) -> None:
    shutil.rmtree(directory)
