"""Run under `remx run` in each environment: a script of 2019, with no guard for its workers."""

import collections
import concurrent.futures
import imp
import inspect
import io
import logging
import math
import multiprocessing
import sys
import warnings
from distutils.util import strtobool
from distutils.version import LooseVersion, StrictVersion
from pathlib import Path

import numpy as np
from numpy import NaN, product
from numpy.lib.function_base import average

warnings.simplefilter("ignore")

assert (np.int, np.float, np.object, np.str) == (int, float, object, str)
assert math.isnan(NaN) and np.Inf == np.infty == -np.NINF
assert np.zeros(1, np.bool).dtype == np.bool8 and np.float_ is np.float64
assert (product([2, 3]), average([1, 3]), np.asscalar(np.ones(1))) == (6, 2, 1)
assert np.in1d([[1, 2]], [2]).tolist() == [False, True]
assert np.asfarray([1]).dtype == np.cast["f8"](1).dtype == np.float64
assert np.lib.pad([1], 1).tolist() == [0, 1, 0]
assert issubclass(np.VisibleDeprecationWarning, Warning)
assert np.find_common_type([np.float32], [np.int64, np.float64]) == np.float32
assert np.find_common_type([np.int8], [np.float16]) == np.float16
assert not hasattr(np, "no_such_name")

pair = np.array([1, 4], "int16")
assert np.fromstring(pair.tostring(), dtype="int16").tolist() == [1, 4]
assert np.fromstring("1 2", sep=" ").tolist() == [1, 2]
assert (pair.ptp(), pair.newbyteorder()[0], pair[0].tostring()) == (3, 256, b"\1\0")
pair.itemset(1, 7)
assert pair[1] == 7

one = np.array([[2.5]])
assert (float(one), int(one), complex(one), math.floor(one * 2)) == (2.5, 2, 2.5, 5)
pair[0] = one
assert pair[0] == 2 and not np.zeros(0)
log = io.StringIO()
logging.basicConfig(stream=log, format="%(message)s")
logging.warning("%.1f", one)
assert log.getvalue() == "2.5\n"
try:
    float(pair)
except TypeError:
    pass
else:
    raise AssertionError("two elements are no number")

assert LooseVersion("1.10.0") > LooseVersion("1.9.1") >= "1.9"
assert StrictVersion("1.2b1") < StrictVersion("1.2") == "1.2.0"
assert (strtobool("Yes"), strtobool("off")) == (1, 0)
assert isinstance([], collections.Iterable)
assert inspect.getargspec(lambda a, b=1: 0).defaults == (1,)
Path("settings.cfg").write_text("rate = 3")
assert imp.load_source("settings", "settings.cfg").rate == 3

import mxnet as mx  # noqa: E402


def double(number):
    return float((mx.nd.array([number]) * factor).asnumpy())


assert multiprocessing.parent_process() is None, "a worker has run the script again"
factor = 2
with multiprocessing.Pool(1, maxtasksperchild=1) as pool:
    assert pool.map(double, [1, 2], chunksize=1) == [2, 4]
with concurrent.futures.ProcessPoolExecutor(1) as executor:
    assert executor.submit(double, 3).result() == 6
queue = multiprocessing.Queue()
worker = multiprocessing.Process(target=lambda: queue.put(double(4)))
worker.start()
assert queue.get(timeout=60) == 8
worker.join()
multiprocessing.set_start_method("forkserver", force=True)
assert multiprocessing.get_context().get_start_method() == "forkserver"

print(sys.version_info[:2], np.__version__)
