"""The headers, the library and the list of MXNet's functions agree."""

import csv
import ctypes
import os
import re
import subprocess

import mxnet as mx
import pytest

from support import REMX_LIBRARY, ROOT, remx_with
from support.libraries import TARGET

INCLUDE = ROOT / "capi/libmxnet/include"
HEADERS = sorted(str(path.relative_to(INCLUDE)) for path in INCLUDE.rglob("*.h"))
# These are not boxes with a tag, or belong to functions that are not implemented.
UNCHECKED_HANDLES = ("OpHandle", "DLManagedTensorHandle", "RtcHandle")
# The R package links these, and declares them with dmlc's own headers.
DMLC_FUNCTIONS = {
    "_ZN4dmlc6Stream6CreateEPKcS2_b",
    "_ZN4dmlc10InputSplit6CreateEPKcjjS2_",
    "_ZN4dmlc14RecordIOWriter11WriteRecordEPKvm",
}


def declared(header):
    """Each function's arguments, by its name."""
    found = re.findall(
        r"^MXNET_DLL\s[^(;]*?(\w+)\(([^;]*)\);", (INCLUDE / header).read_text(), re.M
    )
    return {name: [item.strip() for item in arguments.split(",")] for name, arguments in found}


FUNCTIONS = {name: arguments for header in HEADERS for name, arguments in declared(header).items()}


def test_headers_are_current():
    """To write them anew, run the same command without `-- --check`."""
    manifest = ROOT / "capi/libmxnet/headers/Cargo.toml"
    command = ["cargo", "run", "--quiet", "--locked", "--manifest-path", manifest, "--", "--check"]
    subprocess.run(command, env=os.environ | {"CARGO_TARGET_DIR": str(TARGET)}, check=True)


def test_headers_declare_what_the_library_exports():
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", REMX_LIBRARY], text=True)
    assert {*FUNCTIONS, *DMLC_FUNCTIONS} == {line.split()[-1] for line in symbols.splitlines()}


def test_each_function_of_mxnet_is_in_its_header():
    by_header = {header: declared(header) for header in HEADERS} | {"-": FUNCTIONS}
    with open(ROOT / "tests/conformance/c-api.tsv", newline="") as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    assert len(rows) == 301
    assert [row["name"] for row in rows if row["name"] not in by_header[row["header_1.9.1"]]] == []


@pytest.mark.parametrize("language", [["cc", "-xc", "-std=c99"], ["c++", "-xc++", "-std=c++11"]])
def test_each_header_compiles_alone(language):
    paths = [INCLUDE / header for header in HEADERS]
    options = ["-fsyntax-only", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    subprocess.run([*language, *options, *paths], check=True)


def call_with_zeros(name, first):
    """Returns the error, if there is one. `first` picks a handle for the first argument."""
    library = mx.base._LIB
    owners = {"array": mx.nd.ones(1), "symbol": mx.sym.var("x")}
    arguments = [ctypes.c_void_p()] * (len(FUNCTIONS[name]) + 2)  # one struct goes by value
    if first:
        arguments[0] = owners[first].handle
    return library.MXGetLastError().decode() if getattr(library, name)(*arguments) == -1 else None


def calls_with_bad_handles():
    errors = {}
    for name, (first, *_) in FUNCTIONS.items():
        errors[name, None] = call_with_zeros(name, None)
        if re.fullmatch(r"\w+Handle \w+", first) and not first.startswith(UNCHECKED_HANDLES):
            wrong = "symbol" if first.startswith("NDArrayHandle") else "array"
            errors[name, wrong] = call_with_zeros(name, wrong)
    return errors


def test_null_and_wrong_handles_are_errors():
    worker = remx_with(PURPOSE="bad handles")
    errors = worker.call(calls_with_bad_handles)
    with_handles = [name for name, wrong in errors if wrong]
    assert len(with_handles) > 150
    assert [name for (name, wrong), error in errors.items() if wrong and not error] == []
    frees = re.compile("Free|Destroy")
    assert [name for name in with_handles if not (errors[name, None] or frees.search(name))] == []
    assert [key for key, error in errors.items() if "panicked" in (error or "")] == []
