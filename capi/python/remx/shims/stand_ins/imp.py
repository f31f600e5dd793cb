"""Loading a module from a named file, as scripts do with their configurations and networks."""

import importlib.util
import sys
from importlib import reload
from importlib.machinery import SourceFileLoader
from types import ModuleType

__all__ = ["load_source", "new_module", "reload"]

new_module = ModuleType


def load_source(name: str, pathname: str) -> ModuleType:
    loader = SourceFileLoader(name, pathname)
    spec = importlib.util.spec_from_file_location(name, pathname, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module
