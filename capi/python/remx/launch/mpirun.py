"""The command line of Open MPI's or MPICH's launcher."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections import Counter
from itertools import groupby

from ..errors import UserError


def command(count: int, machines: list[str] | None, variable: str, program: list[str]) -> list[str]:
    """Runs `program` `count` times, with `variable` passed on. `machines` has one for each."""
    mpirun = shutil.which("mpirun")
    if mpirun is None:
        raise UserError(
            "mpirun is not on PATH. Install Open MPI or MPICH "
            "(Debian: apt-get install openmpi-bin; conda-forge: mpich)"
        )
    version = subprocess.run([mpirun, "--version"], capture_output=True, text=True).stdout
    if "Open MPI" not in version and "OpenRTE" not in version:
        # MPICH's passes every variable on, and binds no process to a core.
        where = ["-hosts", ",".join(machines)] if machines else []
        return [mpirun, *where, "-n", str(count), *program]
    # A process is parallel inside, and a server is mostly idle.
    words = [mpirun, "--oversubscribe", "--bind-to", "none"]
    if os.geteuid() == 0:
        words.append("--allow-run-as-root")
    if not machines:
        return [*words, "-x", variable, "-n", str(count), *program]
    # Only a section for each run of ranks keeps them in the order of the list.
    slots = Counter(machines)
    for machine, ranks in groupby(machines):
        where = ["--host", f"{machine}:{slots[machine]}", "-n", str(len(list(ranks)))]
        words += [*where, "-x", variable, *program, ":"]
    return words[:-1]
