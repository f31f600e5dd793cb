"""What mpirun starts for each process: runs the user's command, and reports its end by rank.

The command comes encoded in a variable, because mpirun and ssh read meaning into arguments. This
file runs alone, without the package.
"""

from __future__ import annotations

import base64
import contextlib
import json
import os
import signal
import subprocess
import sys
import time

VARIABLE = "REMX_LAUNCH"


def encode(
    command: list[str], workers: int, folder: str, variables: dict[str, dict[str, str]]
) -> str:
    return base64.b64encode(json.dumps([command, workers, folder, variables]).encode()).decode()


def _abort_job(status: int) -> None:
    """MPICH's launcher overlooks a process that fails before it has started MPI."""
    if descriptor := os.environ.get("PMI_FD"):
        # It drops the output that it has not yet passed on.
        time.sleep(0.3)
        with contextlib.suppress(OSError):
            os.write(int(descriptor), f"cmd=abort exitcode={status}\n".encode())


def main() -> int:
    command, workers, folder, variables = json.loads(base64.b64decode(os.environ.pop(VARIABLE)))
    index = int(os.environ.get("OMPI_COMM_WORLD_RANK") or os.environ["PMI_RANK"])
    role, rank = ("worker", index) if index < workers else ("server", index - workers)
    env = os.environ | variables[role] | {"DMLC_ROLE": role}

    def fail(event: str, status: int) -> int:
        sys.stderr.write(f"remx: {role} {rank} on {os.uname().nodename} {event}.\n")
        _abort_job(status)
        return status

    try:
        # MPICH reaches its launcher through an inherited descriptor.
        process = subprocess.Popen(command, cwd=folder, env=env, close_fds=False)
    except OSError as error:
        return fail(f"cannot start: {error}", 127)
    # The launcher signals the whole process group, and the first to fail is the one to name.
    stops = []
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, lambda number, _: stops.append(number))
    for users in (signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(users, signal.SIG_IGN)
    status = process.wait()
    if status == 0 or stops:
        return status if status >= 0 else 128 - status
    if status < 0:
        return fail(f"died of signal {-status}", 128 - status)
    return fail(f"exited with status {status}", status)


if __name__ == "__main__":
    sys.exit(main())
