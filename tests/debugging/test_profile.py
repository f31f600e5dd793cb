"""`remx profile`."""

import html
import json
import re
from pathlib import Path

import pytest

from package.environments import CHECKOUT
from support import copy_libraries
from support.programs import built_plugin

PROGRAM = Path(__file__).with_name("profiled.py")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def profile(*words):
    return CHECKOUT.run("python", "-m", "remx", "profile", "--top", "99", *words)


def has_row(report, *cells):
    return re.search(r"^ *[\d.]+% +[\d.]+ +" + " +".join(cells) + "$", report, re.MULTILINE)


def test_an_eager_network():
    done = profile(PROGRAM, "eager", "--top", "-h")
    assert done.returncode == 5, done.stderr
    assert done.stderr == f"remx: {PROGRAM} ended on remx with status 5\n"
    assert done.stdout.startswith("__main__ ['eager', '--top', '-h'] 3\n")
    dense = r"dense \(FullyConnected\)"
    assert has_row(done.stdout, "7", r"[\d.]+ GFLOP/s", "40 B", "forward", "2x3 -> 2x5", dense)
    assert has_row(done.stdout, "7", ".*", "backward", ".*", dense)
    assert has_row(done.stdout, "7", r"[\d.]+ GB/s", "40 B", "backward", "2x5", r"slow0 \(exp\)")
    assert has_row(done.stdout, ".*", r"\[optimizer\] \(\w*sgd_update\)")
    assert re.search(r"avoidable cost is .*: net is not hybridized", done.stdout)
    events = json.loads(Path("profile.json").read_text())["traceEvents"]
    assert any(event["name"] == "FullyConnected" for event in events)


def test_a_hybridized_network_that_waits_for_data():
    report = profile("--html", "page.html", PROGRAM, "loading").stdout
    name = '<img src=x onerror="alert(1)">\x1b[2J\n&fwd'
    fused = re.escape(f"conv_fwd (Convolution) + {ascii(name)[1:-1]} (Activation)")
    assert has_row(report, "4", ".*", "forward", ".*", fused)
    assert float(re.search(r"([\d.]+)  waiting for data", report)[1]) >= 8 * 40
    assert "waits for its DataLoader. Give it num_workers" in report
    page = Path("page.html").read_text()
    assert html.escape(name) in page and "<img" not in page and "Backward pass" in page


def test_plans_made_anew_and_fallbacks():
    report = profile("--html", "page.html", PROGRAM, "planning").stdout
    assert "A plan for rebuilt was made 7 times, since its graph is built anew" in report
    page = Path("page.html").read_text()
    assert "A plan for varied was made 9 times, for 9 sets of shapes" in page
    assert re.search(r"A plan for profiled.py:\d+ was made \d+ times, for the same shapes", page)
    assert re.findall(r"(\w+) \(1 call, in profiled.py:\d+\) has no sparse kernel", page) == ["exp"]


@pytest.mark.parametrize(
    "source, status, message",
    [
        ("\n1 / 0", 1, "failed on remx at {}:2: ZeroDivisionError: division by zero"),
        ("input()", 1, "asked for input on remx at {}:1, and there is none"),
        ("raise KeyboardInterrupt", 130, "was interrupted"),
        ("import sys; sys.exit('no data')", 1, "failed on remx: no data"),
        ("pass", 0, "did not import mxnet, so there is nothing to profile"),
    ],
)
def test_a_program_that_does_not_run_gets_one_line(source, status, message, tmp_path):
    (tmp_path / "script.py").write_text(source)
    done, message = profile("script.py"), message.format(tmp_path / "script.py")
    assert (done.returncode, done.stderr) == (status, f"remx: script.py {message}\n")


def test_refusals():
    assert "absent.py does not exist" in CHECKOUT.refusal("profile", "absent.py")
    for option in ("--trace", "--html"):
        assert option in CHECKOUT.refusal("profile", option, "absent/file", PROGRAM)


ON_A_GPU = """
import mxnet as mx
x = mx.nd.ones(3, mx.gpu()) * 2
(x.sort() - 2).log()
"""


def test_on_a_pretended_gpu(tmp_path):
    library = copy_libraries(tmp_path, without=["libremx_ops_cuda.so"])
    env = {"REMX_LIBRARY": str(library), "REMX_PLUGIN_PATH": built_plugin("slow_device")}
    (tmp_path / "script.py").write_text(ON_A_GPU)
    CHECKOUT.output("python", "-m", "remx", "profile", "--html", "page.html", "script.py", **env)
    away = r"(\w+) \(1 call, in script.py:4\) has no GPU kernel"
    assert re.findall(away, Path("page.html").read_text()) == ["sort"]
    found = CHECKOUT.failure("python", "-m", "remx", "run", "--trap-nan", "script.py", **env)
    assert "log made an infinity" in found


SCALED = """
import mxnet as mx
a = mx.nd.ones((600, 600))
for _ in range(3):
    assert (mx.nd.dot(a, a).asnumpy() == 600).all()
"""


def test_the_model_of_more_cores():
    Path("scaled.py").write_text(SCALED)
    report = profile("scaled.py").stdout
    assert "A model of 16 and 64 cores, not a measurement: the kernels' tasks allow" in report
    gains = re.search(r"with their own gains: (.*)\.", report)[1]
    assert "dot" in gains


CUT = """
import json, mxnet as mx
from remx.debugging.host import TIMES, Observer
from remx.debugging.kernels import read_kernels
a, observer = mx.nd.ones((600, 600)), Observer(lambda: 0)
observer.plan_in_turns([1, 16, 64])
observer.switch(TIMES)
for _ in range(3):
    mx.nd.dot(a, a)
[dot] = read_kernels(observer.observations())
print(json.dumps({call.threads: call.tasks for call in dot.scaling}))
"""


def test_kernels_cut_their_tasks_for_each_number_of_threads_in_turn():
    Path("cut.py").write_text(CUT)
    tasks = json.loads(CHECKOUT.run("python", "-m", "remx", "run", "cut.py").stdout)
    assert tasks["1"] < 8 < tasks["16"] < tasks["64"]
