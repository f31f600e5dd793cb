"""Users' programs, each in a process of its own, beside today's Python and packages."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).with_name("programs")
QUICK = """
    dataloader_workers gluoncv_detect gluoncv_faster_rcnn gluonnlp_bert gluonts_deepar
    one_element_to_float onnx_import own_script_old_names
"""
OTHERS = "dgl_node_classes insightface_analysis keras_convolution sockeye_copy_task"


def run(name, folder, *arguments, python_options=(), **env):
    env = os.environ | {"HOME": str(folder), "DGLBACKEND": "mxnet", "KERAS_BACKEND": "mxnet"} | env
    command = [sys.executable, *python_options, PROGRAMS / f"{name}.py", *arguments]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize(
    "name",
    [*(pytest.param(name, marks=pytest.mark.quick) for name in QUICK.split()), *OTHERS.split()],
)
def test_program(name, tmp_path):
    run(name, tmp_path)


@pytest.mark.parametrize(
    "version", [pytest.param("1.6.0", marks=pytest.mark.quick), "1.7.0.post2", "1.8.0.post0"]
)
def test_pinned_frontend(version, tmp_path):
    install = ["install", "--quiet", "--no-deps", "--no-compile", "--target", tmp_path / "pinned"]
    subprocess.run([sys.executable, "-m", "pip", *install, f"mxnet=={version}"], check=True)
    path = os.pathsep.join([os.environ["PYTHONPATH"], str(tmp_path / "pinned")])
    run("pinned_frontend", tmp_path, version[:3], PYTHONPATH=path)


@pytest.mark.quick
def test_maintained_packages_behave_as_without_remx(tmp_path):
    packages = os.pathsep.join(entry for entry in sys.path if entry.endswith("site-packages"))
    # Without `site`, no shim is installed.
    without = run("neighbours", tmp_path, python_options=["-S"], PYTHONPATH=packages)
    assert run("neighbours", tmp_path) == without
    assert "only 0-dimensional" in without
