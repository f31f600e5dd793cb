"""Virtual environments outside the checkout, as a user has them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import REMX_LIBRARY, ROOT

PRINT_IS_REMX = "import mxnet; print(hasattr(mxnet.base._LIB, 'RemxVersion'))"
FROM_CHECKOUT = {"PYTHONPATH": str(ROOT / "capi/python"), "REMX_LIBRARY": str(REMX_LIBRARY)}


class Environment:
    def __init__(self, folder, variables=()):
        self.folder = Path(folder)
        self._variables = dict(variables)

    @classmethod
    def create(cls, python, folder, *requirements):
        subprocess.run([python, "-m", "venv", "--without-pip", folder], check=True)
        # pip compiles nothing here, so the first import must keep its bytecode for the later ones.
        environment = cls(folder, {"PYTHONDONTWRITEBYTECODE": ""})
        environment.pip("install", "--no-compile", *requirements)
        return environment

    def pip(self, *arguments):
        python = self.folder / "bin/python"
        pip = [sys.executable, "-m", "pip", "--python", python, "--disable-pip-version-check"]
        subprocess.run([*pip, "--quiet", *arguments], check=True)

    def run(self, program, *arguments, **env):
        ours = ("MXNET_LIBRARY_PATH", "REMX_LIBRARY", "PYTHONPATH")
        inherited = {key: value for key, value in os.environ.items() if key not in ours}
        return subprocess.run(
            [self.folder / "bin" / program, *arguments],
            env=inherited | self._variables | env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=600,
        )

    def output(self, program, *arguments, **env):
        done = self.run(program, *arguments, **env)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def failure(self, program, *arguments, **env):
        done = self.run(program, *arguments, **env)
        assert done.returncode != 0, done.stdout
        return done.stderr

    def refusal(self, *arguments, **env):
        """The one line with which the `remx` command turns something down."""
        done = self.run("python", "-m", "remx", *arguments, **env)
        assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stdout + done.stderr
        assert done.stderr.startswith("remx: ")
        return done.stderr


# The tests' own, which has stock MXNet.
CHECKOUT = Environment(sys.prefix, FROM_CHECKOUT)


def find_python(version, scratch):
    """From PATH or pyenv, else from conda-forge."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for folder in [*map(Path, os.get_exec_path()), *pyenv.glob("versions/*/bin")]:
        python = folder / f"python{version}"
        probe = [python, "-c", "import ctypes, ssl, venv"]
        if python.is_file() and subprocess.run(probe, capture_output=True).returncode == 0:
            return python
    if not shutil.which("micromamba"):
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"this needs python{version} or micromamba on PATH: `uv python install {version}`")
    create = ["micromamba", "create", "-qy", "-p", scratch / "python", "-c", "conda-forge"]
    subprocess.run([*create, f"python={version}"], check=True)
    return scratch / "python/bin/python"
