"""`remx plugin`: makes, lists, tests and times plugins."""

from typing import Any

from . import bench, check, inspect, new


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser("plugin", help="make, inspect, check or time a plugin")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in (new, inspect, check, bench):
        command.add_parser(commands)
