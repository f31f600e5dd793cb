"""Prints docs/operators.md from the registry of the library that MXNET_LIBRARY_PATH names."""

import os
import re
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "capi/python"))

from remx.loading import register
from remx.plugin.schema import Argument, aliases, describe

INTRODUCTION = """\
# Operators

Every operator, by the plugin that provides it. `make docs` generates this page from the registry.
`help(mx.nd.NAME)` and `remx plugin inspect LIB` describe each argument.

A prefix chooses the Python module: `_contrib_` is `mx.nd.contrib`, `_linalg_` is `mx.nd.linalg`,
and so for `_image_`, `_random_` and `_sparse_`. `_np_` and `_npi_` are behind `mx.np`, and `_npx_`
is `mx.npx`. Inputs come first, and `[]` marks a list of them."""


def spelled(argument: Argument) -> str:
    if argument.is_input:
        return argument.name + ("[]" if argument.type_info.endswith("[]") else "")
    _, has_default, default = argument.type_info.partition("default=")
    return argument.name + ("=" + (default.strip("'") or "''") if has_default else "")


def row(name: str, other_names: list[str]) -> str:
    schema = describe(name)
    summary = re.split(r"\n\s*\n", schema.doc.strip())[0]
    also = "".join(f" `{alias}`" for alias in other_names)
    arguments = ", ".join(map(spelled, schema.arguments))
    cells = [f"**`{name}`**{also}", arguments and f"`{arguments}`", " ".join(summary.split())]
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def main() -> None:
    folder = Path(os.environ["MXNET_LIBRARY_PATH"]).parent
    other_names = aliases()
    print(INTRODUCTION)
    for file in sorted(folder.glob("libremx_*.so")):
        plugin = file.stem.removeprefix("libremx_").replace("_", "-")
        operators = register(file).operators
        if operators and plugin != "catalog":
            print(f"\n## {plugin}\n\n| Operator and aliases | Arguments | Result |\n|---|---|---|")
            print(*(row(name, other_names.get(name, [])) for name in operators), sep="\n")


if __name__ == "__main__":
    main()
