"""What holds for every operator: it is implemented, has stock's signature, a test and docs."""

import csv
import subprocess
import sys

from support import ROOT, STOCK, copy_libraries, observe
from support.programs import run_script
from support.tables import cases_in, plugin_test_modules

with (ROOT / "tests/conformance/operators.tsv").open() as table:
    CANONICAL = {
        name: row["name"]
        for row in csv.DictReader(table, delimiter="\t")
        for name in [row["name"], *row["aliases"].split(",")]
        if name != "-"
    }
# Stock lists the parameters of `_arange` for `_linspace`, which accepts others.
OTHER_SIGNATURES = {"_linspace", "_npi_linspace"}


def signatures(names):
    return {name: observe.signature(name) for name in names}


def operators_with_a_test(module):
    """Those in a module's lists of `CASES`, and those that it says it tests in another way."""
    return {case.op for case in cases_in(module)} | set(getattr(module, "TESTED_OTHERWISE", []))


def test_every_name_of_stock_is_there_without_the_catalog(tmp_path):
    script = """
        print(*mx.operator.get_all_registered_operators())
        assert mx.np.zeros(2).shape == (2,) and mx.io.LibSVMIter and mx.io.ImageRecordIter_v1
    """
    listed = run_script(script, library=copy_libraries(tmp_path, without=["*catalog*"])).stdout
    assert sorted(CANONICAL.keys() - set(listed.split())) == []


def test_arguments_have_stocks_names_order_types_and_defaults():
    names = sorted(CANONICAL.keys() - OTHER_SIGNATURES)
    ours, theirs = signatures(names), STOCK.call(signatures, names)
    assert [(ours[name], theirs[name]) for name in names if ours[name] != theirs[name]] == []


def test_every_operator_has_a_row_in_a_test_table():
    names = (name for module in plugin_test_modules() for name in operators_with_a_test(module))
    tested = {CANONICAL.get(name, name) for name in names}
    # Other tests load plugins into this process.
    fresh = run_script("print(*mx.operator.get_all_registered_operators())").stdout.split()
    untested = {CANONICAL.get(name, name) for name in fresh} - tested
    assert not untested, " ".join(sorted(untested))


def test_the_reference_is_current():
    command = [sys.executable, ROOT / "tools/operator_reference.py"]
    generated = subprocess.check_output(command, text=True)
    assert generated == (ROOT / "docs/operators.md").read_text(), "run `make docs`"
