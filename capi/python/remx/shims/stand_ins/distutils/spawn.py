"""Finding programs."""

from __future__ import annotations

import os
import shutil


def find_executable(executable: str, path: str | None = None) -> str | None:
    return executable if os.path.isfile(executable) else shutil.which(executable, path=path)
