"""`remx plugin new`: a crate with one operator, its test and its own copy of the SDK."""

from __future__ import annotations

import argparse
import keyword
import re
import shutil
from pathlib import Path
from string import Template
from typing import Any

from . import sdk

RUST_KEYWORDS = """abstract as async await become box break const continue crate do dyn else enum
extern false final fn for gen if impl in let loop macro match mod move mut override priv pub ref
return self Self static struct super trait true try type typeof unsafe unsized use virtual where
while yield"""
STANDARD_CRATES = {"alloc", "core", "proc_macro", "std", "test"}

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

[workspace]
exclude = ["remx-sdk"]

# Its own code runs only while the library loads, and is slow to optimize.
[profile.release.package.abi_stable]
opt-level = 0
"""

SOURCE = """\
//! After `remx.load("target/release/lib$name.so")` this is `mx.nd.$name` and `mx.sym.$name`.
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
    use remx_sdk::testing::Case;

    #[test]
    fn matches_the_formula() {
        let data = [-2.0f64, 0.0, 3.0];
        let case = Case::new("$name");
        let outputs = case.input(&[3], &data).run().unwrap();
        assert_eq!(outputs[0].shape(), [3]);
        for (x, y) in data.iter().zip(&outputs[0]) {
            assert!((y - x / (1.0 + (-x).exp())).abs() < 1e-12);
        }
    }
}
"""

NEXT_STEPS = """\
Created $name/, with the operator in src/lib.rs. Next:

    cd $name
    cargo build --release
    remx plugin check target/release/lib$name.so
    cargo test --release
"""


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser("new", help="make a crate with one operator, in ./NAME")
    parser.add_argument("name", metavar="NAME", help="of the folder, the crate and the operator")
    parser.set_defaults(handler=new)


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
        return f"lib{name}.so would be taken for one of remx's own libraries"
    return None


def new(args: argparse.Namespace) -> int:
    name: str = args.name
    if reason := objection(name):
        raise SystemExit(f"remx: cannot name a plugin {name!r}: {reason}")
    folder = Path(name)
    try:
        folder.mkdir()
        try:
            write_crate(folder, name)
        except BaseException:
            shutil.rmtree(folder)
            raise
    except FileExistsError:
        raise SystemExit(f"remx: {folder.absolute()} already exists") from None
    except OSError as error:
        raise SystemExit(f"remx: cannot create {folder.absolute()}: {error}") from None
    print(Template(NEXT_STEPS).substitute(name=name), end="")
    return 0


def write_crate(folder: Path, name: str) -> None:
    allow = "" if name.islower() and "__" not in name else "#![allow(non_snake_case)]\n"
    (folder / "src").mkdir()
    (folder / "src/lib.rs").write_text(Template(SOURCE).substitute(name=name, allow=allow))
    (folder / "Cargo.toml").write_text(Template(MANIFEST).substitute(name=name))
    (folder / "Cargo.lock").write_text(sdk.lock_file())
    (folder / ".gitignore").write_text("/target/\n")
    sdk.copy_to(folder / "remx-sdk")
