"""`remx plugin inspect`: what a library registers."""

import argparse
import textwrap
from typing import Any

from .. import registry
from ..loading import OPERATOR
from ..system import end_quietly_in_a_pipe
from .schema import Schema, aliases, describe, open_library


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser("inspect", help="list what a library registers")
    parser.add_argument("library", metavar="LIB")
    parser.set_defaults(handler=inspect)


def inspect(args: argparse.Namespace) -> int:
    # Ends quietly when piped into `head`.
    end_quietly_in_a_pipe()
    plugin = open_library(args.library)
    public, other_names, notes = plugin.operators, aliases(), registry.notes()
    print(plugin.path if plugin.offers else f"{plugin.path} registers nothing")
    for name in public:
        print(f"\noperator {name}")
        print(textwrap.indent(details(describe(name), other_names.get(name, [])), "    "))
        for key, value in notes.get(name, []):
            print(f"    declares {key} = {value}" if value else f"    declares {key}")
    for kind, names in plugin.offers.items():
        if kind == OPERATOR:
            kind, names = "internal operator", [name for name in names if name not in public]
        if names:
            print("", *(f"{kind} {name}" for name in names), sep="\n")
    return 0


def details(schema: Schema, other_names: list[str]) -> str:
    lines = [schema.doc.strip() or "(no description)"]
    if other_names:
        lines.append(f"aliases: {', '.join(other_names)}")
    for argument in schema.arguments:
        kind = "input" if argument.is_input else "parameter"
        lines.append(f"{kind} {argument.name}: {argument.type_info}")
        if argument.doc:
            lines.append(textwrap.indent(argument.doc, "    "))
    return "\n".join(lines)
