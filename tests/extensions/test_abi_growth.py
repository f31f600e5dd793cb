"""Builds a copy of the host whose ABI has grown, and without optimisation."""

import os
import re
import shutil
import subprocess

import mxnet as mx
import pytest

from support import REMX_LIBRARY, ROOT
from support.libraries import TARGET
from support.programs import built_plugin, run_script

FIELD = 'pub grown: extern "C" fn() -> usize,'
# A table that the host fills in, and one that plugins do.
EDITS = {
    "core/abi/Cargo.toml": (r'version = "1\.\d+\.0"', 'version = "1.999.0"'),
    "core/abi/src/root.rs": (r"pub warn: .*", rf"\g<0> {FIELD}"),
    "core/abi/src/operator.rs": (r"\}\nnamed_table!", rf"{FIELD} \g<0>"),
    "capi/runtime/src/host/mod.rs": (r"Host \{ table,", r"\g<0> grown: thread_count,"),
    "core/sdk/src/boundary/operator.rs": (
        r"let table = OperatorTable \{",
        r'extern "C" fn grown() -> usize { 0 } \g<0> grown,',
    ),
    "Cargo.toml": (r"(?s)members = .*?\]", 'members = ["capi/libmxnet", "plugins/swish"]'),
}


@pytest.fixture(scope="module")
def newer():
    """The folder with the newer libmxnet.so and a libswish.so that was built for it."""
    copy = TARGET / "abi-growth/source"
    shutil.rmtree(copy, ignore_errors=True)
    crates = ("files", "libmxnet", "platform", "recordio", "runtime")
    for folder in ("core", *(f"capi/{crate}" for crate in crates)):
        shutil.copytree(ROOT / folder, copy / folder)
    shutil.copytree(ROOT / "examples/swish", copy / "plugins/swish")
    for file in ("Cargo.toml", "Cargo.lock"):
        shutil.copy(ROOT / file, copy)
    for file, (pattern, replacement) in EDITS.items():
        text, count = re.subn(pattern, replacement, (copy / file).read_text(), count=1)
        assert count == 1, f"{file} no longer has {pattern}"
        (copy / file).write_text(text)
    env = os.environ | {"CARGO_TARGET_DIR": str(copy.parent), "CARGO_PROFILE_DEV_DEBUG": "0"}
    subprocess.run(["cargo", "build", "--quiet"], cwd=copy, env=env, check=True)
    return copy.parent / "debug"


@pytest.mark.parametrize("age", ["older", "same"])
def test_newer_host_runs_older_plugins(newer, age):
    swish = built_plugin("swish") if age == "older" else str(newer / "libswish.so")
    script = f"""
        mx.library.load({swish!r})
        x = mx.nd.zeros((256, 256))
        x.attach_grad()
        with mx.autograd.record():
            y = mx.nd.dot(mx.nd.swish(x), mx.nd.ones((256, 256)))
        y.backward()
        assert (x.grad.asnumpy() == 128).all()
        mx.kv.create("local").init(0, x)
    """
    plugins = os.pathsep.join(map(str, REMX_LIBRARY.parent.glob("libremx_*.so")))
    run_script(script, library=newer / "libmxnet.so", REMX_PLUGIN_PATH=plugins)


def test_plugin_for_a_newer_abi_is_refused(newer):
    with pytest.raises(mx.MXNetError, match=r"libswish\.so.*ABI 1\.999\.0.*upgrade remx"):
        mx.library.load(str(newer / "libswish.so"))
