"""Jobs of several processes, on the MPI whose mpirun is on PATH."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import mxnet as mx
import pytest

from support import REMX_LIBRARY, ROOT, assert_close

REMX = [sys.executable, "-m", "remx"]
MEMBERS = [sys.executable, str(Path(__file__).with_name("members.py"))]
EXAMPLE = str(ROOT / "examples/train_distributed.py")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(words, **env):
    env |= {"PYTHONPATH": str(ROOT / "capi/python"), "REMX_LIBRARY": str(REMX_LIBRARY)}
    env = os.environ | {"OMP_NUM_THREADS": "1"} | env
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(words, env=env, stdin=subprocess.DEVNULL, **output) as process:
        try:
            text = process.communicate(timeout=90)[0]
        finally:
            # Unlike a kill, this lets mpirun end its processes.
            process.terminate()
    return process.returncode, text


def launch(workers, servers, *words, **env):
    return run([*REMX, "launch", "-n", str(workers), "-s", str(servers), *words], **env)


def marks():
    return sorted(path.name for path in Path().glob("done *"))


@pytest.mark.parametrize("servers", [0, 1])
def test_trainer_reaches_the_weights_of_one_process(servers, monkeypatch):
    status, output = launch(2, servers, *REMX, "run", EXAMPLE, "--save", "shared")
    assert status == 0, output
    monkeypatch.setattr(sys, "argv", [EXAMPLE, "--store", "local", "--save", "alone"])
    runpy.run_path(EXAMPLE)
    shared, alone = mx.nd.load("shared"), mx.nd.load("alone")
    assert shared.keys() == alone.keys()
    for name in alone:
        assert_close(shared[name].asnumpy(), alone[name].asnumpy(), rtol=1e-4, atol=1e-5)


def test_collectives():
    status, output = launch(3, 0, *MEMBERS, "everything")
    assert status == 0, output
    assert marks() == ["done 0 of 3", "done 1 of 3", "done 2 of 3"]


def test_sharding_servers_under_a_plain_mpirun():
    settings = {"DMLC_NUM_SERVER": "2", "MXNET_KVSTORE_BIGARRAY_BOUND": "100"}
    # Open MPI otherwise refuses a container's root, and more processes than cores.
    settings |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    settings |= {"OMPI_MCA_rmaps_base_oversubscribe": "1"}
    settings |= {"PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe"}
    status, output = run(["mpirun", "-n", "4", *REMX, "run", MEMBERS[1], "everything"], **settings)
    assert status == 0, output
    assert marks() == ["done 0 of 2", "done 1 of 2"]
    for server in (0, 1):
        events = json.loads(Path(f"rank{server}_a:b,c.json").read_text())["traceEvents"]
        assert "sgd_update" in {event.get("name") for event in events}


def test_async_updates_land_while_another_worker_is_stalled():
    status, output = launch(2, 1, *MEMBERS, "stalled")
    assert status == 0, output
    assert marks() == ["done 0", "done 1"]


@pytest.mark.parametrize(
    ("fault", "servers", "message"),
    [
        ("killed", 0, f"worker 1 on {os.uname().nodename} died of signal 9"),
        ("frozen", 0, "worker 1 has been silent for 3 s"),
        ("raises", 0, "worker 1 exited with status 1"),
        ("quits", 1, "worker 1 has finished, but worker 0 pushes key 0"),
        ("shape", 0, "worker 1 initializes key 1 as dense float32(2, 4), but worker 0 init"),
        ("optimizer", 0, "worker 1 pushes key 0 (dense) to its optimizer SGD("),
    ],
)
def test_fault_ends_the_job_and_names_the_rank(fault, servers, message):
    limit = {"REMX_DEAD_AFTER": "3"} if fault == "frozen" else {}
    status, output = launch(2, servers, *MEMBERS, "failing", fault, **limit)
    assert status != 0 and message in output, output
    assert mx.nd.load("checkpoint")[0].asnumpy().tolist() == [4] * 100_000


CREATE = [sys.executable, "-c", "import mxnet; mxnet.kv.create('dist_sync')"]


def test_worker_that_fails_before_it_joins_ends_the_job():
    code = "import os; assert os.environ['DMLC_ROLE'] == 'server'; import mxnet"
    status, output = launch(1, 1, sys.executable, "-c", code)
    assert status != 0 and "remx: worker 0 on" in output, output


@pytest.mark.parametrize("role", ["worker", "scheduler"])
def test_job_of_an_old_launcher_is_told_the_command(role):
    status, output = run(CREATE, DMLC_ROLE=role, DMLC_NUM_WORKER="4", DMLC_NUM_SERVER="2")
    assert status != 0 and "remx launch -n 4 -s 2 remx run SCRIPT" in output, output


def test_worker_never_trains_alone_in_a_job_meant_for_more():
    status, output = launch(1, 0, "--env-worker", "DMLC_NUM_WORKER:4", *CREATE)
    assert status != 0 and "DMLC_NUM_WORKER is 4, but the MPI job has 1" in output, output


def test_missing_mpi_says_what_to_install():
    status, output = run([*REMX, "launch", "-n", "2", "true"], PATH="")
    assert status != 0 and "apt-get install openmpi-bin" in output, output
    status, output = launch(1, 0, *CREATE, REMX_MPI_LIBRARY="/no/libmpi.so")
    assert status != 0 and "/no/libmpi.so" in output and "openmpi-bin" in output, output


def test_arguments_and_variables_stay_text():
    words = [":", "-n", "$(touch x)", "a b'\"; `y`\n", "", "*", "é"]
    Path("hosts").write_bytes(b"\xef\xbb\xbf# two\r\nlocalhost slots=2 # of them\r\n\r\n")
    code = "import json, os, sys; e = os.environ; "
    code += "json.dump([sys.argv[1:], e['X'], e['DMLC_NUM_SERVER']], open(e['DMLC_ROLE'], 'w'))"
    options = ["-H", "hosts", "--env-worker", "X:a:$b", "--env-server", "X:; c"]
    status, output = launch(1, 1, *options, sys.executable, "-c", code, *words)
    assert status == 0, output
    assert json.loads(Path("worker").read_text()) == [words, "a:$b", "1"]
    assert json.loads(Path("server").read_text()) == [words, "; c", "1"]


@pytest.mark.parametrize(
    "line", ["localhost;true", "-V", "localhost slots=0", "localhost,localhost"]
)
def test_bad_host_is_refused_by_line(line):
    Path("hosts").write_text(f"localhost\n{line}\n")
    status, output = launch(2, 0, "-H", "hosts", "true")
    assert status == 2 and "hosts, line 2: expected HOST" in output, output
