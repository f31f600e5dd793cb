"""The frontend keeps one set of backward dependencies, for all Python operators and threads."""

import threading
from typing import Any


def dependencies_by_thread(module: Any) -> None:
    """remx declares an operator's again just before its backward pass, on the same thread."""
    # Stock, which a comparison runs under the same shims, does those on different threads.
    if not hasattr(module._LIB, "RemxVersion"):
        return
    declared = threading.local()
    module._Registry.result_deps = property(
        lambda _: getattr(declared, "numbers", set()),
        lambda _, numbers: setattr(declared, "numbers", numbers),
    )
