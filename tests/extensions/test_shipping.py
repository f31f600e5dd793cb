"""Installed plugins, and what a saved model says about its plugins."""

import json
import shutil

import mxnet as mx
import pytest

from support.libraries import stock_library
from support.programs import built_plugin, run_script

USE_ALL_FOUR = """
    x = mx.nd.array([0, 100])
    assert mx.nd.swish(x).asnumpy().tolist() == mx.npx.swish(x.as_np_ndarray()).tolist() == [0, 100]
    assert mx.sym.swish(mx.sym.var("x")).eval(x=x)[0].asnumpy().tolist() == [0, 100]
    assert next(mx.io.SquaresIter(count=3, batch_size=3)).label[0].asnumpy().tolist() == [0, 1, 4]
"""
PLUGINS = [built_plugin("swish"), built_plugin("data_iterator")]


@pytest.fixture
def site(tmp_path):
    """What pip leaves of one plain and one editable package."""
    folder = tmp_path / "site/remx_plugins"
    folder.mkdir(parents=True)
    shutil.copy(PLUGINS[0], folder)
    (folder / "libdata_iterator.so.link").write_text(PLUGINS[1])
    return folder


def with_site(site, script, **env):
    return run_script(script, with_remx=True, path=[site.parent], **env)


def test_installed_plugins_need_no_call_and_a_broken_one_is_left_out(site):
    (site / "libbroken.so").write_text("not a library\n" * 20)
    (site / "libcleaned.so.link").write_text(str(site / "target/libcleaned.so"))
    in_workers = """
    import multiprocessing
    rows = mx.gluon.data.SimpleDataset([0, 100]).transform(lambda x: mx.nd.swish(mx.nd.array([x])))
    (batch,) = mx.gluon.data.DataLoader(rows, batch_size=2, num_workers=1)
    assert batch.asnumpy().tolist() == [[0], [100]]
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(eval, ["__import__('mxnet').npx.swish.__name__"]) == "swish"
    """
    log = with_site(site, USE_ALL_FOUR + in_workers).stderr
    assert "plugin broken is left out" in log and "invalid ELF header" in log
    assert "plugin cleaned is left out" in log and "Traceback" not in log


def test_plugin_path_reaches_all_four_and_comes_before_an_installed_namesake(site):
    (site / "libswish.so").write_text("not a library")
    (site / "libdata_iterator.so.link").unlink()
    assert with_site(site, USE_ALL_FOUR, REMX_PLUGIN_PATH=":".join(PLUGINS)).stderr == ""


def test_nothing_is_loaded_from_the_working_directory_until_it_is_asked_for(site, monkeypatch):
    monkeypatch.chdir(site.parent)
    load = f"""
    assert not hasattr(mx.nd, "swish")
    before = mx.sym.zeros, mx.nd.relu, mx.nd.__name__
    for path in {PLUGINS!r}:
        mx.library.load(path, verbose=False)
    assert before == (mx.sym.zeros, mx.nd.relu, mx.nd.__name__)
    """
    with_site(site, load + USE_ALL_FOUR)


@pytest.fixture
def swish():
    mx.library.load(PLUGINS[0], verbose=False)
    return mx.sym.swish


def test_a_model_records_its_plugins_and_stock_passes_over_that(swish):
    data = mx.sym.var("data")
    assert "remx_plugins" not in data.relu().tojson()
    loop, _ = mx.sym.contrib.foreach(lambda row, states: (swish(row), states), data, [])
    for symbol in (swish(data), loop, mx.sym.load_json(loop.tojson())):
        saved = json.loads(symbol.tojson())
        assert saved["attrs"]["remx_plugins"] == ["list_str", ["swish=swish 0.1.0"]]
    for_stock = swish(data).tojson().replace('"op": "swish"', '"op": "relu"')
    script = f"assert mx.sym.load_json({for_stock!r}).list_arguments() == ['data']"
    run_script(script, library=stock_library())


def test_a_missing_plugin_is_named_and_not_loaded(swish, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(PLUGINS[0], tmp_path)
    data = mx.sym.var("data")
    swish(data).save("plain.json")
    mx.sym.contrib.foreach(lambda row, states: (swish(row), states), data, [])[0].save("loop.json")
    with open("path.json", "w") as file:
        file.write(swish(data).tojson().replace("=swish", f"={PLUGINS[0]}"))
    script = """
        import pytest
        for file in ("plain.json", "loop.json", "path.json"):
            with pytest.raises(mx.MXNetError, match="the plugin .*swish.* 0.1.0, which is not"):
                mx.sym.load(file)
        assert "libswish" not in open("/proc/self/maps").read()
    """
    run_script(script, with_remx=True)


@pytest.mark.parametrize(
    ("record", "warning"),
    [
        (["list_str", ["swish=swish 0.1.0", "gone=other 1.0.0"]], ""),
        (["list_str", ["swish=swish 0.2.0"]], "the plugin swish 0.2.0, but 0.1.0 is loaded"),
        (["list_str", ["swish=other 1.0.0"]], "other 1.0.0, but swish comes from swish 0.1.0"),
        (["list_str", [7, "", "="]], ""),
        (None, ""),
    ],
)
def test_another_version_is_a_warning(swish, capfd, record, warning):
    saved = json.loads(swish(mx.sym.var("data")).tojson())
    saved["attrs"]["remx_plugins"] = record
    assert mx.sym.load_json(json.dumps(saved)).list_arguments() == ["data"]
    log = capfd.readouterr().err
    assert warning in log and bool(log) == bool(warning)
