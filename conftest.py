"""Puts the pytest process on remx before any test imports mxnet."""

import os
import warnings

import pytest

pytest.register_assert_rewrite("support")

from support.libraries import REMX_LIBRARY, require_loaded  # noqa: E402


def pytest_configure():
    if not REMX_LIBRARY.is_file():
        raise pytest.UsageError(f"{REMX_LIBRARY} is missing: run `cargo build --release`")
    os.environ["MXNET_LIBRARY_PATH"] = str(REMX_LIBRARY)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        require_loaded(REMX_LIBRARY, is_remx=True)


def pytest_report_header():
    return f"library under test: {REMX_LIBRARY}"
