"""Takes out of a script what would make two runs of it differ, on either library."""

from __future__ import annotations

import inspect
import random
from collections.abc import Callable
from typing import Any

import numpy as np

from .patching import around

Note = Callable[[str], None]
# From this length on, stock's shuffle of a vector depends on its number of threads.
PARALLEL_SHUFFLE = 1000


def seed_python(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    # A generator that is given no seed takes its entropy from here.
    setattr(np.random.bit_generator, "randbits", random.Random(seed).getrandbits)  # noqa: B010


def prepare_mxnet(mx: Any, seed: int, note: Note) -> None:
    def load_here(original: Any, /, *args: Any, **options: Any) -> None:
        given = inspect.signature(original).bind(*args, **options)
        if given.arguments.pop("num_workers", 0):
            note("DataLoader ran without workers, whose random numbers depend on timing.")
            given.arguments.pop("prefetch", None)
        original(*given.args, **given.kwargs)

    def decode_in_order(original: Any, /, *args: Any, **options: Any) -> Any:
        note("Images were decoded on one thread, or stock's augmentation would depend on timing.")
        return original(*args, **options | {"preprocess_threads": 1, "ctx": "gpu"})

    def shuffle_rows(original: Any, /, data: Any, *args: Any, **options: Any) -> Any:
        if data.ndim != 1 or data.size < PARALLEL_SHUFFLE:
            return original(data, *args, **options)
        note("Long vectors were shuffled as columns, or stock's order would depend on its threads.")
        shuffled, out = original(data.reshape(-1, 1)).reshape(-1), options.get("out")
        return shuffled if out is None else shuffled.copyto(out)

    def without_dropout(original: Any, /, *args: Any, **options: Any) -> Any:
        # MXNET_USE_MKLDNN_RNN=0 is no cure: stock then has wrong gradients for several layers.
        if float(options.get("p") or 0) > 0 and int(options.get("num_layers") or 1) > 1:
            note("RNN ran without its dropout: stock leaves that out, and remx would apply it.")
            options["p"] = 0
        return original(*args, **options)

    mx.random.seed(seed)
    around(mx.gluon.data.DataLoader, "__init__", load_here)
    for name in dir(mx.io):
        if name.startswith("Image") and "Record" in name:
            around(mx.io, name, decode_in_order)
    for module, name in [(mx.nd, "shuffle"), (mx.nd._internal, "_shuffle")]:
        around(module, name, shuffle_rows)
    around(mx.nd.numpy._internal, "shuffle", shuffle_rows)
    for module in (mx.nd, mx.sym):
        around(module, "RNN", without_dropout)
        around(module.numpy_extension, "rnn", without_dropout)
