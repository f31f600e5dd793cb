"""`remx plugin new` and `inspect`, `remx.load` and `remx.function`, from the checkout."""

import json
import platform
import shutil
import subprocess

import pytest

from support import ROOT
from support.programs import built_plugin, run_script

HOST = f"{platform.machine()}-unknown-linux-gnu"


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("fn", "Rust keyword"),
        ("lambda", "Python keyword"),
        ("my-op", "letters, digits and underscores"),
        ("2x", "starts with a letter"),
        ("../up", "letters, digits and underscores"),
        ("", "starts with a letter"),
        ("ndarray", "depends on a crate"),
        ("num_traits", "depends on a crate"),
        ("std", "depends on a crate"),
        ("remx_mine", "remx's own libraries"),
        ("requests", "Python package"),
        ("image", "the frontend has a module"),
    ],
)
def test_new_refuses_a_bad_name(remx_plugin, tmp_path, name, reason):
    done = remx_plugin("new", name, cwd=tmp_path)
    assert done.returncode == 1
    assert reason in done.stderr
    assert not list(tmp_path.iterdir())


def test_new_leaves_an_existing_folder_alone(remx_plugin, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/notes").touch()
    done = remx_plugin("new", "mine", cwd=tmp_path)
    assert done.returncode == 1
    assert "already exists" in done.stderr
    assert [file.name for file in (tmp_path / "mine").iterdir()] == ["notes"]


def test_new_starts_from_each_example(remx_plugin, tmp_path):
    examples = sorted(manifest.parent.name for manifest in ROOT.glob("examples/*/Cargo.toml"))
    assert f"there are: {', '.join(examples)}" in remx_plugin("new", "--example=absent").stderr
    for example in examples:
        assert remx_plugin("new", "--example", example, cwd=tmp_path).returncode == 0
        folder = tmp_path / example.replace("-", "_")
        # This finds each dependency, and the settings that those inherit.
        command = [
            "cargo",
            "metadata",
            "--format-version=1",
            "--offline",
            "--filter-platform",
            HOST,
        ]
        packages = json.loads(subprocess.check_output(command, cwd=folder))["packages"]
        own = [package["manifest_path"] for package in packages if not package["source"]]
        assert len(own) > 1 and all(path.startswith(str(folder)) for path in own)
        assert (folder / "pyproject.toml").exists() == (folder / "src/lib.rs").exists()


def test_inspect_describes_operators(remx_plugin):
    listing = remx_plugin("inspect", built_plugin("flawed")).stdout
    assert "\ninternal operator _backward_needs_hints\n" in listing
    expected = """
operator needs_hints
    Sound, but its parameter, shape and values cannot be guessed.
    aliases: to_celsius
    input data: NDArray-or-Symbol
        Seven readings.
    parameter unit: string, required
        The unit, which is `kelvin`.
"""
    assert expected in listing


def test_other_kinds_are_listed_but_not_checked(remx_plugin):
    library = built_plugin("packed_function")
    assert "\nfunction total\n" in remx_plugin("inspect", library).stdout
    assert "no operator: function first, total" in remx_plugin("check", library).stdout


@pytest.mark.parametrize("command", ["inspect", "check"])
def test_a_missing_library_is_named(remx_plugin, tmp_path, command):
    done = remx_plugin(command, "absent.so", cwd=tmp_path)
    assert done.returncode == 1
    assert "absent.so" in done.stderr
    assert "Traceback" not in done.stderr


def test_load_and_function(tmp_path):
    shutil.copy(built_plugin("flawed"), tmp_path / "flawed.so.1")
    script = f"""
        import os, pathlib, pytest
        before = [mx.nd.zeros, mx.sym.zeros, mx.sym.histogram, mx.nd.split_v2]
        os.chdir(os.environ["HOME"])
        for path in ("flawed.so.1", pathlib.Path("./flawed.so.1"), "~/flawed.so.1"):
            plugin = remx.load(path)
            assert "needs_hints" in plugin.operators
            assert "_backward_needs_hints" not in plugin.operators
        assert mx.nd.wrong_gradient(mx.nd.array([3])).asscalar() == 9
        assert mx.sym.to_celsius(unit="kelvin").infer_shape()[1] == [(7,)]
        assert before == [mx.nd.zeros, mx.sym.zeros, mx.sym.histogram, mx.nd.split_v2]

        known = set(vars(mx.io))
        added = remx.load({built_plugin("data_iterator")!r}).iterators
        assert added and set(vars(mx.io)) - known == set(added)

        with pytest.raises(ValueError, match="'total'"):
            remx.function("total")
        assert remx.load({built_plugin("packed_function")!r}).functions == ["first", "total"]
        assert remx.function("total")(1, 2.5) == 3.5

        with pytest.raises(mx.MXNetError, match="absent.so"):
            remx.load("absent.so")
    """
    run_script(script, with_remx=True, HOME=str(tmp_path))
