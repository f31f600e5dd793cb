"""What the frontend loses of Python operators: dependencies, and a `NumpyOp`'s exceptions."""

import functools
import sys
import threading
from collections.abc import Callable
from typing import Any

_PASSES = (
    "MXExecutorForward",
    "MXExecutorBackwardEx",
    "MXInvokeCachedOpEx",
    "MXAutogradBackwardEx",
)


def mend(module: Any) -> None:
    # Stock, which a comparison runs under the same shims, calls back on other threads.
    if hasattr(module._LIB, "RemxVersion"):
        _keep_dependencies_by_thread(module)
        _raise_numpy_op_errors(module)


def _keep_dependencies_by_thread(module: Any) -> None:
    """remx declares an operator's again just before its backward pass, on the same thread."""
    declared = threading.local()
    module._Registry.result_deps = property(
        lambda _: getattr(declared, "numbers", set()),
        lambda _, numbers: setattr(declared, "numbers", numbers),
    )


def _raise_numpy_op_errors(module: Any) -> None:
    """Its callbacks return no status, so the pass would go on with outputs that were not filled."""
    caught, get_symbol = threading.local(), module.NumpyOp.get_symbol

    def catching(method: Callable[..., None]) -> Callable[..., None]:
        def run(*args: Any, **kwargs: Any) -> None:
            try:
                method(*args, **kwargs)
            except Exception as error:
                vars(caught).setdefault("error", error)
                raise

        return run

    def raise_caught(status: int, *_: object) -> int:
        if error := vars(caught).pop("error", None):
            raise sys.modules["mxnet.base"].MXNetError(
                f"a NumpyOp has failed: {error!r}"
            ) from error
        return status

    @functools.wraps(get_symbol)
    def get_watched_symbol(op: Any, *args: Any, **kwargs: Any) -> Any:
        if op.info_ is None:
            op.forward, op.backward = catching(op.forward), catching(op.backward)
        for name in _PASSES:
            getattr(module._LIB, name).errcheck = raise_caught
        return get_symbol(op, *args, **kwargs)

    module.NumpyOp.get_symbol = get_watched_symbol
