"""What needs no GPU: `on_gpu` on the simulator, and NVIDIA's compiler on our source."""

import importlib.util
import os
import subprocess
import sys
from ctypes.util import find_library
from pathlib import Path

import pytest

from support.libraries import ROOT
from support.programs import run_script
from support.simulator import simulated_gpus

HERE = Path(__file__).parent
GROUPS = ["expressions", "tensors", "layers", "devices", "networks"]
NVRTC = ROOT / ".venv/nvrtc"
without_driver = pytest.mark.skipif(find_library("cuda") is not None, reason="there is a driver")


@pytest.fixture(scope="module")
def simulator():
    return simulated_gpus()


@pytest.fixture(scope="module")
def simulated(simulator):
    """Each group's finished process. Whole networks would take hours, so they compute nothing."""
    idle = {"SIMULATOR_IS_IDLE": "1", "REMX_CACHE_DIR": simulator["REMX_CACHE_DIR"] + "/idle"}

    def run(group):
        env = os.environ | simulator | (idle if group == "networks" else {})
        command = [sys.executable, HERE / "on_gpu/run.py", group]
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=600)

    return {group: run(group) for group in GROUPS}


@pytest.mark.parametrize("group", GROUPS)
def test_on_the_simulator(simulated, group):
    done = simulated[group]
    assert done.returncode == 0 and "ok" in done.stdout, done.stdout + done.stderr


def test_nvrtc_compiles_every_source_that_ran(simulator, simulated, tmp_path):
    assert NVRTC.is_dir(), "run `make test-python`, which installs NVIDIA's wheel"
    script = f"""
        from pathlib import Path
        compile_for = remx.function("remx.cuda_compile")
        saved = Path({simulator["SIMULATOR_FOLDER"]!r}).glob("*.cu")
        sources = [path.read_text() for path in saved]
        assert len(sources) > 100 and all(compile_for(source, 90) > 0 for source in sources)
        for path in Path({str(ROOT / "ops-cuda/src")!r}).rglob("*.cu"):
            assert any(path.read_text() in source for source in sources), path
        # A GPU from 2017, and one that is newer than the compiler.
        assert all(compile_for(sources[0], architecture) > 0 for architecture in (70, 990))
    """
    run_script(script, with_remx=True, REMX_CUDA_PATH=str(NVRTC), REMX_CACHE_DIR=str(tmp_path))
    assert len(list((tmp_path / "cuda").iterdir())) > 100


def test_cached_code_is_not_compiled_again(simulator, tmp_path):
    script = "assert (mx.nd.ones(3, mx.gpu()) * 7).asnumpy().sum() == 21"
    run_script(script, **simulator | {"REMX_CACHE_DIR": str(tmp_path)})
    # Without its folder the simulated compiler would crash.
    env = {key: value for key, value in simulator.items() if key != "SIMULATOR_FOLDER"}
    run_script(script, **env | {"REMX_CACHE_DIR": str(tmp_path)})


@without_driver
def test_without_a_driver_the_cpu_goes_on():
    script = """
        assert mx.context.num_gpus() == 0 and not mx.runtime.Features().is_enabled("CUDA")
        uses = lambda: mx.nd.ones(1, mx.gpu()), lambda: mx.rtc.CudaModule("")
        for use in (*uses, mx.context.gpu_memory_info):
            with np.testing.assert_raises_regex(mx.MXNetError, "gpu.0.*libcuda.so.1.*driver"):
                use()
        assert (mx.nd.ones(1) + 1).asscalar() == 2
    """
    run_script(script)


@without_driver
@pytest.mark.parametrize("job", ["test", "bench"])
def test_the_commands_for_a_gpu_fail_without_one(job):
    env = os.environ | {"PYTHON": sys.executable}
    done = subprocess.run([ROOT / "tools/on-gpu", job], env=env, capture_output=True, text=True)
    assert done.returncode == 1 and "need a GPU" in done.stderr and "libcuda" in done.stderr


@pytest.mark.skipif(
    importlib.util.find_spec("nvidia") is not None, reason="its wheels are installed"
)
@without_driver
def test_a_missing_library_names_its_package(simulator, tmp_path):
    (tmp_path / "libcuda.so.1").symlink_to(Path(simulator["SIMULATOR_FOLDER"], "libcuda.so"))
    script = """
        x = mx.nd.array(np.ones((1, 1, 2, 2)), mx.gpu())
        uses = {
            "nvidia-cuda-nvrtc-cu12": lambda: x + 1,
            "nvidia-cublas-cu12": lambda: mx.nd.dot(x[0, 0], x[0, 0]),
            "nvidia-cudnn-cu12": lambda: mx.nd.Pooling(x, kernel=(2, 2)),
        }
        for package, use in uses.items():
            with np.testing.assert_raises_regex(mx.MXNetError, f"cannot load lib.*{package}"):
                use().asnumpy()
    """
    run_script(script, LD_LIBRARY_PATH=str(tmp_path))


def test_a_forked_child_is_refused_and_its_cpu_works(simulator):
    script = """
        import os
        kept = mx.nd.ones(3, mx.gpu())
        if os.fork() == 0:
            with np.testing.assert_raises_regex(mx.MXNetError, "forked"):
                kept.asnumpy()
            del kept
            mx.nd.waitall()
            os._exit(int((mx.nd.ones(1, mx.cpu_pinned()) + 1).asscalar() != 2))
        assert os.wait()[1] == 0 and kept.asnumpy().sum() == 3
    """
    run_script(script, **simulator)
