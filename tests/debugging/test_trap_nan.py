"""`remx run --trap-nan`."""

import json
import re
from pathlib import Path

import pytest

from package.environments import CHECKOUT

CASES = Path(__file__).with_name("trap_cases.py")
# The finding, what an operand holds, and the comment on the first line that is named.
FINDINGS = {
    "eager": ("log made a NaN", r"data +\(1, 3\) +float32 +from -2 to 3", "the logarithm"),
    "eager_gradient": (
        "the gradient of sqrt in layer root made an infinity",
        "saved value .* from 0 to 2",
        "the root",
    ),
    "hybridized_gradient": (
        "the gradient of sqrt in layer root_sqrt0 made an infinity",
        r"head gradient +\(2,\) +float32 +all 1\n(.*\n)* +run from .* # the backward pass",
        "the root",
    ),
    "second_derivative": (
        "the gradient of _power_scalar made an infinity",
        "1 infinite, the rest 0.75",
        "the power",
    ),
    "module": ("exp in layer grow made an infinity", "all 200", "the exponential"),
    "numpy_mode": ("_npi_true_divide made an infinity", r"rhs +\(\) .* all 0", "the quotient"),
    "in_place_float16": ("broadcast_mul made an infinity", "float16 +all 300", "the square"),
    "optimizer_state": ("adam_update made an infinity", "new var .* 1 infinite", "the update"),
    "sparse": ("dot made an infinity", r"float32 csr +all 1e\+30", "the product"),
    "python_operator": ("spoil made a NaN", "2 NaN", "the call"),
    "data_sized": ("log in layer late made an infinity", r"\(1,\) .* all 0", "the late one"),
    "row_without_a_key": ("softmax in layer attention made a NaN", "3 infinite", "F.softmax"),
}


def run(*words):
    return CHECKOUT.run("python", "-m", "remx", "run", "--trap-nan", *words, OMP_NUM_THREADS="1")


@pytest.fixture(scope="module")
def outcomes():
    return {name: rest for name, *rest in map(json.loads, run(CASES).stdout.splitlines())}


@pytest.mark.parametrize("name", FINDINGS)
def test_the_first_maker_is_named(outcomes, name):
    (finding, operand, line), (error, report) = FINDINGS[name], outcomes[name]
    assert "--trap-nan" in error
    assert report.startswith(f"remx: {finding}\n")
    assert re.search(operand, report)
    assert re.search(rf"written at +{re.escape(str(CASES))}:\d+ .*{line}", report)


@pytest.mark.parametrize("name", ["masks", "asked_for", "training", "deferred_error"])
def test_what_is_no_finding(outcomes, name):
    assert outcomes[name] == ["", ""]


def test_a_nan_in_the_data_gets_one_note(outcomes):
    error, report = outcomes["nan_in_the_data"]
    assert not error and re.fullmatch(r"remx: note: _plus_scalar at .* reads a NaN .*\n", report)


ENDINGS = {
    "finally": "try: bad()\nfinally: print('last')",
    "caught": "try: bad()\nexcept Exception: print('last')",
    "caught in a loop": "print('last')\nwhile True:\n try: bad()\n except Exception: pass",
    "in a worker": "print('last', flush=True)\n"
    "data = mx.gluon.data.SimpleDataset([0]).transform(lambda _: bad())\n"
    "list(mx.gluon.data.DataLoader(data, 1, num_workers=1))",
}


@pytest.mark.parametrize("name", ENDINGS)
def test_the_program_fails_with_one_report(name):
    done = run("-c", f"import mxnet as mx\nbad = lambda: mx.nd.zeros(1).log()\n{ENDINGS[name]}")
    assert (done.returncode, done.stdout) == (1, "last\n")
    assert done.stderr.count("log made an infinity") == 1 and "Traceback" not in done.stderr
    assert "written at  <string>:2" in done.stderr
