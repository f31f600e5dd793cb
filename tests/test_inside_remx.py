"""Runs the checks that import `remx`, which would put its shims into this process for good."""

from pathlib import Path

from package.environments import CHECKOUT

CHECKS = ["debugging/pages_checks.py", "extensions/python_operator_checks.py"]


def test_checks():
    files = [Path(__file__).parent / name for name in CHECKS]
    CHECKOUT.output("python", "-m", "remx", "run", "-m", "pytest", "-q", *files)
