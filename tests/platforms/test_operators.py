"""Each case of the operators' tables gives what it gives on x86-64 Linux, with its gradients."""

import functools
import pickle

import mxnet as mx

from support import assert_close, observe


@functools.cache
def tables(file):
    return pickle.loads(file.read_bytes())


def pytest_generate_tests(metafunc):
    recorded = tables(metafunc.config.getoption("recorded"))
    metafunc.parametrize("rows", recorded.values(), ids=recorded)


def test_table(rows):
    failures = []
    for name, call, results, rtol, atol in rows:
        for way, expected in results.items():
            try:
                seen = observe.run(call, way)
                for part, arrays in expected.items():
                    for got, want in zip(seen[part], arrays, strict=True):
                        assert_close(got, want, part, rtol, atol)
            except (AssertionError, mx.MXNetError) as error:
                failures.append(f"{name}, {way}: {error}")
    assert not failures, "\n\n".join(failures)
