"""Prints docs/shims.md from the package's table."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "capi/python"))

from remx.shims import table

INTRODUCTION = """\
# Shims

What the `remx` package mends in memory, when a module is imported. [python.md](python.md#shims)
says which code gets them. `make docs` generates this page from `shims/table.py`."""
SECTIONS = {
    "Today's Python and packages": table.FOR_TODAYS_PACKAGES,
    "The frontend": table.FOR_THE_FRONTEND,
    "Speed": table.FOR_SPEED,
    "Frontends before 1.9": table.FOR_PINNED_FRONTENDS,
}


def main() -> None:
    print(INTRODUCTION)
    for title, shims in SECTIONS.items():
        print(f"\n## {title}\n\n| Mends | In |\n|---|---|")
        for shim in shims:
            print(f"| {shim.mends} | {', '.join(f'`{name}`' for name in shim.modules)} |")


if __name__ == "__main__":
    main()
