"""Whole networks would take hours, so they are only queued."""

import os

import networks
from checking import options

CACHE = f"{os.environ['REMX_CACHE_DIR']}/idle"


@options(settings={"SIMULATOR_IS_IDLE": "1", "REMX_CACHE_DIR": CACHE}, seconds=300)
def check_networks():
    for name, check in vars(networks).items():
        if name.startswith("check_"):
            check()
