"""`make test-simulator`: what is too slow for `make test`."""

import pytest

from support.libraries import ROOT
from support.simulator import compile_with_nvrtc, on_gpu, saved_sources, verdicts

PEERS = ROOT / ".venv/peers/bin/python"
QUICK = ["expressions", "tensors", "layers", "vision", "devices"]


def passes(tmp_path, *chosen, **env):
    limits = ["--patience", "5", "--minutes", "120", "--no-repeats"]
    done = on_gpu("test", *chosen, *limits, "--logs", tmp_path, **env)
    assert done.returncode == 0, done.stdout + done.stderr
    return set(verdicts(done).values())


def test_with_fused_multiply_add(tmp_path):
    assert passes(tmp_path, *QUICK, SIMULATOR_FUSES="1") == {"ok"}


def test_large_sizes(tmp_path):
    assert "ok" in passes(tmp_path, "large")


def test_the_end_of_a_program(tmp_path):
    assert passes(tmp_path, "training", "-k", "ends_well") == {"ok"}


def test_a_run_ends_in_time_and_names_what_it_has_left_out(tmp_path):
    done = on_gpu("test", "devices", "--logs", tmp_path, "--minutes", "0")
    assert done.returncode == 1 and set(verdicts(done).values()) == {"NOT RUN"}


def test_each_row_of_the_benchmark(tmp_path):
    done = on_gpu("bench", "--rounds", "1", "--logs", tmp_path, SIMULATOR_IS_IDLE="1")
    assert done.returncode == 0 and done.stdout.count("float16") == 6, done.stdout + done.stderr


def test_random_graphs(tmp_path):
    assert passes(tmp_path, "graphs", "-k", "from_[012]?0") == {"ok"}


def test_gluoncvs_models_train_with_no_copy_to_the_cpu(tmp_path):
    assert passes(tmp_path, "detectors") == {"ok"}


@pytest.mark.skipif(not PEERS.exists(), reason="`make bench` installs PyTorch")
def test_whole_steps_beside_pytorch(tmp_path):
    assert passes(
        tmp_path, "whole_steps", "-k", "resnet|bert", CHECK_SMALL="1", TORCH_PYTHON=str(PEERS)
    ) == {"ok"}


def test_nvrtc_compiles_each_source_that_has_run_by_itself(tmp_path):
    assert saved_sources(), "this follows the other tests"
    compile_with_nvrtc(saved_sources(), 90, tmp_path)
