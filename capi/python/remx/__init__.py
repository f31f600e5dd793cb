"""`import remx` before `import mxnet` puts the stock frontend on the remx library."""

from .activation import activate
from .library import library_path

__all__ = ["library_path"]

activate()
