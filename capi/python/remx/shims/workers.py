"""Each worker of a `DataLoader` gets its own random numbers from NumPy and from Python too."""

import functools
import random
from collections.abc import Callable
from typing import Any


def seed_each(module: Any) -> None:
    """Forked workers would repeat one another's `np.random`, and those of earlier loaders."""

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
