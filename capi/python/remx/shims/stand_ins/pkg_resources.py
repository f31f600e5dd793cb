"""Versions and data files of installed packages."""

import importlib.util
import os
from importlib import metadata
from importlib.metadata import PackageNotFoundError as DistributionNotFound
from typing import Any

__all__ = ["DistributionNotFound", "get_distribution", "parse_version", "resource_filename"]

get_distribution = metadata.distribution


def parse_version(text: str) -> Any:
    return importlib.import_module("packaging.version").parse(text)


def resource_filename(module: str, resource: str) -> str:
    file = importlib.import_module(module).__file__
    return os.path.join(os.path.dirname(file or ""), *resource.split("/"))
