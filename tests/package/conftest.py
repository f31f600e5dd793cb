import os
import subprocess
import sys

import pytest

from support import REMX_LIBRARY, ROOT


@pytest.fixture(scope="session")
def remx_plugin():
    """Runs the checkout's `remx plugin`."""

    def run(*arguments, cwd=None):
        env = {"PYTHONPATH": str(ROOT / "capi/python"), "REMX_LIBRARY": str(REMX_LIBRARY)}
        command = [sys.executable, "-m", "remx", "plugin", *arguments]
        return subprocess.run(
            command, cwd=cwd, env=os.environ | env, capture_output=True, text=True, timeout=600
        )

    return run
