"""`remx plugin new`: a crate that pip can install, with its own copy of the SDK."""

from __future__ import annotations

import argparse
import keyword
import re
import shutil
from pathlib import Path
from string import Template
from typing import Any

from ..system import library_file
from . import examples, sdk

RUST_KEYWORDS = """abstract as async await become box break const continue crate do dyn else enum
extern false final fn for gen if impl in let loop macro match mod move mut override priv pub ref
return self Self static struct super trait true try type typeof unsafe unsized use virtual where
while yield"""
STANDARD_CRATES = {"alloc", "core", "proc_macro", "std", "test"}
# Installing the plugin would uninstall these.
PYTHON_PACKAGES = {"mxnet", "numpy", "pip", "remx", "requests"}
# The host refuses an operator that would hide one of these.
FRONTEND_NAMES = """CachedOp NDArray NDArrayBase Symbol SymbolBase contrib image linalg ndarray
np npx numpy numpy_extension op random register sparse symbol utils"""

MANIFEST = """\
[package]
name = "$name"
version = "0.1.0"
edition = "2024"
publish = false

[lib]
crate-type = ["cdylib"]

[dependencies]
remx-sdk = { path = "remx-sdk/core/sdk" }
# For a graph pass:
# remx-passes = { path = "remx-sdk/core/passes" }
"""

FOR_TESTS = """
[dev-dependencies]
remx = { path = "remx-sdk/capi/rust" }
"""

WORKSPACE = """
[workspace]
exclude = ["remx-sdk"]
"""

PROFILE = """
# With these a panic inside another crate still names your line.
[profile.release.package.$name]
debug = "line-tables-only"

# Its own code runs only while the library loads, and is slow to optimize.
[profile.release.package.abi_stable]
opt-level = 0
"""

PYPROJECT = """\
# `pip install .` and `pip wheel .` take the name, the version and the description from Cargo.toml.
[build-system]
requires = []
build-backend = "remx_build"
backend-path = ["remx-sdk"]
"""

SOURCE = """\
//! After `pip install .` or `remx.load("target/release/$file")` this is `mx.nd.$name`.
$allow
use remx_sdk::prelude::*;

plugin!();

/// Computes `x * sigmoid(x)` for each element.
#[operator]
fn $name(data: Expr) -> Expr {
    data * data.sigmoid()
}

#[cfg(test)]
mod tests {
    use remx::ndarray::array;

    #[test]
    fn has_the_right_values_and_gradient() -> remx::Result<()> {
        remx::load_this_plugin()?;
        let pass = remx::op("$name").record(&[&array![0.0, 100.0]])?;
        assert_eq!(pass.outputs()[0].to_array::<f64, _>()?, array![0.0, 100.0]);
        let gradients = pass.backward(&[])?;
        assert_eq!(gradients.inputs[0].to_array::<f64, _>()?, array![0.5, 1.0]);
        Ok(())
    }
}
"""

NEXT_STEPS = """\
Created $name/, with its source in src/. Next:

    cd $name
    cargo build --release
    remx plugin check target/release/$file
    cargo test --release
    pip install .
"""

NEXT_STEPS_OF_PROGRAM = """\
Created $name/, with its source in src/. Next:

    cd $name
    cargo run --release
"""


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser("new", help="make a crate with one operator, in ./NAME")
    parser.add_argument(
        "name", metavar="NAME", nargs="?", help="of the folder, the crate and the operator"
    )
    parser.add_argument(
        "--example", metavar="EXAMPLE", help="start from this example; NAME is then optional"
    )
    parser.set_defaults(handler=new, error=parser.error)


def objection(name: str) -> str | None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        return "a name is ASCII letters, digits and underscores, and starts with a letter"
    if name in RUST_KEYWORDS.split():
        return "it is a Rust keyword"
    if keyword.iskeyword(name):
        return "it is a Python keyword"
    if name in STANDARD_CRATES | sdk.crate_names():
        return "the plugin depends on a crate of that name"
    if name == "mxnet" or name.startswith("remx_"):
        return f"{library_file(name)} would be taken for one of remx's own libraries"
    if name.lower() in PYTHON_PACKAGES:
        return "remx needs the Python package of that name"
    if name in FRONTEND_NAMES.split():
        return "the frontend has a module or class of that name"
    return None


def new(args: argparse.Namespace) -> int:
    example = args.example and args.example.replace("_", "-")
    if args.name is None and not example:
        args.error(f"give a NAME, or --example with one of: {', '.join(examples.names())}")
    if example is not None and example not in examples.names():
        args.error(f"there is no example {args.example}; there are: {', '.join(examples.names())}")
    name: str = example.replace("-", "_") if args.name is None else args.name
    if reason := objection(name):
        raise SystemExit(f"remx: cannot name a plugin {name!r}: {reason}")
    folder = Path(name)
    try:
        folder.mkdir()
        try:
            write_crate(folder, name, example)
        except BaseException:
            shutil.rmtree(folder)
            raise
    except FileExistsError:
        raise SystemExit(f"remx: {folder.absolute()} already exists") from None
    except OSError as error:
        raise SystemExit(f"remx: cannot create {folder.absolute()}: {error}") from None
    steps = NEXT_STEPS if (folder / "pyproject.toml").exists() else NEXT_STEPS_OF_PROGRAM
    print(Template(steps).substitute(name=name, file=library_file(name)), end="")
    return 0


def write_template(folder: Path, name: str) -> str:
    """Returns its manifest."""
    allow = "" if name.islower() and "__" not in name else "#![allow(non_snake_case)]\n"
    (folder / "src").mkdir()
    source = Template(SOURCE).substitute(name=name, file=library_file(name), allow=allow)
    (folder / "src/lib.rs").write_text(source)
    return Template(MANIFEST).substitute(name=name)


def write_crate(folder: Path, name: str, example: str | None) -> None:
    manifest = examples.copy_to(folder, example, name) if example else write_template(folder, name)
    if "cdylib" in manifest:
        (folder / "pyproject.toml").write_text(PYPROJECT)
        if "[dev-dependencies]" not in manifest:
            manifest += FOR_TESTS
        manifest += WORKSPACE + Template(PROFILE).substitute(name=name)
    else:
        manifest += WORKSPACE
    (folder / "Cargo.toml").write_text(manifest, "utf-8")
    (folder / "Cargo.lock").write_text(sdk.lock_file())
    (folder / ".gitignore").write_text("/target/\n/dist/\n*.whl\n")
    sdk.copy_to(folder / "remx-sdk")
