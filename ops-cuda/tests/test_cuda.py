"""What needs no GPU: `on_gpu` on the simulator, and NVIDIA's compiler on our source."""

import os
import subprocess
import sys
from ctypes.util import find_library

import pytest
from packaging.requirements import Requirement

from support.libraries import ROOT
from support.programs import run_script
from support.simulator import compile_with_nvrtc, on_gpu, saved_sources, simulated_gpus, verdicts

# Those of `on_gpu` that are quick, and those of `machines`.
GROUPS = ["expressions", "tensors", "layers", "vision", "devices"]
GROUPS += ["idle", "kernels", "loading", "refusals"]
PRELUDE = (ROOT / "ops-cuda/src/device/prelude.cu").read_text()
without_driver = pytest.mark.skipif(find_library("cuda") is not None, reason="there is a driver")


@pytest.fixture(scope="module")
def simulator():
    return simulated_gpus()


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    """One run has all groups, since each would take seconds to import MXNet."""
    limits = ["--patience", "3", "--minutes", "30", "--no-repeats"]
    return on_gpu("test", *GROUPS, *limits, "--logs", tmp_path_factory.mktemp("logs"))


@pytest.mark.parametrize("group", GROUPS)
def test_on_the_simulator(simulated, group):
    own = {verdict for name, verdict in verdicts(simulated).items() if name.startswith(group)}
    assert own == {"ok"}, simulated.stdout + simulated.stderr


def merged(sources):
    """One with all their kernels, since most of a small source's time is NVRTC's start."""
    start = PRELUDE + "#undef KERNEL\n#define KERNEL __global__ void\n"
    # A namespace hides the prelude's overloads.
    rests = [f"using ::multiply;\n{source.removeprefix(PRELUDE)}" for source in sources]
    return start + "".join(f"namespace of{i} {{\n{rest}\n}}\n" for i, rest in enumerate(rests))


def test_nvrtc_compiles_every_source_that_ran(simulated, tmp_path):
    """Machine code takes three times as long as PTX, so here each file gets it for one type."""
    sources = sorted(saved_sources(), key=lambda source: "typedef f16 T;" not in source)
    own = [source for source in sources if source.startswith(PRELUDE)]
    assert len(own) > 300
    # A GPU that is newer than the compiler gets PTX.
    together = [merged(own[first::4]) for first in range(4)]
    compile_with_nvrtc([*together, *set(sources) - set(own)], 990, tmp_path / "ptx")
    texts = [path.read_text() for path in (ROOT / "ops-cuda/src").rglob("*.cu")]
    chosen = {next(source for source in own if text in source) for text in texts}
    compile_with_nvrtc(list(chosen), 90, tmp_path / "hopper")
    compile_with_nvrtc(own[:1], 60, tmp_path / "pascal")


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
def test_the_commands_for_a_gpu_fail_without_one(job, tmp_path):
    env = os.environ | {"PYTHON": sys.executable}
    done = subprocess.run(
        [ROOT / "tools/on-gpu", job, "--logs", tmp_path], env=env, capture_output=True, text=True
    )
    assert done.returncode == 1 and "need a GPU" in done.stderr and "libcuda" in done.stderr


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


def extra(cuda):
    lines = (ROOT / f"ops-cuda/requirements-cuda{cuda}.txt").read_text().splitlines()
    wanted = [Requirement(line) for line in lines if not line.startswith("#")]
    return {requirement.name: requirement.specifier for requirement in wanted}


def test_the_extras_keep_old_gpus_and_pytorchs_libraries():
    cudnn = extra(12)["nvidia-cudnn-cu12"]
    assert "9.10.2.21" in cudnn and "9.11.0.98" not in cudnn
    of_pytorch = {
        "nvidia-cublas": "13.1.0.3",
        "nvidia-cuda-nvrtc": "13.0.88",
        "nvidia-cuda-runtime": "13.0.96",
        "nvidia-cudnn-cu13": "9.19.0.56",
        "nvidia-nccl-cu13": "2.28.9",
    }
    assert all(of_pytorch[name] in versions for name, versions in extra(13).items())
