"""The plugins' tables of valid calls."""

import importlib.util
import sys
from unittest import mock

from .case import Case
from .libraries import ROOT


def plugin_test_modules(plugin="*"):
    # Running a module again would register its Python operators over those that its tests watch.
    imported = {getattr(module, "__file__", None): module for module in list(sys.modules.values())}
    for file in sorted(ROOT.glob(f"plugins/{plugin}/tests/test_*.py")):
        if str(file) in imported:
            yield imported[str(file)]
            continue
        spec = importlib.util.spec_from_file_location(file.stem, file)
        module = importlib.util.module_from_spec(spec)
        with mock.patch.object(sys, "path", [str(file.parent), *sys.path]):
            spec.loader.exec_module(module)
        yield module


def cases_in(module):
    """The rows of its lists whose names end in `CASES`."""
    tables = [rows for name, rows in vars(module).items() if name.endswith("CASES")]
    return [row for rows in tables for row in rows if isinstance(row, Case)]
