"""What is known of one value of the ONNX graph."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import TensorProto

from .sizes import Shape, Symbol

# The types of ONNX that MXNet has.
DTYPES: dict[int, str] = {
    TensorProto.BOOL: "bool",
    TensorProto.DOUBLE: "float64",
    TensorProto.FLOAT: "float32",
    TensorProto.FLOAT16: "float16",
    TensorProto.INT8: "int8",
    TensorProto.INT32: "int32",
    TensorProto.INT64: "int64",
    TensorProto.UINT8: "uint8",
}
TYPE_CODES = {name: code for code, name in DTYPES.items()}


def dtype_of(code: int) -> str:
    if code not in DTYPES:
        name = TensorProto.DataType.Name(code).lower()
        raise NotImplementedError(f"MXNet has no tensors of {name}")
    return DTYPES[code]


@dataclass
class Tensor:
    """A scalar has the shape `()` here, and `(1,)` in MXNet."""

    name: str
    dtype: str
    # None if the model does not give its rank.
    shape: Shape | None
    # None until an operator needs the contents as an array.
    symbol: Symbol | None = None
    # A NumPy array, if they are known at import. It holds objects if some elements are `Size`s.
    contents: Any = None
    # Whether it comes from initializers alone, and from one that can be trained.
    is_weight: bool = False

    @staticmethod
    def known(name: str, contents: Any, dtype: str | None = None) -> Tensor:
        contents = np.asarray(contents)
        return Tensor(name, dtype or contents.dtype.name, contents.shape, contents=contents)

    @property
    def dims(self) -> Shape:
        if self.shape is None:
            raise NotImplementedError(f"the model does not give the rank of {self.name!r}")
        return self.shape

    @property
    def rank(self) -> int:
        return len(self.dims)

    @property
    def is_float(self) -> bool:
        return self.dtype.startswith("float")

    @property
    def is_constant(self) -> bool:
        return self.contents is not None and self.contents.dtype != object
