"""Sends the files that Python writes through remx's saving, and keeps a checkpoint's together."""

from __future__ import annotations

import ctypes
import functools
import os
import re
import sys
from collections.abc import Callable
from typing import Any

# The methods of each module that save several files.
CHECKPOINTS = {
    "mxnet.gluon.block": ["Block.save", "HybridBlock.export"],
    "mxnet.gluon.contrib.estimator.event_handler": ["CheckpointHandler._save_params_and_trainer"],
    "mxnet.model": ["save_checkpoint"],
    "mxnet.module.bucketing_module": ["BucketingModule.save_checkpoint"],
    "mxnet.module.module": ["Module.save_checkpoint"],
}
# These write a model or an optimizer's states with `open`.
WRITERS = {
    "mxnet.gluon.block",
    "mxnet.gluon.trainer",
    "mxnet.kvstore",
    "mxnet.kvstore.kvstore",
    "mxnet.module.module",
}
# What the methods in CHECKPOINTS call, and a subclass may override.
_STEPS = ("save_params", "save_parameters", "save_optimizer_states", "save_states")


def protect(module: Any) -> None:
    name = module.__name__
    base = sys.modules["mxnet.base"]
    # A comparison runs stock under the same shims.
    if not hasattr(base._LIB, "RemxSaveBytes"):
        return
    if name in WRITERS:
        module.open = functools.partial(_open, base)
    for path in CHECKPOINTS.get(name, []):
        owner_name, _, function = path.rpartition(".")
        owner = getattr(module, owner_name) if owner_name else module
        # `Block.save` came with 1.9.
        if hasattr(owner, function):
            setattr(owner, function, _all_or_none(base, getattr(owner, function)))


def write_together(base: Any, files: dict[str, list[bytes]]) -> None:
    """Saves all the files, each from its parts, or none of them."""

    def write() -> None:
        for file, parts in files.items():
            with _Draft(base, file) as draft:
                for part in parts:
                    draft.write(part)

    (_all_or_none(base, write) if len(files) > 1 else write)()


def _open(base: Any, file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
    if mode in ("w", "wb") and not isinstance(file, int):
        return _Draft(base, file)
    return open(file, mode, *args, **kwargs)


class _Draft:
    """Collects what a `with open(...)` block writes, and saves it if the block succeeds."""

    def __init__(self, base: Any, file: Any) -> None:
        self._base, self._file = base, os.fspath(file)
        self._parts: list[bytes] = []

    def write(self, part: bytes | str) -> None:
        self._parts.append(part.encode() if isinstance(part, str) else part)

    def __enter__(self) -> _Draft:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure is not None:
            return
        # To Python, `stdout` and `file://a` are plain names.
        path, data = os.path.join(b".", os.fsencode(self._file)), b"".join(self._parts)
        if self._base._LIB.RemxSaveBytes(path, data, ctypes.c_size_t(len(data))) != 0:
            # The same class as `open` and `write` raise.
            message = self._base._LIB.MXGetLastError().decode()
            if code := re.search(r"\(os error (\d+)\)$", message):
                raise OSError(int(code[1]), os.strerror(int(code[1])), self._file)
            raise OSError(message)


def _has_own_steps(saver: Any) -> bool:
    """A subclass's method may use its file as soon as it has saved it, so that cannot wait."""
    owners = [saver, getattr(saver, "net", None), getattr(saver, "trainer", None)]
    steps = [getattr(type(owner), step, None) for owner in owners for step in _STEPS]
    return any(step and not getattr(step, "__module__", "").startswith("mxnet.") for step in steps)


def _all_or_none(base: Any, save: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(save)
    def save_together(*args: Any, **kwargs: Any) -> Any:
        # `export` calls none of the steps.
        if save.__name__ != "export" and any(map(_has_own_steps, args)):
            return save(*args, **kwargs)
        is_complete = False
        try:
            base._LIB.RemxBeginCheckpoint()
            result = save(*args, **kwargs)
            is_complete = True
            return result
        finally:
            base.check_call(base._LIB.RemxEndCheckpoint(is_complete))

    return save_together
