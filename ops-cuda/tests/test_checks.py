"""The commands for a GPU, on the simulator: one run reports all that goes wrong."""

import os
import re

from support.simulator import on_gpu, simulated_gpus, verdicts


def test_one_run_shows_a_crash_a_hang_and_each_wrong_value(tmp_path):
    sanitizer = tmp_path / "compute-sanitizer"
    sanitizer.write_text('#!/bin/sh\necho "the sanitizer got $*"\n')
    sanitizer.chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = on_gpu("test", "planted", "--logs", tmp_path / "logs", "--jobs", "3", **env)
    assert done.returncode == 1
    assert verdicts(done) == {
        "planted.check_an_illegal_address": "SIGSEGV",
        "planted.check_an_abort": "SIGABRT",
        "planted.check_a_hang": "TIMEOUT",
        "planted.check_wrong_values": "FAILED",
        "planted.check_a_copy_through_the_cpu": "WARNED",
        "planted.check_a_failed_capture": "FAILED",
        "planted.check_nothing_is_wrong": "ok",
    }
    assert "1 passed, 3 failed" in done.stdout
    report = (tmp_path / "logs/report.txt").read_text()
    opening, *sections = re.split("^== ", report, flags=re.MULTILINE)
    folder = simulated_gpus()["SIMULATOR_FOLDER"]
    assert f"cuDNN 9.10.2 at {folder}/nvidia/cudnn/lib/libcudnn.so.9" in opening.split("\n\n")[0]
    logs = {section.partition(":")[0].removeprefix("planted."): section for section in sections}
    for name in ("check_an_illegal_address", "check_an_abort", "check_a_hang"):
        assert re.search(rf'planted.py", line \d+ in {name}', logs[name])
        assert f"--here planted.{name}" in logs[f"{name}.sanitized"]
    assert re.findall(r"result (\d): ", logs["check_wrong_values"]) == ["0", "2", "0", "2"]
    assert "could not be captured" in logs["check_a_failed_capture"]
    assert "logging is None" in logs["check_wrong_values"]
    assert "logging is 3" in logs["check_wrong_values.logged"]
    assert "passed" in (tmp_path / "logs/checks/planted.check_nothing_is_wrong.log").read_text()


def test_the_benchmark_goes_on_after_a_failure(tmp_path):
    """Without cuDNN ResNet fails, and BERT does not."""
    folder = simulated_gpus()["SIMULATOR_FOLDER"]
    wheels = [f"{folder}/nvidia/{name}/lib" for name in ("cublas", "cuda_nvrtc")]
    rows = ["-k", "inference, batch 1, float16", "--rounds", "1", "--logs", tmp_path]
    done = on_gpu("bench", *rows, SIMULATOR_IS_IDLE="1", REMX_CUDA_PATH=":".join(wheels))
    assert done.returncode == 1 and "cannot load libcudnn.so.9" in done.stderr
    failed, measured = done.stdout.splitlines()[-2:]
    assert re.fullmatch("resnet50 .* float16 +failed +failed", failed)
    assert re.fullmatch(r"bert .* float16( +\d+\.\d\d){3}", measured)
