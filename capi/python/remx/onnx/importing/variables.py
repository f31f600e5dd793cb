"""The variables of the symbol that is being built."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from mxnet import symbol as sym

from .sizes import Symbol, value_of
from .tensor import Tensor


class Variables:
    def __init__(self, input_names: Iterable[str]) -> None:
        self._names = set(input_names)
        self.values: dict[str, Any] = {}
        # Those that are not to be trained.
        self.constants: set[str] = set()
        # Whether the symbol is right only for inputs of the declared sizes.
        self.relies_on_sizes = False

    def new(self, name: str, contents: Any, is_weight: bool = False) -> Symbol:
        if contents.size == 0:
            raise NotImplementedError(f"{name!r} is empty, and MXNet's symbols cannot be")
        while name in self._names:
            name = f"{name}_{len(self._names)}"
        self._names.add(name)
        self.values[name] = np.atleast_1d(contents)
        if not is_weight:
            self.constants.add(name)
        return sym.var(name, shape=self.values[name].shape, dtype=contents.dtype)

    def symbol(self, tensor: Tensor) -> Symbol:
        if tensor.symbol is None and tensor.is_constant:
            tensor.symbol = self.new(tensor.name, tensor.contents, tensor.is_weight)
        elif tensor.symbol is None:
            joined = sym.concat(*map(value_of, tensor.contents.flat), dim=0)
            tensor.symbol = sym.cast(sym.reshape(joined, tensor.shape or (1,)), tensor.dtype)
        return tensor.symbol
