"""What is known of the installed packages that build on MXNet."""

from __future__ import annotations

import re
from collections.abc import Callable
from importlib import metadata
from typing import NamedTuple


def _version(package: str) -> tuple[int, ...]:
    """Empty if it is not installed."""
    try:
        return tuple(map(int, re.findall(r"\d+", metadata.version(package))[:3]))
    except metadata.PackageNotFoundError:
        return ()


def _between(package: str, first: tuple[int, ...], end: tuple[int, ...]) -> Callable[[], bool]:
    return lambda: first <= _version(package) < end


class Known(NamedTuple):
    """The first row of a package that applies counts. Without a `trouble`, it works."""

    package: str
    applies: Callable[[], bool] = lambda: True
    trouble: str = ""


_USE_LAUNCH = (
    "its MXNet part links against stock's C++ classes. "
    "Use a `dist_sync` store under `remx launch`, which runs over MPI"
)
KNOWN = [
    Known("byteps", trouble=_USE_LAUNCH),
    Known("horovod", trouble=_USE_LAUNCH),
    Known(
        "mxboard",
        lambda: _version("protobuf") >= (4,),
        "it does not import with protobuf 4 or later. Use tensorboardX's SummaryWriter",
    ),
    Known("dgl", _between("dgl", (0,), (1, 1, 1))),
    Known(
        "dgl",
        lambda: _version("dgl") >= (1, 1, 3) and not _version("torch"),
        "it imports PyTorch even with DGLBACKEND=mxnet. Install torch, or dgl 1.1.0",
    ),
    Known("gluoncv", _between("gluoncv", (0, 10), (1,))),
    Known("gluonnlp", _between("gluonnlp", (0, 10), (1,))),
    Known(
        "gluonnlp",
        _between("gluonnlp", (1,), (2,)),
        "it needs the frontend of MXNet 2.0. Use gluonnlp 0.10",
    ),
    Known("gluonts", _between("gluonts", (0, 14), (0, 17))),
    Known("insightface", _between("insightface", (0, 1), (0, 2))),
    Known("keras-mxnet", _between("keras-mxnet", (2, 2), (3,))),
    Known("sockeye", _between("sockeye", (2,), (3,))),
]


def report() -> str:
    rows: dict[str, Known] = {}
    for row in KNOWN:
        if _version(row.package) and row.applies():
            rows.setdefault(row.package, row)
    named = {f"{name} {metadata.version(name)}": row.trouble for name, row in rows.items()}
    working = ", ".join(name for name, trouble in named.items() if not trouble)
    lines = [f"known to work: {working}"] if working else []
    lines += [f"{name} does not work: {trouble}" for name, trouble in named.items() if trouble]
    return "\n".join(lines) or "none is installed that is known to work or to fail"
