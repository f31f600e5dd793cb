"""The `remx` command. Each subcommand is a module with `add_parser`, listed in COMMANDS."""

import argparse
from collections.abc import Sequence

from . import plugin, run

COMMANDS = [run, plugin]


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="remx", description="MXNet programs on the remx library.")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in COMMANDS:
        command.add_parser(subparsers)
    args = parser.parse_args(argv)
    status: int = args.handler(args)
    return status
