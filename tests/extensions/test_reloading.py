"""A new build of a plugin takes the old one's place in a running process."""

import textwrap

import pytest

from support.programs import built_plugin, run_script

START = f"""
import os, pathlib, pytest
BUILT = pathlib.Path({built_plugin("misbehaving")!r}).read_bytes()
x = mx.nd.array([8])

def build(edition, path="libmine.so"):
    "Writes over the file in place, as `cp` does."
    os.environ["EDITION"] = edition
    pathlib.Path(path).write_bytes(BUILT + edition.encode())
    return os.path.abspath(path)

def hybridized(function):
    block = mx.gluon.nn.HybridLambda(function)
    block.hybridize()
    block(x)
    return block
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda script, **env: run_script(START + textwrap.dedent(script), with_remx=True, **env)


def test_new_code_reaches_functions_blocks_and_executors(run):
    done = run("""
        remx.load(build("1"))
        function, block = mx.nd.edited, hybridized(lambda F, x: F.edited(x))
        bound = mx.sym.edited(mx.sym.var("x")).bind(mx.cpu(), [x])
        results = lambda: [y.asscalar() for y in (function(x), block(x), bound.forward()[0])]
        x.attach_grad()
        with mx.autograd.record():
            recorded = block(x) + function(x)
        for edition, expected in [("1", 9), ("2", 80), ("1", 9), ("2", 80)]:
            former, path = results(), build(edition)
            assert results() == former
            mx.library.load(path)
            assert results() == [expected] * 3
        recorded.backward()
        assert x.grad.asscalar() == 2

        with open("libmine.so", "r+b") as file:
            file.truncate(100_000)
        with pytest.raises(mx.MXNetError, match="cut short"):
            remx.load("libmine.so")
        with pytest.raises(mx.MXNetError, match="cannot be called"):
            remx.load(build("lambda|data"))
        assert results() == [80] * 3

        os.mkdir("other")
        remx.load(build("1", "other/libmine.so"))
        assert results() == [9] * 3
    """)
    assert "replaces the operator edited" not in done.stderr
    assert "other/libmine.so replaces /" in done.stderr


def test_what_the_new_build_has_dropped_or_changed(run):
    run("""
        power = mx.nd.power
        remx.load(build("1"))
        assert [f(x).asscalar() for f in (mx.nd.cbrt, mx.nd.power, mx.nd.sort)] == [9, 9, 7]
        assert mx.nd.contrib.dropped(x).asscalar() == 9 and mx.io.DroppedIter
        function, dropped = mx.nd.dropped, hybridized(lambda F, x: F.dropped(x))
        shifted = hybridized(lambda F, x: F.edited(x, shift=2))
        widened = hybridized(lambda F, x: F.widened(x))

        remx.load(build("2"))
        for module in (mx.nd, mx.nd.op, mx.sym, mx.npx, mx.sym.npx, mx.nd.contrib, mx.contrib.sym):
            assert not hasattr(module, "dropped"), module
        assert "dropped" not in mx.operator.get_all_registered_operators()
        assert not hasattr(mx.io, "DroppedIter") and mx.nd.power is power
        assert [f(x).asscalar() for f in (mx.nd.cbrt, mx.nd.sort)] == [2, 8]
        assert mx.nd.edited(x, 3).asscalar() == 24 and "factor" in mx.nd.edited.__doc__
        assert mx.nd.widened(x, x).asscalar() == 17
        for call, message in [
            (function, "new build of the plugin misbehaving has no operator dropped"),
            (dropped, "new build of the plugin misbehaving has no operator dropped"),
            (shifted, "edited.*shift"),
            (widened, "widened was replaced .* other inputs"),
        ]:
            with pytest.raises(mx.MXNetError, match=message):
                call(x)

        remx.load(build("1"))
        assert [f(x).asscalar() for f in (function, dropped, shifted, widened)] == [9, 9, 10, 9]
    """)


def test_names_that_would_break_the_frontend_are_refused(run):
    run("""
        refused = {
            "lambda|data": "a parameter cannot be called 'lambda', which is a Python keyword",
            "operator|named|a|a": "two of its inputs and parameters are called 'a'",
            "operator|named|shift": "two of its inputs and parameters are called 'shift'",
            "operator|named|a[]|b": "'b' follows the variadic 'a'",
            "operator|named|in[]": "cannot be called 'in'",
            "iterator|Twice|Twice": "data iterator Twice twice",
            "amp|half": "named: amp is .half., but must be one of",
        }
        for name in "out name attr kwargs keys list dtype lr_mult None in a-b 2d a²".split() + [""]:
            refused[f"operator|named|{name}"] = f"named: an input cannot be called '{name}'"
        for name in "lambda _contrib_in _npx_2d _contrib_ _npx__image_if random op __all__".split():
            for kind in ("operator", "alias"):
                refused[f"{kind}|{name}"] = f"'{name}' cannot be the name of an operator"
        for name in ("class", "My Iter", "DataBatch", "sys"):
            refused[f"iterator|{name}"] = f"'{name}' cannot be the name of a data iterator"
        names = mx.operator.get_all_registered_operators()
        for edition, message in refused.items():
            with pytest.raises(mx.MXNetError, match=message):
                remx.load(build(edition))
        assert mx.operator.get_all_registered_operators() == names

        # Beside a variadic input, no parameter is pasted into source.
        remx.load(build("lambda|data[]"))
        assert mx.nd.named(x, **{"lambda": 2}).asscalar() == 16
        remx.load(build("operator|named|größe|type"))
        assert mx.nd.named(größe=x, type=x).asscalar() == 17
    """)
