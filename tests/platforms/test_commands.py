import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from remx import system

TRAINING = """
    import mxnet as mx
    net = mx.gluon.nn.HybridSequential()
    net.add(mx.gluon.nn.Dense(3, prefix="first_"))
    net.initialize()
    net.hybridize()
    for _ in range(3):
        with mx.autograd.record():
            loss = net(mx.nd.ones((2, 4)))
        loss.backward()
    net.export("net")
"""


def test_run_passes_the_words_and_the_status_on(command):
    script = "import sys, mxnet; print(sys.argv[1:]); sys.exit(7)"
    words = ["a b", "", 'c"d', "e\\"]
    assert command("run", "script.py", *words, script=script, status=7).strip() == str(words)


def test_doctor_finds_no_problem(command):
    said = " ".join(command("doctor").split())
    assert "with all of MXNet's" in said and "on the fast path" in said
    assert "ops_cpu, ops_cuda, optimizer" in said


def test_the_installed_program_names_the_library():
    program = Path(sysconfig.get_path("scripts"), "remx")
    folder = subprocess.check_output([program, "config", "--libdir"], text=True).strip()
    assert Path(folder, system.HOST_FILE).is_file()


def test_profile_and_explain_name_the_layers(command):
    assert "first" in command("profile", "script.py", script=TRAINING)
    assert "first" in command("explain", "net", "--shape", "data=2,4")


def test_enable_puts_a_plain_python_on_remx(command):
    plain = [sys.executable, "-E", "-c", "import mxnet; mxnet.base._LIB.RemxVersion"]
    command("enable")
    try:
        subprocess.run(plain, check=True)
    finally:
        command("disable")
    assert subprocess.run(plain, capture_output=True).returncode == 1


def test_a_plugin_is_started_inspected_and_checked(command, plugin, tmp_path):
    assert system.library_file("mish") in command("plugin", "new", "mish")
    assert (tmp_path / "mish/remx-sdk/core/sdk/src/lib.rs").is_file()
    assert "swish" in command("plugin", "inspect", plugin)
    assert "swish" in command("plugin", "check", plugin, "--strict", "--timeout", "600")


@pytest.mark.skipif(sys.platform == "linux", reason="Linux has these")
@pytest.mark.parametrize("words", [["launch", "-n", "2", "python"], ["compare", "script.py"]])
def test_a_command_that_needs_linux_says_so(command, words):
    assert f"works only on Linux, and this is {system.NAME}" in command(*words, status=2)
