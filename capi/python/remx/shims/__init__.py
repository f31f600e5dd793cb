"""Makes the 1.9.1 frontend work on current NumPy and Python. Only mxnet's modules see a change."""

from .imports import redirect_imports
from .patches import patch

__all__ = ["patch", "redirect_imports"]
