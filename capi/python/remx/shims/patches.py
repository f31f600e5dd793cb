"""Changes to single modules of the frontend, made in memory once each has been executed."""

import functools
import re
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from . import custom_ops, distributed, dlpack, np_values, saved_tensors, saving, workers

# NumPy 2 prints (2, True) as (np.int64(2), np.True_) when the items are its own scalars.
_SCALAR = re.compile(r"\bnp\.(?:(?:u?int|float)\d+\(([^()]*)\)|(True|False)_)")


def _plain(text: str) -> str:
    return _SCALAR.sub(r"\1\2", text) if "np." in text and text[0] in "([" else text


def _plain_operator_attributes(module: Any) -> None:
    """The text ends up in symbol files and in CustomOps, where others have to parse it."""
    to_c = module.c_str_array
    module.c_str_array = lambda strings: to_c([_plain(text) for text in strings])


def _plain_symbol_attributes(module: Any) -> None:
    set_attr = module.Symbol._set_attr

    @functools.wraps(set_attr)
    def set_plain_attr(self: Any, **attrs: Any) -> None:
        set_attr(self, **{k: _plain(v) if isinstance(v, str) else v for k, v in attrs.items()})

    module.Symbol._set_attr = set_plain_attr


def _metric_sums_in_float64(module: Any) -> None:
    """In NumPy 2 a Python float plus a float32 is a float32, too narrow for an epoch's total."""

    def widening(reset: Callable[[Any], None], *sums: str) -> Callable[[Any], None]:
        @functools.wraps(reset)
        def reset_to_float64(metric: Any) -> None:
            reset(metric)
            for name in sums:
                setattr(metric, name, module.numpy.float64(0))

        return reset_to_float64

    base = module.EvalMetric
    base.reset = widening(base.reset, "sum_metric", "global_sum_metric")
    base.reset_local = widening(base.reset_local, "sum_metric")


def _tobytes_for_tostring(module: Any) -> None:
    """A method of ndarray cannot be put back, so rename it in the callers' code objects."""
    for function in (module.pack, module.pack_img):
        code = function.__code__
        names = tuple("tobytes" if name == "tostring" else name for name in code.co_names)
        function.__code__ = code.replace(co_names=names)


def _scipy_csr_namespace(module: Any) -> None:
    """Every `mx.nd.array` call reads `scipy.sparse.csr`, which SciPy has deprecated."""
    if module.spsp is not None:
        module.spsp = SimpleNamespace(**{**vars(module.spsp), "csr": module.spsp})


def _text_results(module: Any) -> None:
    """None of MXNet's packed functions returns a string, but a plugin's may."""
    module.RETURN_SWITCH[module.TypeCode.STR] = lambda value: value.v_str.decode()


_FOR_ALL: dict[str, Callable[[Any], None]] = {
    "mxnet._ffi._ctypes.types": _text_results,
    "mxnet.autograd": saved_tensors.keep_contents,
    "mxnet.gluon.data.dataloader": workers.seed_each,
    "mxnet.kvstore.kvstore": distributed.optimize_in_workers,
    "mxnet.ndarray.ndarray": dlpack.add_protocol,
    "mxnet.ndarray.numpy._op": np_values.eager_functions,
    "mxnet.ndarray.sparse": _scipy_csr_namespace,
    "mxnet.ndarray.utils": _scipy_csr_namespace,
    "mxnet.numpy._register": np_values.generated_functions,
    "mxnet.numpy.multiarray": np_values.arrays,
    "mxnet.operator": custom_ops.mend,
    "mxnet.recordio": _tobytes_for_tostring,
    "mxnet.symbol.numpy._register": np_values.generated_functions,
    "mxnet.symbol.numpy._symbol": np_values.symbols,
}
_FOR_NUMPY_2: dict[str, Callable[[Any], None]] = {
    "mxnet._ctypes.ndarray": _plain_operator_attributes,
    "mxnet._ctypes.symbol": _plain_operator_attributes,
    "mxnet.metric": _metric_sums_in_float64,
    "mxnet.symbol.symbol": _plain_symbol_attributes,
}


def patch(module: Any) -> None:
    from .old_numpy import IS_NUMPY_2  # late, for the reason given in imports.py

    patches = _FOR_ALL | _FOR_NUMPY_2 if IS_NUMPY_2 else _FOR_ALL
    if apply := patches.get(module.__name__):
        apply(module)
    saving.protect(module)
