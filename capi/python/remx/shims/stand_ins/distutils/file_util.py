"""Copying and moving files."""

from __future__ import annotations

import shutil


def copy_file(src: str, dst: str, *, verbose: int = 1) -> tuple[str, bool]:
    return shutil.copy2(src, dst), True


def move_file(src: str, dst: str, verbose: int = 1) -> str:
    return shutil.move(src, dst)
