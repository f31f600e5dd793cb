"""The `remx` package as a user gets it: installed by pip into fresh environments."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support import REMX_LIBRARY, ROOT
from support.libraries import TARGET, stock_library

FRONTEND_CHECK = Path(__file__).with_name("frontend_check.py")
PRINT_IS_REMX = "import mxnet; print(hasattr(mxnet.base._LIB, 'RemxVersion'))"


class Environment:
    def __init__(self, folder):
        self.folder = Path(folder)

    def pip_install(self, *arguments):
        pip = [self.folder / "bin/python", "-m", "pip", "--disable-pip-version-check"]
        subprocess.run([*pip, "install", "--quiet", *arguments], check=True)

    def run(self, program, *arguments, **env):
        ours = ("MXNET_LIBRARY_PATH", "REMX_LIBRARY", "PYTHONPATH")
        env = {key: value for key, value in os.environ.items() if key not in ours} | env
        command = [self.folder / "bin" / program, *arguments]
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)

    def output(self, program, *arguments, **env):
        done = self.run(program, *arguments, **env)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def failure(self, program, *arguments, **env):
        done = self.run(program, *arguments, **env)
        assert done.returncode != 0, done.stdout
        return done.stderr


def newest_python():
    """Of those on PATH and in pyenv that run and can make an environment."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    found = {sys.version_info.minor: sys.executable}
    for folder in [*map(Path, os.get_exec_path()), *pyenv.glob("versions/*/bin")]:
        for python in folder.glob("python3.*"):
            match = re.fullmatch(r"python3\.(\d+)", python.name)
            if match and int(match[1]) > max(found):
                probe = subprocess.run([python, "-c", "import ensurepip"], capture_output=True)
                if probe.returncode == 0:
                    found[int(match[1])] = python
    return found[max(found)]


@pytest.fixture(scope="module")
def new_environment():
    with tempfile.TemporaryDirectory() as parent:

        def create(python):
            folder = tempfile.mkdtemp(dir=parent)
            subprocess.run([python, "-m", "venv", folder], check=True)
            return Environment(folder)

        yield create


@pytest.fixture(scope="module")
def newest(new_environment):
    """The newest Python and NumPy, installed as docs/python.md says."""
    environment = new_environment(newest_python())
    environment.pip_install("--no-deps", ROOT, "mxnet==1.9.1")
    environment.pip_install("numpy>=2", "requests", "graphviz")
    return environment


def test_frontend_after_a_plain_pip_install(new_environment):
    environment = new_environment(sys.executable)
    environment.pip_install(ROOT)
    assert environment.output("remx", "run", FRONTEND_CHECK).startswith("1.26.")


def test_frontend_on_the_newest_stack(newest):
    assert newest.output("remx", "run", FRONTEND_CHECK).startswith("2.")


def test_frontend_from_the_checkout():
    env = {"PYTHONPATH": str(ROOT / "capi/python"), "REMX_LIBRARY": str(REMX_LIBRARY)}
    output = Environment(sys.prefix).output("python", "-m", "remx", "run", FRONTEND_CHECK, **env)
    assert output.startswith("1.23.")


def test_import_selects_the_packaged_library(newest):
    loaded = newest.output("python", "-c", "import remx, mxnet; print(mxnet.base._LIB._name)")
    assert Path(loaded).match("site-packages/remx/lib/libmxnet.so")
    assert list(Path(loaded).parent.glob("libremx_*.so"))


def test_run_passes_arguments_and_exit_status(newest, tmp_path):
    script = tmp_path / "echo.py"
    script.write_text("import sys; print(__name__, *sys.argv[1:], sep='|'); sys.exit(7)")
    arguments = ["--", "-h", "two words", "", "-m"]
    for start in ([script], ["-m", "echo"]):
        done = newest.run("remx", "run", *start, *arguments, PYTHONPATH=str(tmp_path))
        assert (done.returncode, done.stdout) == (7, "|".join(["__main__", *arguments]) + "\n")


def test_run_refuses_bad_usage(newest):
    assert "usage: remx run" in newest.failure("remx", "run")
    assert "unknown option -I" in newest.failure("remx", "run", "-I", "script.py")
    assert "absent.py" in newest.failure("remx", "run", "absent.py")


def test_stock_imported_first_is_an_error():
    env = {"PYTHONPATH": str(ROOT / "capi/python")}
    error = Environment(sys.prefix).failure("python", "-c", "import mxnet, remx", **env)
    assert "Import remx before mxnet" in error


def test_stock_loaded_later_is_an_error(newest):
    program = "import remx, os; del os.environ['MXNET_LIBRARY_PATH']; import mxnet"
    assert "which is not remx" in newest.failure("python", "-c", program)
    error = newest.failure("remx", "run", "-m", "mxnet", REMX_LIBRARY=str(stock_library()))
    assert "which is not remx" in error


def test_missing_library_is_an_error(newest, tmp_path):
    absent = str(tmp_path / "libmxnet.so")
    assert absent in newest.failure("remx", "run", "-c", "pass", REMX_LIBRARY=absent)
    assert absent in newest.failure("python", "-c", "import remx, mxnet", REMX_LIBRARY=absent)


CHILDREN = f"""
import multiprocessing, subprocess, sys

def is_remx():
    import mxnet
    return hasattr(mxnet.base._LIB, "RemxVersion")

if __name__ == "__main__":
    if sys.argv[1:]:
        import remx
    subprocess.run([sys.executable, "-c", {PRINT_IS_REMX!r}], check=True)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply(is_remx))
"""


def test_children_run_on_remx(newest, tmp_path):
    script = tmp_path / "children.py"
    script.write_text(CHILDREN)
    assert newest.output("remx", "run", script).split() == ["True", "True"]
    assert newest.output("python", script, "import").split() == ["True", "True"]


def test_child_can_be_sent_to_another_library(newest):
    program = f"""
import os, subprocess
del os.environ["MXNET_LIBRARY_PATH"]
subprocess.run([{sys.executable!r}, "-c", {PRINT_IS_REMX!r}], check=True)
"""
    assert newest.output("remx", "run", "-c", program) == "False"


def test_own_sitecustomize_still_runs(newest, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.customized = True")
    program = "import sys; print(sys.customized, 'remx' in sys.modules)"
    assert newest.output("remx", "run", "-c", program, PYTHONPATH=str(tmp_path)) == "True True"


def cargo(command):
    """With the examples' profile and build folder, so that only the SDK and the crate compile."""
    profile = "profile.release.package.abi_stable.opt-level=3"
    env = os.environ | {"CARGO_TARGET_DIR": "target"}
    arguments = ["cargo", command, "--release", "--config", profile]
    done = subprocess.run(arguments, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "warning" not in done.stderr, done.stderr
    return done.stdout


def guide_blocks(language):
    guide = (ROOT / "docs/plugins.md").read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", guide, re.MULTILINE | re.DOTALL)


USE_NEW_PLUGIN = """
import remx, mxnet as mx, math
assert remx.load("target/release/libmish.so").operators == ["mish"]
assert math.isclose(mx.nd.mish(mx.nd.ones(1)).asscalar(), 1 / (1 + math.exp(-1)), rel_tol=1e-6)
"""


def test_from_a_new_plugin_to_the_end_of_the_guide(newest, tmp_path, monkeypatch):
    check = ("remx", "plugin", "check", "--strict", "target/release/libmish.so")
    monkeypatch.chdir(tmp_path)
    newest.output("remx", "plugin", "new", "mish")
    monkeypatch.chdir(Path("mish").rename("moved"))
    Path("target").symlink_to(TARGET)

    cargo("build")
    assert "1 passed, 0 failed" in newest.output(*check)
    newest.output("python", "-c", USE_NEW_PLUGIN)
    assert "1 passed" in cargo("test")

    Path("src/lib.rs").write_text("\n".join(guide_blocks("rust")))
    cargo("build")
    assert "3 passed, 0 failed" in newest.output(*check)
    newest.output("python", "-c", "\n".join(guide_blocks("python")))
    assert "1 passed" in cargo("test")


def test_the_guide_keeps_operators_short():
    _, expression, kernel, *_ = guide_blocks("rust")
    assert len(expression.splitlines()) <= 5
    assert len(kernel.splitlines()) <= 40
    assert "unsafe" not in kernel
