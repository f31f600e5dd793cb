"""Finds a model's two files from whatever the user calls it, and reads them."""

from __future__ import annotations

import glob
import re
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import UserError, last_line

SYMBOL_SUFFIX = "-symbol.json"


class ModelFiles(NamedTuple):
    symbol: Path
    params: Path

    def load(self) -> tuple[Any, dict[str, Any]]:
        """The symbol, and the arrays by the names of its variables."""
        import mxnet as mx

        try:
            symbol, arrays = mx.sym.load(str(self.symbol)), _load_arrays(self.params)
        except mx.MXNetError as error:
            raise UserError(last_line(error)) from None
        if arrays and not isinstance(arrays, dict):
            raise UserError(f"the arrays in {self.params} have no names: use the model's own file")
        return symbol, {re.sub("^(arg|aux):", "", key): arrays[key] for key in arrays}


def _load_arrays(file: Path) -> Any:
    """A model that was saved in NumPy mode leaves this thread in that mode, which it needs."""
    import mxnet as mx

    try:
        return mx.nd.load(str(file))
    except mx.MXNetError as error:
        if not re.search("np.shape", str(error)):
            raise
    mx.util.set_np_shape(True)
    return mx.nd.load(str(file))


def locate(model: str, params: Path | None) -> ModelFiles:
    path = Path(model).expanduser()
    if path.suffix == ".params" and path.is_file():
        params = params or path
        path = path.with_name(re.sub(r"(-\d+)?\.params$", SYMBOL_SUFFIX, path.name))
    elif not path.is_file():
        prefixed = Path(f"{path}{SYMBOL_SUFFIX}")
        path = _only_symbol_in(path) if path.is_dir() and not prefixed.is_file() else prefixed
        if not path.is_file():
            raise UserError(f"neither {model} nor {path} exists: name the model's symbol file")
    if not path.is_file():
        raise UserError(f"{path} does not exist: name the symbol file, and add --params {params}")
    if params and not params.is_file():
        raise UserError(f"{params} is not a file: --params names the model's parameters")
    return ModelFiles(path, params or _latest_params(path))


def _only_symbol_in(folder: Path) -> Path:
    found = sorted(folder.glob(f"*{SYMBOL_SUFFIX}"))
    if len(found) != 1:
        names = ", ".join(path.name for path in found) or f"no *{SYMBOL_SUFFIX}"
        raise UserError(f"{folder} has {names}: name one model's symbol file")
    return found[0]


def _latest_params(symbol: Path) -> Path:
    prefix = symbol.name.removesuffix(SYMBOL_SUFFIX).removesuffix(".json")
    epochs = {
        int(match[1] or -1): path
        for path in symbol.parent.glob(f"{glob.escape(prefix)}*.params")
        if (match := re.fullmatch(r"(?:-(\d+))?\.params", path.name[len(prefix) :]))
    }
    if not epochs:
        raise UserError(f"no {prefix}-NNNN.params lies beside {symbol}: name it with --params")
    return epochs[max(epochs)]
