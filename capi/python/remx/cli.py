"""The `remx` command. Each subcommand is a module with `add_parser`, listed in COMMANDS."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

from . import compare, config, doctor, explain, export, launch, plugin, profile, run, switch
from .errors import UserError

COMMANDS = [run, launch, switch, compare, export, profile, explain, doctor, config, plugin]


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="remx", description="MXNet programs on the remx library.")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in COMMANDS:
        command.add_parser(subparsers)
    args = parser.parse_args(argv)
    try:
        status: int = args.handler(args)
    except UserError as error:
        print(f"remx: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return status
