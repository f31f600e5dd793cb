"""A record of an installed `mxnet`, with no files, so that pip leaves stock and NumPy alone."""

import shutil
from importlib import metadata
from pathlib import Path

from . import frontend

# A requirement such as `mxnet==1.9.1` ignores the local part of a version.
_LOCAL_PART = "+remx"


def add(folder: Path) -> bool:
    """Does nothing, and says so, if a real `mxnet` is installed."""
    remove(folder)
    if any(metadata.distributions(name="mxnet")):
        return False
    # A build such as mxnet-cu112 has the frontend under another package's name.
    version = frontend.version_in(frontend.folder()) + _LOCAL_PART
    record = folder / f"mxnet-{version}.dist-info"
    fields = {
        "Metadata-Version": "2.1",
        "Name": "mxnet",
        "Version": version,
        "Summary": "Stands for MXNet while remx is enabled",
        "Requires-Dist": "remx",
    }
    files = {
        "METADATA": "".join(f"{key}: {value}\n" for key, value in fields.items()),
        "INSTALLER": "remx\n",
    }
    files["RECORD"] = "".join(f"{record.name}/{name},,\n" for name in [*files, "RECORD"])
    record.mkdir()
    for name, text in files.items():
        (record / name).write_text(text)
    return True


def remove(folder: Path) -> None:
    for record in folder.glob(f"mxnet-*{_LOCAL_PART}.dist-info"):
        shutil.rmtree(record)
