"""Libraries that cannot be loaded, and operators that go wrong. The library survives them all."""

import ctypes.util
import shutil

import mxnet as mx
import pytest

from support import copy_libraries
from support.programs import built_plugin, run_script

FIXTURE = built_plugin("misbehaving")


@pytest.fixture
def x():
    mx.library.load(FIXTURE, verbose=False)
    array = mx.nd.array([1, 2, 3])
    array.attach_grad()
    yield array
    assert (array + 1).asnumpy().tolist() == [2, 3, 4]


def load_error(path):
    assert mx.base._LIB.MXLoadLib(str(path).encode(), 0) != 0
    message = mx.base.py_str(mx.base._LIB.MXGetLastError())
    assert str(path) in message
    return message


def test_files_that_are_no_plugins(tmp_path):
    assert "No such file" in load_error(tmp_path / "absent.so")
    (tmp_path / "text.so").write_text("not a library\n" * 20)
    assert "invalid ELF header" in load_error(tmp_path / "text.so")
    assert "remx_sdk::plugin!()" in load_error(mx.libinfo.find_lib_path()[0])
    assert "No such file" in load_error(ctypes.util.find_library("m")), "no folder is searched"


def test_cut_short_library_is_refused(tmp_path):
    with open(FIXTURE, "rb") as whole:
        (tmp_path / "cut.so").write_bytes(whole.read(100_000))
    assert "cut short" in load_error(tmp_path / "cut.so")


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ("error", "gave up halfway"),
        ("panic", "gave up halfway"),
        ("twice", "first_of_many twice"),
        ("name", "'no name' cannot be"),
    ],
)
def test_failed_registration_leaves_nothing(tmp_path, monkeypatch, how, cause):
    names = mx.operator.get_all_registered_operators()
    monkeypatch.setenv("MISBEHAVE", how)
    assert cause in load_error(shutil.copy(FIXTURE, tmp_path))
    assert mx.operator.get_all_registered_operators() == names


def test_broken_installed_plugin_stops_the_import_and_is_named(tmp_path):
    host = copy_libraries(tmp_path)
    (tmp_path / "libremx_broken.so").write_text("not a library\n" * 20)
    with pytest.raises(AssertionError, match=r"cannot load .*libremx_broken\.so"):
        run_script("", library=host)


@pytest.mark.parametrize("place", ["shapes", "kernel", "task", "gradient"])
def test_panic_is_an_error_that_names_the_operator(x, place):
    with pytest.raises(mx.MXNetError, match=f"panics: panicked: boom in {place}"):
        with mx.autograd.record():
            y = mx.nd.panics(x, place=place)
        y.wait_to_read()
        y.backward()


@pytest.mark.parametrize("name", ["kernel", "composition", "expression", "gradient"])
def test_rule_that_lies_is_an_error_that_names_the_operator(x, name):
    with pytest.raises(mx.MXNetError, match=f"lying_{name}"):
        with mx.autograd.record():
            y = getattr(mx.nd, f"lying_{name}")(x)
        y.wait_to_read()
        y.backward()


def test_failed_call_ends_a_composition_without_a_panic(x, capfd):
    with pytest.raises(mx.MXNetError, match=r"second_half.*SliceChannel"):
        mx.nd.second_half(x).wait_to_read()
    assert capfd.readouterr().err == ""
    assert mx.nd.second_half(x[1:]).asnumpy().tolist() == [3]


def test_endless_composition_is_refused(x):
    with pytest.raises(mx.MXNetError, match="nested more than 64 deep"):
        mx.nd.endless(x)


def test_replacement_is_logged_once_and_reaches_aliases_and_cached_graphs():
    script = f"""
        x, symbol = mx.nd.ones((1, 1)), mx.sym.Flatten(mx.sym.var("x"))
        cached, bound, alias = mx.nd.CachedOp(symbol), symbol.bind(mx.cpu(), [x]), mx.nd.flatten
        results = lambda: [y.asscalar() for y in (alias(x), cached(x), bound.forward()[0])]
        assert results() == [1] * 3
        for _ in range(2):
            mx.library.load({FIXTURE!r})
            assert results() == [101] * 3
    """
    log = run_script(script, MISBEHAVE="replace").stderr
    assert log.count("libmisbehaving.so replaces the operator Flatten") == 1
