"""Runs the checks that import `remx`, which would put its shims into this process for good."""

from pathlib import Path

from package.environments import CHECKOUT


def test_checks():
    files = sorted(Path(__file__).parent.glob("*_checks.py"))
    CHECKOUT.output("python", "-m", "remx", "run", "-m", "pytest", "-q", *files)
