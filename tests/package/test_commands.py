"""`remx doctor` and `config`, and `make install`."""

import os
import re
import shlex
import subprocess

from package.environments import CHECKOUT
from support import REMX_LIBRARY, ROOT, copy_libraries

COUNT_OPERATORS = """
#include <remx.h>
int main(void) {
    unsigned count;
    const char **names;
    return MXListAllOpNames(&count, &names) || count < 500 || !RemxVersion();
}
"""


def test_doctor_on_a_sound_install(newest):
    report = newest.output("remx", "doctor", REMX_CPU="portable", OMP_NUM_THREADS="3")
    lines = dict(re.findall(r"^(\w+) +(.*)", re.sub(r"\n +", " ", report), re.MULTILINE))
    assert lines["library"].endswith("site-packages/remx/lib/libmxnet.so")
    assert {"nn", "ops_cpu", "tensor"} < set(lines["plugins"].split(", "))
    assert "all of MXNet's" in lines["operators"]
    assert lines["cpu"].startswith("portable")
    assert lines["threads"].startswith("3,")
    assert lines["calls"] == "on the fast path"
    assert "remx's copy" in lines["frontend"]
    assert "pip install" in lines["stock"]
    assert "no NVIDIA driver" in lines["cuda"]


def test_doctor_finds_problems(tmp_path):
    def problems(**env):
        done = CHECKOUT.run("python", "-m", "remx", "doctor", **env)
        assert (done.returncode, done.stderr) == (1, "")
        return re.findall(r"^(\w+) +PROBLEM", done.stdout, re.MULTILINE)

    assert problems(REMX_LIBRARY=str(tmp_path / "absent.so")) == ["library"]
    assert problems(REMX_PLUGIN_PATH=str(tmp_path / "absent.so")) == ["plugins"]
    library = copy_libraries(tmp_path, without=["libremx_linalg.so"])
    assert problems(REMX_LIBRARY=str(library), REMX_CPU="sse") == ["operators", "cpu"]


def build_and_run(flags, folder):
    command = ["cc", "-x", "c", "-", "-o", folder / "program", *shlex.split(flags)]
    subprocess.run(command, input=COUNT_OPERATORS, text=True, check=True)
    subprocess.run([folder / "program"], env={}, check=True)


def test_config_builds_a_c_program(newest, tmp_path):
    flags = newest.output("remx", "config")
    assert flags == newest.output("remx", "config", "--cflags", "--libs")
    build_and_run(flags, tmp_path)
    build_and_run(CHECKOUT.output("python", "-m", "remx", "config"), tmp_path)


def test_make_install_builds_a_c_program(tmp_path):
    prefix = tmp_path / "my prefix"
    settings = [f"PREFIX={prefix}", f"RELEASE={REMX_LIBRARY.parent}"]
    subprocess.run(["make", "-C", ROOT, "-o", "libraries", "install", *settings], check=True)
    env = os.environ | {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    query = ["pkg-config", "--cflags", "--libs", "remx"]
    build_and_run(subprocess.check_output(query, env=env, text=True), tmp_path)


def test_mxnets_limit_on_threads():
    program = "import remx; print(remx.function('remx.thread_count')())"
    for asked, expected in (("", "1"), ("3", "3")):
        env = {"MXNET_OMP_MAX_THREADS": "1", "OMP_NUM_THREADS": asked}
        assert CHECKOUT.output("python", "-c", program, **env) == expected
