"""`remx compare train.py`, on small scripts."""

import functools
import json
import os
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

from package.environments import FROM_CHECKOUT
from support.programs import built_plugin

NETWORK = """
import sys
import mxnet as mx
import numpy as np
from mxnet.gluon import nn

net = nn.HybridSequential()
net.add(nn.Dense(8, activation="tanh"), nn.Dropout(0.2), nn.Dense(8))
net.add(nn.HybridLambda("softsign", prefix="squash_"), nn.Dense(3))
x, y = np.random.default_rng().normal(size=(32, 5)).astype("float32"), np.arange(32.0) % 3
"""
GLUON = """
net.initialize(mx.init.Xavier())
net.hybridize()
trainer = mx.gluon.Trainer(net.collect_params(), "adam")
loader = mx.gluon.data.DataLoader(list(zip(x, y.astype("float32"))), 8, True, num_workers=1)
while True:
    for data, label in loader:
        with mx.autograd.record():
            loss = mx.gluon.loss.SoftmaxCELoss()(net(data), label)
        loss.backward()
        trainer.step(8)
"""
MODULE = """
module = mx.mod.Module(mx.sym.SoftmaxOutput(net(mx.sym.var("data")), name="softmax"))
module.fit(mx.io.NDArrayIter(x, y, 8, shuffle=True), num_epoch=2, initializer=mx.init.Xavier())
"""
BY_HAND = """
weight = mx.nd.random.normal(shape=(5, 1))
weight.attach_grad()
for _ in range(3):
    with mx.autograd.record():
        loss = mx.nd.softsign(mx.nd.dot(mx.nd.array(x), weight)).square().mean()
    loss.backward()
    weight[:] = weight - weight.grad
"""
# Each change is read back, and would fail in the second run if the first had left it behind.
FILES = """
import glob, os, pathlib, shutil, subprocess, tempfile
here = pathlib.Path(__file__).parent
assert os.getcwd() == str(here) and sys.argv[1:] == ["--seed", "x", "--s"]
assert open("data/kept.txt").read() == "mine" and os.path.getsize("model.params") == 4
assert [str(path) for path in pathlib.Path().rglob("*.txt")] == ["data/kept.txt"]
with open(here / "data/kept.txt", "a") as log:
    log.write("+")
    assert log.name == str(here / "data/kept.txt")
assert (here / "link").read_text() == "mine+" and os.path.islink("link")
(here / "link").write_text("through")
assert open("data/../data/kept.txt").read() == "through"
mx.nd.save(str(here / "model.params"), [mx.nd.ones(2)])
assert mx.nd.load("model.params")[0].shape == (2,)
os.makedirs(here / "out/deep")
np.savetxt(here / "out/deep/rows.csv", np.eye(2), delimiter=",")
assert next(mx.io.CSVIter(data_csv=f"{here}/out/deep/rows.csv", data_shape=(2,), batch_size=2))
assert glob.glob(f"{here}/*/*/*.csv") == [f"{here}/out/deep/rows.csv"]
saved = nn.Dense(2, in_units=2)
saved.initialize(), saved.hybridize(), saved(mx.nd.ones((1, 2))), saved.export(str(here / "net"))
assert mx.sym.load("net-symbol.json").list_outputs()
os.rename("old", "new")
assert os.listdir("new") == ["inner"] and open("new/inner").read() and not os.path.exists("old")
shutil.rmtree(here / "data"), os.remove("doomed")
assert not (os.path.exists("data/kept.txt") or os.path.exists(here / "doomed"))
assert subprocess.run("echo new > made && cat new/inner", shell=True).returncode == 0
assert subprocess.run(f"echo lost > {here}/doomed", shell=True).returncode != 0
with tempfile.TemporaryDirectory() as folder:
    shutil.copytree("out", f"{folder}/copy")
"""


def command(folder, source, *options, arguments=()):
    (folder / "train.py").write_text(textwrap.dedent(source))
    words = [sys.executable, "-m", "remx", "compare", *options, "train.py", *arguments]
    return {"args": words, "cwd": folder, "text": True, "stdin": subprocess.DEVNULL}


def compare(folder, source, *options, arguments=(), **env):
    env = os.environ | FROM_CHECKOUT | env
    call = command(folder, source, *options, arguments=arguments)
    return subprocess.run(**call, env=env, capture_output=True, timeout=300)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_a_script_agrees_and_leaves_the_users_files_alone(tmp_path):
    for name in ("data/kept.txt", "model.params", "old/inner", "doomed"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("mine")
    (tmp_path / "link").symlink_to("data/kept.txt")
    source = NETWORK + FILES + MODULE
    command(tmp_path, source)
    before = contents(tmp_path)
    done = compare(tmp_path, source, "--steps", "6", arguments=["--seed", "x", "--json", "--s"])
    assert done.returncode == 0, done.stdout + done.stderr
    assert contents(tmp_path) == before
    report = json.loads(done.stdout)
    assert report["agree"] and len(report["steps"]) == 6
    for step in report["steps"]:
        assert step["loss"]["remx"] == pytest.approx(step["loss"]["stock"], rel=1e-5)
    assert min(*report["milliseconds"].values(), *report["peak_mib"].values()) > 0


@pytest.mark.parametrize(
    ("training", "layer", "array"),
    [(GLUON, "squash_softsign0", "dense1_"), (BY_HAND, "the script", "array 1")],
    ids=["hybridized", "by hand"],
)
def test_a_wrong_gradient_is_found_at_its_layer(tmp_path, training, layer, array):
    options = ["--steps", "4", "--json", "--html", "page.html"]
    wrong = {"REMX_PLUGIN_PATH": built_plugin("wrong_sum")}
    done = compare(tmp_path, NETWORK + training, *options, **wrong)
    assert done.returncode == 1, done.stdout + done.stderr
    report = json.loads(done.stdout)
    found = report["first_difference"]
    assert (found["step"], found["layer"], found["operator"]) == (1, layer, "softsign")
    assert found["kind"] == found["result"] == "gradient" and found["array"].startswith(array)
    assert found["relative"] == pytest.approx(0.01, rel=0.01)
    assert report["steps"][0]["loss"]["stock"] > 0
    assert f"at step 1, in {layer} (softsign)" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("\n1 / 0", "on stock, train.py failed at line 2: ZeroDivisionError"),
        ("import sys; sys.exit('no data')", "on stock, train.py ended with status 1: no data"),
        ("import os; os.abort()", "on stock, train.py crashed"),
        ("print('nothing')", "on stock, train.py never trained"),
        ("try: input('Go on?')\nexcept BaseException: pass", "asks for input at line 1"),
        ("import time; time.sleep(60)", "took no training step for 2 seconds"),
        (
            NETWORK + "assert not hasattr(mx.base._LIB, 'RemxVersion')" + BY_HAND,
            "on remx, train.py failed at line 11: AssertionError",
        ),
    ],
    ids=lambda text: text[-24:],
)
def test_a_bad_script_gets_one_line(tmp_path, source, message):
    done = compare(tmp_path, source, "--timeout", "2" if "sleep" in source else "100")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1), done.stderr
    assert message in done.stderr


def test_ctrl_c_ends_the_run_and_its_workers(tmp_path):
    source = "import os, time\nos.fork()\nopen(f'started-{os.getpid()}', 'w')\ntime.sleep(100)"
    (scratch := tmp_path / "scratch").mkdir()
    env = os.environ | FROM_CHECKOUT | {"TMPDIR": str(scratch)}
    # A shell's background job, as the tests may be, passes on that it ignores the signal.
    heed = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(**command(tmp_path, source), env=env, preexec_fn=heed) as process:
        pattern = f"*/record/files{tmp_path.resolve()}/started-*"
        while len(started := list(scratch.glob(pattern))) < 2:
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130 and not list(scratch.iterdir())

    def is_running(number):
        status = Path(f"/proc/{number}/status")
        return status.exists() and "zombie" not in status.read_text()

    deadline = time.monotonic() + 30
    while any(is_running(path.name.partition("-")[2]) for path in started):
        assert time.monotonic() < deadline
