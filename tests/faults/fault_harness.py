"""Run each fault test in a process of its own, so a crash or a hang is a plain failure.

A test is a function of the `mxnet` module, decorated with `@isolated()`. The pytest process
never imports mxnet: it starts this file as a script, which imports mxnet, changes to an empty
directory, calls the function and then exits the ordinary way. Linux only (reads /proc).
"""

import contextlib
import os
import re
import resource
import runpy
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path

import numpy as np

CONTROLS = os.environ.get("FAULT_CONTROLS") == "1"
TIMEOUT_SCALE = float(os.environ.get("FAULT_TIMEOUT_SCALE", "1"))
IMPORT_SECONDS = 120
HANG_SECONDS = 8  # for tests whose right behaviour takes about a second
RSS_CAP_MIB = 2048
MIB = 1 << 20


def twin(fault, control):
    """The input that shows the fault, or its benign twin when FAULT_CONTROLS=1."""
    return control if CONTROLS else fault


# Parent side.


def isolated(seconds=60):
    """Make a pytest test of `case(mx)`. The clock starts once mxnet is imported."""

    def decorate(case):
        def test():
            __tracebackhide__ = True
            problem = _supervise(case, seconds * TIMEOUT_SCALE)
            if problem:
                import pytest

                pytest.fail(problem, pytrace=False)

        test.__name__, test.__doc__, test.case = case.__name__, case.__doc__, case
        return test

    return decorate


def _rss_mib(pid):
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    except (OSError, IndexError):
        return 0
    return pages * resource.getpagesize() / MIB


def _watch(child, root, seconds):
    """Wait for the child to end; say why if it has to be stopped."""
    deadline, imported = time.monotonic() + IMPORT_SECONDS * TIMEOUT_SCALE, False
    while child.poll() is None:
        if not imported and (root / "imported").exists():
            deadline, imported = time.monotonic() + seconds, True
        if time.monotonic() > deadline:
            if not imported:
                return "HANG while importing mxnet"
            where = " at process exit" if (root / "verdict").exists() else ""
            return f"HANG{where}: still running after {seconds:g} s"
        if _rss_mib(child.pid) > RSS_CAP_MIB:
            return f"MEMORY: resident size passed {RSS_CAP_MIB} MiB"
        time.sleep(0.02)
    return None


def _supervise(case, seconds):
    """Run one case; return None if it passed, else what went wrong."""
    env = dict(os.environ, PYTHONDONTWRITEBYTECODE="1", PYTHONUNBUFFERED="1")
    library = env.get("MXNET_LIBRARY_PATH")
    if library:
        # Given a missing or relative path, the frontend would load its bundled library.
        if not os.path.isfile(library):
            return f"SETUP: MXNET_LIBRARY_PATH={library} is not a file"
        env["MXNET_LIBRARY_PATH"] = env["REMX_LIBRARY"] = os.path.abspath(library)
    if library and not case.__code__.co_filename.endswith("test_known_faults.py"):
        # Its `sitecustomize.py` imports the package's shims, as `remx run` has it do.
        env["PYTHONPATH"] = str(Path(__file__).resolve().parents[2] / "capi/python/remx/startup")

    with tempfile.TemporaryDirectory(prefix="fault-") as name:
        root = Path(name)
        command = [
            sys.executable,
            __file__,
            case.__code__.co_filename,
            case.__name__,
            name,
        ]
        with open(root / "output", "wb") as output:
            child = subprocess.Popen(
                command,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            problem = _watch(child, root, seconds)
        finally:
            # The child leads its own process group: this ends it and whatever it forked.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            code = child.wait()

        verdict = (root / "verdict").read_text() if (root / "verdict").exists() else None
        if not problem and not (root / "imported").exists():
            problem = "SETUP: importing mxnet failed"
        if not problem and (code != 0 or verdict is None):
            how = signal.Signals(-code).name if code < 0 else f"exit status {code}"
            problem = f"CRASH{'' if verdict is None else ' at process exit'}: {how}"
        problem = "\n".join(part for part in (verdict, problem) if part)
        if not problem:
            return None
        tail = (root / "output").read_text(errors="replace").strip()[-1500:]
        return f"{problem}\n--- output ---\n{tail}" if tail else problem


# Child side.


def _run_case(test_file, test_name, root):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    root = Path(root)
    case = runpy.run_path(test_file)[test_name].case
    import mxnet

    (root / "cwd").mkdir()
    os.chdir(root / "cwd")
    (root / "imported").touch()
    verdict = ""
    try:
        case(mxnet)
    except Exception as error:
        kind = "WRONG" if isinstance(error, AssertionError) else "ERROR"
        summary = " ".join(str(error).split())[:300]
        verdict = f"{kind}: {summary}\n{traceback.format_exc()[-3000:]}"
    (root / "verdict").write_text(verdict)


# Assertions, used inside a case.


def _refusals():
    """What the frontend raises when a C API call returns an error."""
    from mxnet.base import MXNetError

    return (MXNetError, ValueError, IndexError, TypeError)


def attempt(action):
    """Run `action` and read its result; return (value, None) or (None, error).

    An operator may report its error when it is called or when its result is read.
    """
    try:
        value = action()
        return (value.asnumpy() if hasattr(value, "asnumpy") else value), None
    except _refusals() as error:
        return None, error


def same(got, expected, rtol=1e-5):
    """`got` has the shape and values of `expected`; integers must match exactly."""
    got = got.asnumpy() if hasattr(got, "asnumpy") else np.asarray(got)
    expected = np.asarray(expected)
    assert got.shape == expected.shape, f"shape {got.shape}, expected {expected.shape}"
    if got.dtype.kind in "iu" and expected.dtype.kind in "iu":
        right = np.array_equal(got, expected)
    else:
        right = np.allclose(got.astype("float64"), expected, rtol=rtol, atol=0, equal_nan=True)
    assert right, f"got {got!r}, expected {expected!r}"


def names(error, causes):
    """The message holds every cause: a text (any letter case) or a whole number."""
    for cause in causes:
        pattern = rf"(?<!\d){cause}(?!\d)" if isinstance(cause, int) else re.escape(cause)
        found = re.search(pattern, str(error), re.IGNORECASE)
        assert found, f"the error does not name {cause!r}: {error}"


def refused(action, *causes):
    """`action` raises an error that names the causes."""
    value, error = attempt(action)
    assert error is not None, f"no error was raised; the result was {value!r}"
    names(error, causes)


def right_or_refused(action, expected, *causes):
    """For input that is truly ambiguous: the expected value, or an error naming the causes."""
    value, error = attempt(action)
    if error is None:
        same(value, expected)
    else:
        names(error, causes)


# Building blocks, used inside a case.


def gradients(mx, function, *inputs, head=None, req="write", passes=1):
    """The gradient of `function` for each input, after `passes` forward and backward passes."""
    arrays = [mx.nd.array(x) for x in inputs]
    for array in arrays:
        array.attach_grad(req)
    for _ in range(passes):
        with mx.autograd.record():
            output = function(*arrays)
        output.backward(None if head is None else mx.nd.array(head))
    return [array.grad.asnumpy() for array in arrays]


def python_operator(mx, name, function):
    """Register `function` as a one-input CustomOp and return a callable that applies it."""

    class Operator(mx.operator.CustomOp):
        def forward(self, is_train, req, in_data, out_data, aux):
            self.assign(out_data[0], req[0], function(in_data[0]))

    @mx.operator.register(name)
    class Properties(mx.operator.CustomOpProp):
        def create_operator(self, ctx, in_shapes, in_dtypes):
            return Operator()

    return lambda x: mx.nd.Custom(x, op_type=name)


def in_forked_child(action):
    """Fork, run `action` in the child, and require that it succeeds there."""
    pid = os.fork()
    if pid == 0:
        try:
            action()
            os._exit(0)
        finally:
            traceback.print_exc()
            os._exit(1)
    status = os.waitpid(pid, 0)[1]
    assert status == 0, f"the forked child failed (wait status {status})"


@contextlib.contextmanager
def disk_full_after(size):
    """Inside the block, writing past `size` bytes of any file fails, as on a full disk."""
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@contextlib.contextmanager
def memory_growth_below(mib):
    """The block raises the peak resident size by less than `mib` MiB."""

    def status_mib(field):
        text = Path("/proc/self/status").read_text()
        return int(re.search(rf"{field}:\s*(\d+)", text).group(1)) / 1024

    before = status_mib("VmHWM")
    yield
    growth = status_mib("VmHWM") - before
    assert growth < mib, f"peak memory grew by {growth:.0f} MiB, the limit is {mib} MiB"


def read_csv(mx, name, content, width, **options):
    """Write `content` (None: write nothing) and return all the rows CSVIter finds in it."""
    if content is not None:
        Path(name).write_bytes(content)
    batches = mx.io.CSVIter(data_csv=name, data_shape=(width,), batch_size=1, **options)
    return np.array([batch.data[0].asnumpy()[0] for batch in batches])


def read_libsvm(mx, name, content, width):
    """Like read_csv, for LibSVMIter; each row is the label followed by the dense features."""
    if content is not None:
        Path(name).write_bytes(content)
    batches = mx.io.LibSVMIter(data_libsvm=name, data_shape=(width,), batch_size=1)
    return np.array([np.append(b.label[0].asnumpy(), b.data[0].asnumpy()) for b in batches])


if __name__ == "__main__":
    _run_case(*sys.argv[1:])
