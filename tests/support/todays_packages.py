"""Run by a `.pth` file in the tests' environments that have a new Python or NumPy.

Stock MXNet does not import there. This gives every process the shims for today's packages, and no
others, so that the tests mean what they do on Python 3.11. It selects no library.
"""

import importlib
import os
import sys
import types


def install(package_folder):
    # Under `remx run` the package itself does it.
    is_on_remx = os.environ.get("MXNET_LIBRARY_PATH", "") == os.environ.get("REMX_LIBRARY")
    if is_on_remx and os.path.join("remx", "startup") in os.environ.get("PYTHONPATH", ""):
        return
    package = sys.modules["remx_unactivated"] = types.ModuleType("remx_unactivated")
    package.__path__ = [package_folder]
    shims = importlib.import_module("remx_unactivated.shims")
    shims.install(shims.table.FOR_TODAYS_PACKAGES)


def write_hook():
    import site

    root = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    folder = os.path.join(root, "capi", "python", "remx")
    program = f"exec(open({os.path.abspath(__file__)!r}).read(), scope := {{'__name__': 'hook'}})"
    with open(os.path.join(site.getsitepackages()[0], "todays-packages.pth"), "w") as hook:
        print(f"import sys; {program}; scope['install']({folder!r})", file=hook)


if __name__ == "__main__":
    write_hook()
