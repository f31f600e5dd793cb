"""The frontend sends a distributed store's optimizer to the servers. Without any, it stays here."""

from __future__ import annotations

import ctypes
import functools
import pickle
from typing import Any

_OPTIMIZER, _MULTI_PRECISION = 0, 1


def optimize_in_workers(module: Any) -> None:
    # A comparison runs stock under the same shims.
    if not hasattr(module._LIB, "RemxKVStoreGetServerCount"):
        return
    send_optimizer, set_updater = module.KVStore.set_optimizer, module.KVStore._set_updater

    def lacks_servers(store: Any) -> bool:
        if "dist" not in store.type:
            return False
        count = ctypes.c_int()
        module.check_call(module._LIB.RemxKVStoreGetServerCount(store.handle, ctypes.byref(count)))
        return count.value == 0

    @functools.wraps(send_optimizer)
    def set_optimizer(store: Any, optimizer: Any) -> None:
        if not lacks_servers(store):
            send_optimizer(store, optimizer)
            return
        # A copy, as a server has. Updates run in the background, so a change of the original
        # would reach each worker's updates at another moment.
        store._set_updater(module.opt.get_updater(pickle.loads(pickle.dumps(optimizer))))
        # As with servers, its states cannot be saved or loaded. The callbacks keep it alive.
        store._updater = None
        # The store ends the job if the workers differ in this.
        rates = f"learning_rate={optimizer.learning_rate}, rescale_grad={optimizer.rescale_grad}"
        store._send_command_to_servers(_OPTIMIZER, f"{type(optimizer).__name__}({rates})")
        if optimizer.multi_precision:
            store._send_command_to_servers(_MULTI_PRECISION, "")

    @functools.wraps(set_updater)
    def replace_updater(store: Any, updater: Any) -> None:
        # The frontend drops the old callbacks before the store has waited for their last calls.
        old_callbacks = store._updater_func, store._str_updater_func
        set_updater(store, updater)
        del old_callbacks

    module.KVStore.set_optimizer = set_optimizer
    module.KVStore._set_updater = replace_updater
