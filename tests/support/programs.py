"""Runs scripts in processes of their own, and finds the plugins that `make build` has built."""

import os
import subprocess
import sys
import textwrap

from .libraries import REMX_LIBRARY, ROOT, TARGET


def built_plugin(name):
    return str(TARGET / f"release/lib{name}.so")


def run_script(script, *, library=REMX_LIBRARY, with_remx=False, path=(), **env):
    """Runs `script` after importing mx and np. It must succeed; returns the finished process.

    With remx, `path` has further folders for PYTHONPATH."""
    source = "import mxnet as mx, numpy as np\n" + textwrap.dedent(script)
    env = os.environ | {"MXNET_LIBRARY_PATH": str(library)} | env
    if with_remx:
        source = "import remx\n" + source
        folders = os.pathsep.join(map(str, [ROOT / "capi/python", *path]))
        env |= {"PYTHONPATH": folders, "REMX_LIBRARY": str(library)}
    done = subprocess.run(
        [sys.executable, "-c", source], env=env, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done
