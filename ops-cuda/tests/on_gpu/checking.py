"""What a check is, and how it reports. A comparison that fails is logged, and the check goes on."""

import contextlib
import os
import re
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import mxnet as mx
import numpy as np

SKIPPED_STATUS = 77
# Older GPUs lack bfloat16. Any other refusal may be a mistake in our calls.
USUAL_WARNINGS = "refused .* in bfloat16"
failures = 0


@dataclass(frozen=True)
class Check:
    name: str
    function: Callable
    settings: dict = field(default_factory=dict)
    """Variables of the environment."""
    warnings: str = USUAL_WARNINGS
    """A pattern. Any other warning of remx fails the check."""
    is_alone: bool = False
    seconds: float = 120


class Skipped(Exception):
    pass


def options(**given):
    """Sets fields of the function's `Check`."""

    def decorate(function):
        function.options = given
        return function

    return decorate


def variants(settings_by_suffix):
    """Makes several checks of one function."""

    def decorate(function):
        function.variants = settings_by_suffix
        return function

    return decorate


# For what calls cuDNN or cuBLAS.
in_each_arithmetic = variants(
    {
        "": {"CHECK_ALLOWS_TF32": "1"},
        ".no_tensor_cores": {"MXNET_CUDA_ALLOW_TENSOR_CORE": "0"},
        ".plain": {"REMX_CUDA_PLAIN": "1"},
    }
)


def allows_tf32():
    """Whether float32 operands may have been rounded to 10 bits, as they are by default."""
    return "CHECK_ALLOWS_TF32" in os.environ


def checks_of(module):
    for name, function in vars(module).items():
        if name.startswith("check_"):
            check = Check(f"{module.__name__}.{name}", function, **getattr(function, "options", {}))
            for suffix, settings in getattr(function, "variants", {"": {}}).items():
                yield replace(check, name=check.name + suffix, settings=check.settings | settings)


def place_in_check():
    frames = [frame for frame in traceback.extract_stack() if frame.name.startswith("check_")]
    return f"{Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else "its end"


@contextlib.contextmanager
def comparison(label=""):
    """The body may append remarks to the list that it gets."""
    global failures
    remarks, place = [], f"{place_in_check()} {label}".strip()
    # A crash leaves this as the last line.
    print(f"begin   {place}", flush=True)
    try:
        yield remarks
    except Skipped:
        raise
    except Exception as error:
        failures += 1
        details = str(error) if isinstance(error, AssertionError) else ""
        print(f"FAILED  {place}\n{details or traceback.format_exc()}", flush=True)
    else:
        print("passed ", place, *remarks, flush=True)


def expect(is_true, label=""):
    with comparison(label):
        assert is_true, "it is false"


def expect_close(found, wanted, rtol=0.0, atol=0.0):
    with comparison():
        found, wanted = (x.asnumpy() if hasattr(x, "asnumpy") else x for x in (found, wanted))
        np.testing.assert_allclose(found, wanted, rtol, atol)


@contextlib.contextmanager
def expect_error(pattern, kind=mx.MXNetError):
    with comparison(), np.testing.assert_raises_regex(kind, pattern):
        yield


def unexpected_warnings(check, log):
    warnings = re.findall("^remx: .*", log, re.MULTILINE)
    return [line for line in warnings if not re.search(f"{USUAL_WARNINGS}|{check.warnings}", line)]


def perform(check):
    """Runs it in this process, and gives the exit status."""
    global failures
    os.environ.update(check.settings)
    try:
        mx.random.seed(1)
        check.function()
        mx.nd.waitall()
    except Skipped as reason:
        print(f"skipped {reason}")
        return SKIPPED_STATUS
    except Exception:
        failures += 1
        print("FAILED  and cannot go on")
        traceback.print_exc(file=sys.stdout)
    return int(failures > 0)
