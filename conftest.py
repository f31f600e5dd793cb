"""Puts the pytest process on remx before any test imports mxnet, and makes each test repeatable."""

import os
import random
import warnings

import numpy as np
import pytest

pytest.register_assert_rewrite("support")

from support.libraries import REMX_LIBRARY, require_loaded  # noqa: E402

LONGEST = (
    "tests/package/",
    "tests/reliability/",
    "ops-cuda/",
    "tests/extensions/",
    "tests/faults/",
)


def pytest_configure():
    if not REMX_LIBRARY.is_file():
        raise pytest.UsageError(f"{REMX_LIBRARY} is missing: run `cargo build --release`")
    os.environ["MXNET_LIBRARY_PATH"] = str(REMX_LIBRARY)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        require_loaded(REMX_LIBRARY, is_remx=True)


def pytest_report_header():
    return f"library under test: {REMX_LIBRARY}"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests stay in one process, with their fixtures. So do all of tests/package: their
    wheel is built inside the checkout. And all of ops-cuda/tests, which share one simulator."""
    for item in items:
        name = item.nodeid.partition("::")[0]
        folders = ("tests/package/", "ops-cuda/tests/")
        group = next(filter(name.startswith, folders), name)
        item.add_marker(pytest.mark.xdist_group(group))
    # The longest go first, so that no process is left to end the run alone.
    items.sort(key=lambda item: not item.nodeid.startswith(LONGEST))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup():
    """What a test draws does not depend on which tests ran before it."""
    import mxnet

    for seed in (random.seed, np.random.seed, mxnet.random.seed):
        seed(0)
