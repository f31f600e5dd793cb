"""`remx plugin check` finds each flaw of tests/fixtures/flawed, and none in our own plugins."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import REMX_LIBRARY
from support.programs import built_plugin

FLAWED = built_plugin("flawed")

# For each plugin, the operators for which some check cannot be made.
BUNDLED = {
    "tensor": {"_set_value"},
    "nn": set(),
    "optimizer": {"reset_arrays"},
    "random": {"_npi_bernoulli", "_npi_choice"},
}


def sections(report):
    return dict(re.findall(r"^(\w+): (\w+\n(?:    .*\n)+)", report, re.MULTILINE))


@pytest.fixture(scope="module")
def flawed(remx_plugin):
    done = remx_plugin("check", FLAWED, "--timeout=4")
    assert done.returncode == 1, done.stderr
    assert "operators: 2 passed, 12 failed, 2 incomplete" in done.stdout
    return sections(done.stdout)


@pytest.mark.parametrize(
    ("operator", "finding"),
    [
        ("wrong_gradient", "gradient: the gradient of data .* but the numeric gradient is"),
        ("headless_gradient", "gradient: .*ignores the head gradient.*--not-derivative"),
        ("detached_gradient", "second derivative: the second-order gradient of data .* is 0, but"),
        ("forgotten_factor", "gradient: .*factor=0.7"),
        ("wrong_at_zero", "gradient: .*where data is 0, is .* from the left and .* from the right"),
        ("wrong_curvature_at_zero", "second derivative: .*where data is 0"),
        ("wrong_at_ties", "gradient: .*where left equals right"),
        ("shape_too_large", "shapes: .*1 of its 12 elements are never written"),
        ("shape_not_transposed", "shapes: .*panicked.*shape rule"),
        ("needs_an_element", r"empty: with the shapes \[\(0, 4\)\].*panicked"),
        ("crashes", "shapes: it crashed: Aborted.*NOT CHECKED: types"),
        ("hangs", "shapes: it hangs.*NOT CHECKED: types"),
    ],
)
def test_finds_the_flaw_and_no_other(flawed, operator, finding):
    assert re.match(f"FAILED\n    FAILED: {finding}", flawed[operator], re.DOTALL)
    assert flawed[operator].count("FAILED:") == 1


def test_what_was_not_checked_has_not_passed(flawed):
    assert flawed["counts_calls"].startswith("INCOMPLETE")
    assert "hybridized: its results differ between equal calls" in flawed["counts_calls"]
    assert "cannot guess the parameter unit" in flawed["needs_hints"]
    assert "passed" not in flawed["needs_hints"]


def test_the_source_gives_hints(flawed):
    assert flawed["declares_hints"].startswith("passed")
    assert "by design not the derivative: its source says so" in flawed["declares_hints"]


def test_exit_status_when_incomplete(remx_plugin):
    assert remx_plugin("check", FLAWED, "--only=needs_hints").returncode == 1
    assert remx_plugin("check", FLAWED, "--only=counts_calls").returncode == 0
    assert remx_plugin("check", FLAWED, "--only=counts_calls", "--strict").returncode == 1


def test_hints(remx_plugin):
    done = remx_plugin(
        *("check", FLAWED, "--strict", "--only=needs_hints", "--only=headless_gradient"),
        *("--param=needs_hints.unit=kelvin", "--shapes=needs_hints=7"),
        *("--values=needs_hints=250:300", "--not-derivative=headless_gradient"),
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "passed: shapes, types, gradient, add" in sections(done.stdout)["needs_hints"]
    assert "second derivative: needs_hints has no second derivative" in done.stdout
    assert "not applicable: gradient, second derivative: by design" in done.stdout


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--only=absent", "has no operator absent"),
        ("--param=unit", "expected the like of"),
        ("--shapes=needs_hints=2,x", "expected the like of"),
        ("--values=needs_hints=3:1", "expected the like of"),
        ("--timeout=0", "invalid seconds"),
    ],
)
def test_bad_options(remx_plugin, option, message):
    done = remx_plugin("check", FLAWED, option)
    assert done.returncode == 2
    assert message in done.stderr


@pytest.mark.parametrize(
    ("example", "options"),
    [
        ("moving_average", []),
        ("faster_kernel", []),
        # Its gradient treats the peak as a constant.
        ("stateful_operator", ["--not-derivative=peak_scale"]),
    ],
)
def test_example(remx_plugin, example, options):
    done = remx_plugin("check", built_plugin(example), "--strict", *options)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "1 passed, 0 failed" in done.stdout


@pytest.fixture(scope="module")
def bundled(remx_plugin):
    def check(plugin):
        return remx_plugin("check", REMX_LIBRARY.with_name(f"libremx_{plugin}.so"))

    with ThreadPoolExecutor(2) as pool:
        return dict(zip(BUNDLED, pool.map(check, BUNDLED), strict=True))


@pytest.mark.parametrize("plugin", BUNDLED)
def test_bundled_plugin(bundled, plugin):
    done = bundled[plugin]
    reports = sections(done.stdout)
    others = {name: text for name, text in reports.items() if not text.startswith("passed")}
    assert done.returncode == 0, f"{others}\n{done.stderr}"
    assert others.keys() == BUNDLED[plugin], others
    assert len(reports) > 25
