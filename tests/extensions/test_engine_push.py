"""MXEnginePushSync and MXEnginePushAsync, from C++."""

import ctypes
import subprocess
from pathlib import Path

import mxnet as mx
import pytest

from support import REMX_LIBRARY


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    library = tmp_path_factory.mktemp("engine") / "client.so"
    source = Path(__file__).with_name("engine_client.cc")
    subprocess.run(["c++", "-shared", "-fPIC", "-o", library, source, REMX_LIBRARY], check=True)
    client = ctypes.CDLL(library)
    client.peek.restype = ctypes.c_float
    return client


@pytest.mark.parametrize("nd", [True, False])
def test_pushed_functions_are_ordered_with_operators(client, nd):
    before, a, b, c = client.deleted_count(), mx.nd.array([3]), mx.nd.zeros(1), mx.nd.zeros(1)
    assert client.double_later(a.handle, b.handle, nd, False, False) == 0
    a += 100  # waits for the reader
    assert client.increment(b.handle, c.handle, nd) == 0
    assert [x.asscalar() for x in (a, b, c)] == [103, 6, 7]
    mx.nd.waitall()
    assert client.deleted_count() == before + 2


def test_wait_flag_and_waitall_wait_for_the_function_and_its_deleter(client):
    before, a, b = client.deleted_count(), mx.nd.array([3]), mx.nd.zeros(1)
    client.double_later(a.handle, b.handle, True, False, True)
    assert (client.peek(b.handle), client.deleted_count()) == (6, before + 1)
    client.double_later(b.handle, a.handle, True, False, False)
    mx.nd.waitall()
    assert (client.peek(a.handle), client.deleted_count()) == (12, before + 2)


def test_error_of_a_pushed_function_is_deferred(client):
    a, b, c = mx.nd.array([3]), mx.nd.zeros(1), mx.nd.zeros(1)
    assert client.double_later(a.handle, b.handle, True, True, False) == 0
    assert client.increment(b.handle, c.handle, True) == 0
    with pytest.raises(mx.MXNetError, match="the link is down"):
        c.wait_to_read()
    assert client.peek(c.handle) == 0
    client.double_later(a.handle, b.handle, True, True, False)
    with pytest.raises(mx.MXNetError, match="the link is down"):
        mx.nd.waitall()


def test_null_array_is_refused(client):
    assert client.increment(None, mx.nd.zeros(1).handle, True) != 0
    assert b"NDArrayHandle is null" in mx.base._LIB.MXGetLastError()
