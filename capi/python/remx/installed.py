"""The plugins that pip has installed.

Such a package puts `libNAME.so` in the folder `remx_plugins`. An editable one puts
`libNAME.so.link` there, which holds the path of its build. No Python code of the package runs.
"""

from __future__ import annotations

import os
import site
import sys
from pathlib import Path

from .errors import last_line
from .loading import register
from .registry import libraries
from .system import LIBRARY_SUFFIX, library_name

FOLDER = "remx_plugins"
LINK = ".link"


def _folders() -> list[Path]:
    """Those on `sys.path`, but none in the working directory, where a download may lie."""
    sites = {os.path.realpath(it) for it in (*site.getsitepackages(), site.getusersitepackages())}
    folders = [Path(entry, FOLDER) for entry in sys.path if os.path.isabs(entry)]
    return [
        folder
        for folder in folders
        if os.path.isdir(folder)
        and (os.path.realpath(folder.parent) in sites or not folder.parent.samefile(os.curdir))
    ]


def files() -> list[Path]:
    """As with modules, the first of each name counts."""
    found: dict[str, Path] = {}
    for folder in _folders():
        pattern = f"*{LIBRARY_SUFFIX}"
        for file in sorted([*folder.glob(pattern), *folder.glob(pattern + LINK)]):
            found.setdefault(file.name.removesuffix(LINK), file)
    return list(found.values())


def load_all() -> list[str]:
    """Returns a message for each that cannot be loaded. REMX_PLUGIN_PATH's namesakes come first."""
    from mxnet.base import MXNetError

    installed, problems = files(), []
    loaded = {library.path.name for library in libraries()} if installed else set()
    for file in installed:
        if file.name.removesuffix(LINK) in loaded:
            continue
        try:
            register(os.fsdecode(file.read_bytes()) if file.suffix == LINK else file)
        except (MXNetError, OSError, TypeError, ValueError, IndexError) as error:
            name = library_name(file.name.removesuffix(LINK))
            problems.append(
                f"the installed plugin {name} is left out: {last_line(error)}. "
                "Install it again, or uninstall it."
            )
    return problems
