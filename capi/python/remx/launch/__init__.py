"""`remx launch`: starts the workers and servers of a distributed job through mpirun."""

from __future__ import annotations

import argparse
import os
import re
import sys
from pathlib import Path
from typing import Any

from ..errors import UserError
from ..system import require_linux
from . import hosts, member, mpirun

USAGE = "remx launch -n WORKERS [-s SERVERS] [-H HOSTFILE] [options] COMMAND..."
# What a process on another machine needs in order to be like one on this.
_PASSED_ON = re.compile(r"PATH|PYTHONPATH|LD_LIBRARY_PATH|OMP_NUM_THREADS|(MXNET|REMX)_.*")
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "launch", help="start a distributed job over MPI", usage=USAGE, allow_abbrev=False
    )
    add = parser.add_argument
    add("-n", "--num-workers", type=int, required=True, metavar="WORKERS")
    add("-s", "--num-servers", type=int, default=0, metavar="SERVERS", help="default: none")
    add("-H", "--hostfile", type=Path, help="a line for each machine: HOST [slots=N]")
    add("--launcher", choices=["local", "ssh", "mpi"], help="local ignores the hostfile")
    add("--env", action="append", default=[], metavar="NAME", help="pass a variable on")
    for role in ("worker", "server"):
        purpose = f"set a variable in each {role}"
        add(f"--env-{role}", action="append", default=[], metavar="NAME:VALUE", help=purpose)
    add("command", nargs=argparse.REMAINDER, help="what each process runs; no shell reads it")
    parser.set_defaults(handler=launch)


def _passed_on(names: list[str]) -> dict[str, str]:
    for name in names:
        if name not in os.environ:
            raise UserError(f"--env {name}: there is no such variable")
    return {k: v for k, v in os.environ.items() if k in names or _PASSED_ON.fullmatch(k)}


def _settings(pairs: list[str]) -> dict[str, str]:
    for pair in pairs:
        if ":" not in pair or not _NAME.fullmatch(pair.partition(":")[0]):
            raise UserError(f"expected NAME:VALUE, not {pair!r}")
    return dict(pair.split(":", 1) for pair in pairs)


def launch(args: argparse.Namespace) -> int:
    require_linux("`remx launch`", "remx uses MPI only there")
    workers, servers = args.num_workers, args.num_servers
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if workers < 1 or servers < 0:
        raise UserError(f"a job cannot have {workers} workers and {servers} servers")
    if not command:
        raise UserError(f"name a command. Usage: {USAGE}")
    machines = None
    if args.hostfile and args.launcher != "local":
        machines = hosts.place(hosts.read(args.hostfile), workers, servers)
    shared = _passed_on(args.env)
    shared |= {"DMLC_NUM_WORKER": str(workers), "DMLC_NUM_SERVER": str(servers)}
    variables = {
        "worker": shared | _settings(args.env_worker),
        "server": shared | _settings(args.env_server),
    }
    os.environ[member.VARIABLE] = member.encode(command, workers, os.getcwd(), variables)
    program = [sys.executable, "-I", "-S", member.__file__]
    words = mpirun.command(workers + servers, machines, member.VARIABLE, program)
    os.execv(words[0], words)
