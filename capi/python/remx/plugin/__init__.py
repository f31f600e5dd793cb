"""`remx plugin`: makes, lists and tests plugins."""

from typing import Any

from . import check, inspect, new


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser("plugin", help="make, inspect or check a plugin")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in (new, inspect, check):
        command.add_parser(commands)
