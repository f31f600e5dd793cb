"""An installed wheel's tests, on any platform. tools/platforms/emulate.py has their command."""

import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

FILES = {
    "recorded": "what recording.py has written on x86-64 Linux",
    "plugin": "the library of examples/swish",
    "cpp": "the library of plugins/libapi/tests/fixtures/operators.cc",
}


def pytest_addoption(parser):
    for name, meaning in FILES.items():
        parser.addoption(f"--{name}", type=Path, required=True, help=meaning)


def pytest_report_header():
    import remx

    return f"library under test: {remx.library_path()}"


@pytest.fixture
def plugin(request):
    return request.config.getoption("plugin").resolve()


@pytest.fixture
def command(tmp_path):
    """Runs `remx` in a folder of its own, with `script.py` there, and returns all that it said."""

    def run(*words, script="", status=0):
        (tmp_path / "script.py").write_text(textwrap.dedent(script), "utf-8")
        done = subprocess.run(
            [sys.executable, "-m", "remx", *map(str, words)],
            cwd=tmp_path,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=900,
        )
        assert done.returncode == status, done.stdout
        return done.stdout

    return run
