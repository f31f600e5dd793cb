import os
import subprocess
import sys

import pytest

from package.environments import FROM_CHECKOUT, Environment
from support import REMX_LIBRARY, ROOT


@pytest.fixture(scope="session")
def remx_plugin():
    """Runs the checkout's `remx plugin`."""

    def run(*arguments, cwd=None):
        command = [sys.executable, "-m", "remx", "plugin", *arguments]
        env = os.environ | FROM_CHECKOUT
        return subprocess.run(
            command, cwd=cwd, env=env, capture_output=True, text=True, timeout=600
        )

    return run


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """Under `make` it is built through cargo, which has nothing left to do."""
    folder, env = tmp_path_factory.mktemp("wheel"), dict(os.environ)
    if "CARGO_TARGET_DIR" not in env or "REMX_LIBRARY" in env:
        env["REMX_PREBUILT"] = str(REMX_LIBRARY)
    command = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", folder, ROOT]
    subprocess.run(command, env=env, check=True)
    (built,) = folder.iterdir()
    return built


@pytest.fixture(scope="session")
def newest(wheel, tmp_path_factory):
    """Today's Python, which had NumPy 2 before it got the wheel, and has no stock MXNet."""
    provide = [ROOT / ".ci/provide-python", ROOT / ".venv/python"]
    python = subprocess.check_output(provide, text=True).strip()
    environment = Environment.create(python, tmp_path_factory.mktemp("newest"), "numpy>=2")
    environment.pip("install", "--no-compile", wheel)
    return environment
