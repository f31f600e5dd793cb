"""Calls a function in a process that runs on another library."""

import atexit
import contextlib
import functools
import importlib.util
import multiprocessing.connection
import os
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

from .libraries import REMX_LIBRARY, copy_libraries, require_loaded, stock_library

TIMEOUT_SECONDS = 300


class WorkerError(Exception):
    """The function raised. The message is its traceback."""


class WorkerCrash(Exception):
    """The process died or hung. The next call starts a new one."""


class Worker:
    """`find_library()` gives the path of a libmxnet.so; `env` adds environment variables."""

    def __init__(self, name, find_library, env=(), is_remx=True):
        self.name = name
        self._find_library = find_library
        self._env = dict(env)
        self._is_remx = is_remx
        self._process = None
        atexit.register(self.close)

    def __repr__(self):
        return self.name

    def call(self, function, *args, **kwargs):
        if "<" in function.__qualname__:
            raise TypeError(f"{function.__qualname__} is not a top-level function")
        if self._process is None:
            self._start()
        where = (function.__module__, function.__code__.co_filename, function.__name__)
        try:
            self._connection.send((where, args, kwargs))
            if not self._connection.poll(TIMEOUT_SECONDS):
                raise TimeoutError(f"no answer in {TIMEOUT_SECONDS} s")
            succeeded, result = self._connection.recv()
        except (EOFError, OSError) as error:
            self._log.seek(0)
            output = self._log.read().decode(errors="replace")[-3000:]
            status = self.close()
            raise WorkerCrash(f"{self} ended ({error!r}, status {status}):\n{output}") from None
        except BaseException:
            self.close()  # or the next call would read this one's answer
            raise
        if not succeeded:
            raise WorkerError(f"on {self}:\n{result}")
        return result

    def close(self):
        """End the process, if there is one, and return its exit status."""
        process, self._process = self._process, None
        if process is None:
            return None
        self._connection.close()
        self._log.close()
        process.kill()
        return process.wait()

    def _start(self):
        self._connection, theirs = multiprocessing.connection.Pipe()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the process
        program = f"from support.worker import serve; serve({theirs.fileno()}, {self._is_remx})"
        env = {
            **os.environ,
            "MXNET_LIBRARY_PATH": str(self._find_library()),
            "PYTHONPATH": os.pathsep.join(sys.path),
            **self._env,
        }
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-X", "faulthandler", "-c", program],
                env=env,
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
            )


@functools.cache
def _plain_library():
    folder = tempfile.TemporaryDirectory(prefix="remx-plain-")
    atexit.register(folder.cleanup)
    return copy_libraries(folder.name, without=["libremx_ops_cpu.so"])


STOCK = Worker("stock", stock_library, {"OMP_NUM_THREADS": "1"}, is_remx=False)
PLAIN = Worker("remx without ops-cpu", _plain_library)


@functools.cache
def remx_with(**env):
    """The worker that runs on remx with these environment variables."""
    settings = " ".join(f"{key}={value}" for key, value in env.items())
    return Worker(f"remx {settings}".strip(), lambda: REMX_LIBRARY, env)


@functools.cache
def _load_module(name, file):
    if name.startswith("support."):
        return importlib.import_module(name)
    # Test modules are on no search path.
    spec = importlib.util.spec_from_file_location(name, file)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def serve(descriptor, is_remx):
    """The worker's side: answer calls until the parent goes away."""
    require_loaded(Path(os.environ["MXNET_LIBRARY_PATH"]).resolve(), is_remx)
    import mxnet

    connection = multiprocessing.connection.Connection(descriptor)
    while True:
        try:
            (module, file, name), args, kwargs = connection.recv()
        except EOFError:
            return
        try:
            connection.send((True, getattr(_load_module(module, file), name)(*args, **kwargs)))
        except Exception:
            connection.send((False, traceback.format_exc()))
            with contextlib.suppress(Exception):  # deferred errors must not reach the next call
                mxnet.nd.waitall()
