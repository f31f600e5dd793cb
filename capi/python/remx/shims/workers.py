"""Worker processes: how they start, how they send arrays, and their random numbers."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

from .callers import is_old_code


def seed_each(module: Any) -> None:
    """Forked workers would repeat one another's `np.random`, and those of earlier loaders."""
    import random

    def seeding(start: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(start)
        def seed_and_start(*args: Any) -> None:
            generator = module.np.random
            own = module.nd.random.randint(0, 2**31 - 1, shape=(1,)).asnumpy()[0]
            generator.seed([generator.randint(2**31 - 1), own])
            random.seed(generator.bytes(16))
            start(*args)

        return seed_and_start

    module._worker_initializer = seeding(module._worker_initializer)
    module.worker_loop_v1 = seeding(module.worker_loop_v1)


def _rebuild(wrap: Callable[[Any], Any], descriptor: Any, shape: Any, dtype: Any) -> Any:
    from mxnet.ndarray.ndarray import _new_from_shared_mem

    return wrap(_new_from_shared_mem(os.getpid(), descriptor.detach(), shape, dtype))


def send_descriptors(module: Any) -> None:
    """On macOS the frontend sends a number that names MXNet's memory. remx's has no name."""
    from multiprocessing.reduction import DupFd

    def reduce(array: Any) -> Any:
        _, descriptor, shape, dtype = array._to_shared_mem()
        return _rebuild, (type(array), DupFd(descriptor), shape, dtype)

    for kind in (module.nd.NDArray, module._mx_np.ndarray):
        module.ForkingPickler.register(kind, reduce)


def fork_by_default(module: Any) -> None:
    """`module` is `multiprocessing.context`. A start method that the program sets still holds."""
    default = module._default_context
    today = default._default_context._name
    if today != "forkserver":
        return

    class ByCaller(module.BaseContext):
        @property
        def _name(self) -> str:
            return "fork" if "mxnet" in sys.modules and is_old_code() else today

        @property
        def Process(self) -> Any:
            return self.get_context().Process

        def get_context(self, method: str | None = None) -> Any:
            return super().get_context(method or self._name)

    default._default_context = ByCaller()
    # A pool keeps its context for the workers that its own thread starts later.
    get_context = module.DefaultContext.get_context
    module.DefaultContext.get_context = lambda *args, **kw: get_context(*args, **kw).get_context()
