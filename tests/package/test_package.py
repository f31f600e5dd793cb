"""The `remx` package as a user gets it: installed by pip into fresh environments."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np

from package.environments import CHECKOUT, PRINT_IS_REMX, Environment, find_python
from package.shipping import ship_and_edit
from support import ROOT
from support.libraries import TARGET, stock_library
from support.pictures import write_data_set
from support.programs import built_plugin

FRONTEND_CHECK = Path(__file__).with_name("frontend_check.py")
OLD_CODE_CHECK = Path(__file__).with_name("old_code_check.py")


def test_frontend_on_the_newest_stack(newest):
    assert newest.output("remx", "run", FRONTEND_CHECK).startswith("2.")


def test_an_old_script_runs(newest, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    newest.output("remx", "run", OLD_CODE_CHECK)
    CHECKOUT.output("python", "-m", "remx", "run", OLD_CODE_CHECK)


def test_an_installed_package_that_probes_gets_the_truth(newest, tmp_path):
    module = tmp_path / "site-packages/probing.py"
    module.parent.mkdir()
    module.write_text("import numpy\nprint(hasattr(numpy, 'float_'), numpy.Inf)")
    assert newest.output("remx", "run", "-m", "probing", PYTHONPATH=module.parent) == "False inf"


def test_code_with_a_fallback_gets_no_stand_in(newest):
    guarded = "try:\n import pkg_resources\nexcept ImportError:\n print('fallback')\n"
    plain = "import pkg_resources; print(pkg_resources.get_distribution('remx').name)"
    assert newest.output("remx", "run", "-c", guarded + plain).split() == ["fallback", "remx"]


def test_the_table_of_shims_is_current():
    generated = CHECKOUT.output("python", ROOT / "tools/shim_reference.py")
    assert generated + "\n" == (ROOT / "docs/shims.md").read_text(), "run `make docs`"


def test_the_oldest_python(wheel, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    oldest = Environment.create(find_python("3.9", tmp_path), tmp_path / "venv", wheel)
    assert oldest.output("remx", "run", FRONTEND_CHECK).startswith("2.")
    oldest.output("remx", "run", OLD_CODE_CHECK)
    assert "1 passed" in oldest.output("remx", "plugin", "check", built_plugin("swish"))
    oldest.pip("install", "--no-compile", "onnx")
    modules = "for m in pkgutil.walk_packages(remx.__path__, 'remx.')"
    program = f"import pkgutil, remx; [__import__(m.name) {modules} if '__' not in m.name]"
    oldest.output("python", "-c", program)


def test_frontend_from_the_checkout():
    assert CHECKOUT.output("python", "-m", "remx", "run", FRONTEND_CHECK) == np.__version__


def test_the_demo_trains_on_the_newest_stack(newest, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_data_set(tmp_path)
    options = ["--data", ".", "--plugin", built_plugin("swish")]
    output = newest.output("remx", "run", ROOT / "examples/demo.py", *options)
    assert "swish" in output
    assert "CustomOp" in output
    assert float(re.search(r"Test accuracy: ([\d.]+)%", output)[1]) > 95


def test_the_wheel_carries_the_frontend_unchanged_and_pins_nothing(wheel):
    installed = stock_library().parent.parent
    with zipfile.ZipFile(wheel) as archive:
        carried = zipfile.Path(archive, "remx/carried/")
        for file in installed.glob("mxnet/**/*.py"):
            assert (carried / str(file.relative_to(installed))).read_bytes() == file.read_bytes()
        assert "Apache License" in (carried / "LICENSE").read_text()
        (metadata,) = (name for name in archive.namelist() if name.endswith("/METADATA"))
        required = re.findall(r"Requires-Dist: (.*)", archive.read(metadata).decode())
    assert required[:2] == ["numpy", "requests"] and len(required) > 2
    assert all(re.fullmatch(r'nvidia-.*; extra == "cuda(1[23])?"', extra) for extra in required[2:])


def test_the_wheel_needs_no_newer_glibc_than_it_declares(wheel):
    declared = int(re.fullmatch(r"remx-.*-py3-none-manylinux_2_(\d+)_\w+\.whl", wheel.name)[1])
    with zipfile.ZipFile(wheel) as archive:
        libraries = [archive.read(name) for name in archive.namelist() if name.endswith(".so")]
    versions = {int(v) for content in libraries for v in re.findall(rb"\0GLIBC_2\.(\d+)", content)}
    assert max(versions) <= declared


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
    assert "absent.py does not exist" in newest.refusal("run", "absent.py")


def test_stock_imported_first_is_an_error():
    error = CHECKOUT.failure("python", "-c", "import mxnet, remx")
    assert "Import remx before mxnet" in error.splitlines()[-1]


def test_stock_loaded_later_is_an_error():
    program = "import remx, os; del os.environ['MXNET_LIBRARY_PATH']; import mxnet"
    assert "which is not remx" in CHECKOUT.failure("python", "-c", program)
    error = CHECKOUT.refusal("run", "-m", "mxnet", REMX_LIBRARY=str(stock_library()))
    assert "which is not remx" in error


def test_missing_library_is_an_error(newest, tmp_path):
    absent = str(tmp_path / "libmxnet.so")
    assert absent in newest.refusal("run", "-c", "pass", REMX_LIBRARY=absent)
    assert absent in newest.failure("python", "-c", "import remx, mxnet", REMX_LIBRARY=absent)
    assert absent in newest.refusal("run", "-c", "pass", REMX_PLUGIN_PATH=f"{absent}.1")
    Path(absent).write_text("not a library")
    assert "cannot load" in newest.refusal("run", "-c", "pass", REMX_LIBRARY=absent)


def test_a_frontend_of_another_version_is_refused(newest, tmp_path):
    (tmp_path / "mxnet").mkdir()
    env = {"PYTHONPATH": str(tmp_path)}
    # What is left of an uninstalled package does no harm.
    assert newest.output("remx", "run", "-c", PRINT_IS_REMX, **env) == "True"
    (tmp_path / "mxnet/__init__.py").touch()
    (tmp_path / "mxnet/libinfo.py").write_text('__version__ = "1.5.1"')
    line = newest.refusal("run", "-c", "pass", **env)
    assert re.search("is MXNet 1.5.1, .* uninstall", line)
    assert line.removeprefix("remx: ") in newest.failure(
        "python", "-c", "import remx, mxnet", **env
    )


def test_enable_and_disable(newest):
    def is_active(**env):
        return newest.output("python", "-c", "import sys; print('remx' in sys.modules)", **env)

    child = f"import subprocess; subprocess.run([{sys.executable!r}, '-c', {PRINT_IS_REMX!r}])"
    try:
        newest.output("remx", "enable")
        assert newest.output("python", "-I", "-c", PRINT_IS_REMX) == "True"
        assert newest.output("python", "-c", child) == "True"
        assert newest.output("remx", "run", "-c", PRINT_IS_REMX) == "True"
        assert is_active(MXNET_LIBRARY_PATH=str(stock_library())) == "False"
    finally:
        newest.output("remx", "disable")
    assert is_active() == "False"
    newest.output("remx", "disable")
    assert "outside this environment" in CHECKOUT.refusal("enable")


def write_wheel(folder, name, version, requirement=""):
    record = f"{name}-{version}.dist-info"
    needs = f"Requires-Dist: {requirement}\n" if requirement else ""
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as archive:
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}"
        archive.writestr(f"{record}/METADATA", metadata)
        archive.writestr(f"{record}/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
        archive.writestr(f"{record}/RECORD", "")
    return archive.filename


def test_pip_counts_mxnet_as_installed(newest, tmp_path):
    def versions():
        listing = "print(*(d.version for d in m.distributions(name='mxnet')))"
        return newest.output("python", "-c", f"import importlib.metadata as m; {listing}")

    try:
        newest.output("remx", "enable")
        newest.pip("install", "--no-index", write_wheel(tmp_path, "horovod", "1", "mxnet==1.9.1"))
        newest.pip("check")
        assert "horovod 1 does not work" in newest.output("remx", "doctor")
        newest.output("remx", "disable")
        assert versions() == ""
        newest.output("remx", "enable")
        newest.pip("install", "--force-reinstall", write_wheel(tmp_path, "mxnet", "1.9.1"))
        for command in ("enable", "disable"):
            newest.output("remx", command)
            assert versions() == "1.9.1"
    finally:
        newest.output("remx", "disable")
        newest.pip("uninstall", "--yes", "horovod", "mxnet")


def test_enable_where_the_files_are_links(newest, tmp_path):
    venv = [newest.folder / "bin/python", "-m", "venv", "--without-pip", tmp_path]
    subprocess.run(venv, check=True)
    (source,), (target,) = (root.glob("lib/*/site-packages") for root in (newest.folder, tmp_path))
    shutil.copytree(source, target, copy_function=os.symlink, dirs_exist_ok=True)
    linked = Environment(tmp_path)
    linked.output("python", "-m", "remx", "enable")
    assert linked.output("python", "-c", PRINT_IS_REMX) == "True"
    assert not list(source.glob("*.pth"))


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
    ship_and_edit(newest)

    Path("src/lib.rs").write_text("\n".join(guide_blocks("rust")))
    cargo("build")
    assert "7 passed, 0 failed" in newest.output(*check)
    newest.output("python", "-c", "\n".join(guide_blocks("python")))
    assert "1 passed" in cargo("test")


def test_the_guide_keeps_operators_short():
    _, expression, row_expression, *others = guide_blocks("rust")
    assert max(len(block.splitlines()) for block in (expression, row_expression)) <= 5
    assert all(len(block.splitlines()) <= 40 and "unsafe" not in block for block in others)
