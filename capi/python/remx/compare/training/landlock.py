"""Has Linux refuse this process and its children any change to files outside a few folders."""

from __future__ import annotations

import ctypes
import os
import struct
from collections.abc import Iterable

CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446
ASK_VERSION, PATH_BENEATH, PR_SET_NO_NEW_PRIVS = 1, 1, 38
# Of <linux/landlock.h>: writing, removing and making files. Versions 2 and 3 add one right each.
CHANGES = {1: 0x1FF2, 2: 0x3FF2, 3: 0x7FF2}

_libc = ctypes.CDLL(None, use_errno=True)


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _call(*arguments: int | bytes | None) -> int:
    wide = (ctypes.c_long(it) if isinstance(it, int) else it for it in arguments)
    return _checked(_libc.syscall(*wide))


def version() -> int:
    """0 if this system has no Landlock."""
    try:
        return _call(CREATE_RULESET, None, 0, ASK_VERSION)
    except OSError:
        return 0


def allow_changes_only_in(folders: Iterable[str]) -> None:
    """Threads that are already running stay free."""
    rights = CHANGES[min(version(), max(CHANGES))]
    rules = _call(CREATE_RULESET, struct.pack("Q", rights), 8, 0)
    for folder in folders:
        descriptor = os.open(folder, os.O_PATH)
        _call(ADD_RULE, rules, PATH_BENEATH, struct.pack("=Qi", rights, descriptor), 0)
        os.close(descriptor)
    _checked(_libc.prctl(PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))))
    _call(RESTRICT_SELF, rules, 0)
    os.close(rules)
