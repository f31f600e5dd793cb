"""Writes to a file what this library gives for each case of the operators' tables."""

import pickle
import sys
from pathlib import Path

from support import checks, observe, tables


def recorded(case):
    call = checks.call_with_gradients(case)
    ways = ["eager", "executor"] if case.graph else ["eager"]
    results = {way: observe.run(call, way) for way in ways}
    return str(case), call, results, case.rtol, case.atol


if __name__ == "__main__":
    by_plugin = {}
    for module in tables.plugin_test_modules():
        plugin = Path(module.__file__).parents[1].name
        by_plugin.setdefault(plugin, []).extend(map(recorded, tables.cases_in(module)))
    by_plugin = {plugin: rows for plugin, rows in by_plugin.items() if rows}
    Path(sys.argv[1]).write_bytes(pickle.dumps(by_plugin))
    print(f"recorded {sum(map(len, by_plugin.values()))} cases")
