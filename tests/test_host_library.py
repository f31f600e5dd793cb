"""libmxnet.so as a file: what it links, and where its operators come from."""

import os
import subprocess
import sys

from support import REMX_LIBRARY, copy_libraries

COUNT_OPERATORS = """
import ctypes, sys
count, names = ctypes.c_uint(2**32 - 1), ctypes.c_void_p()
assert ctypes.CDLL(sys.argv[1]).MXListAllOpNames(ctypes.byref(count), ctypes.byref(names)) == 0
print(count.value)
"""


def count_operators(library, plugin_path=None):
    """Starts among the plugins, which must never be taken from the working directory."""
    env = {key: value for key, value in os.environ.items() if key != "REMX_PLUGIN_PATH"}
    if plugin_path:
        env["REMX_PLUGIN_PATH"] = str(plugin_path)
    command = [sys.executable, "-c", COUNT_OPERATORS, library]
    return int(subprocess.check_output(command, env=env, cwd=REMX_LIBRARY.parent))


def test_lone_host_lists_no_operator(tmp_path):
    assert count_operators(copy_libraries(tmp_path, without=["*"])) == 0


def test_lone_host_finds_operators_through_the_plugin_path(tmp_path):
    host = copy_libraries(tmp_path, without=["*"])
    (tmp_path / "other").mkdir()
    other = copy_libraries(tmp_path / "other").parent
    assert count_operators(host, other) == count_operators(REMX_LIBRARY) > 0


def test_link_to_the_host_finds_the_plugins_beside_the_real_file(tmp_path):
    (tmp_path / "libmxnet.so").symlink_to(REMX_LIBRARY)
    assert count_operators(tmp_path / "libmxnet.so") == count_operators(REMX_LIBRARY) > 0


def test_soname_and_needed_libraries():
    env = os.environ | {"LC_ALL": "C"}
    dynamic = subprocess.check_output(["readelf", "--dynamic", REMX_LIBRARY], env=env, text=True)
    assert "Library soname: [libmxnet.so]" in dynamic
    assert "Shared library: [libstdc++.so.6]" in dynamic  # Perl's wrappers get it through us
    assert "[libremx_" not in dynamic
