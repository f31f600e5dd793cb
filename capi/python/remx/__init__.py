"""`import remx` before `import mxnet` puts the stock frontend on the remx library."""

from .activation import activate
from .library import library_path
from .loading import Plugin, function, load
from .python_operator import operator
from .pytorch import torch

__all__ = ["Plugin", "function", "library_path", "load", "operator", "torch"]

activate()
