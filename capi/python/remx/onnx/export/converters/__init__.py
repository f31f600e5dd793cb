"""The operators that are written as ONNX nodes by hand: kernels, and layers that ONNX has too."""

from . import (  # noqa: F401 - each registers its converters
    boxes,
    control_flow,
    creation,
    images,
    indexing,
    layers,
    layout,
    logic,
    pooling,
    products,
    recurrent,
    reductions,
    regions,
    sequences,
)
from .registry import CONVERTERS, Call, find_converter

__all__ = ["CONVERTERS", "Call", "find_converter"]
