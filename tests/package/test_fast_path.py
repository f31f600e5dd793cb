"""The native extension, and what the import leaves for later."""

from collections import Counter
from pathlib import Path

from package.environments import CHECKOUT
from support.libraries import copy_libraries

RANDOM_CALLS = Path(__file__).with_name("random_calls.py")
PRINT_BASE = "import mxnet as mx; print(mx.nd.NDArray.__mro__[-2].__module__, mx.nd.ones(1).sum())"


def run(code, **env):
    return CHECKOUT.output("python", "-c", f"import remx\n{code}", **env)


def compare_paths(environment, seed):
    fast, plain = (
        environment.output("python", "-m", "remx", "run", RANDOM_CALLS, seed, REMX_FAST_PATH=on)
        for on in "10"
    )
    fast, plain = fast.splitlines(), plain.splitlines()
    assert (fast[0], plain[0]) == ("pyremx", "mxnet._ctypes.ndarray")
    assert fast[1:] == plain[1:]
    successes = Counter(line.split()[0] for line in fast if "'raised'" not in line)
    assert {"handles", "hooks"} < set(successes)
    assert (successes["training"], successes["module"]) == (20, 4)
    assert all(successes[name] > 20 for name in ("cached_call", "custom_call", "recorded"))


def test_both_paths_agree():
    compare_paths(CHECKOUT, "1")


def test_both_paths_agree_on_the_newest_stack(newest):
    compare_paths(newest, "2")


def test_the_plain_path_serves_where_the_extension_does_not_load(tmp_path):
    library = copy_libraries(tmp_path, without=["libremx_ops_cuda.so"])
    (tmp_path / "libpyremx.so").write_text("not a library")
    assert run(PRINT_BASE, REMX_LIBRARY=str(library)).startswith("mxnet._ctypes.ndarray \n[1.]")


def test_other_threads_run_during_a_call_and_may_outlive_the_program():
    run("""
import sys, threading, mxnet as mx
sys.setswitchinterval(1000)
x = mx.nd.ones((200, 200))
def multiply():
    while True:
        mx.nd.dot(x, x)
threading.Thread(target=multiply, daemon=True).start()
for _ in range(20):
    assert mx.nd.dot(x, x)[0, 0] == 200
""")


def test_lazy_functions_look_like_the_frontends_own():
    describe = """
import inspect, pickle, pydoc, mxnet as mx
modules = mx.nd, mx.nd.contrib, mx.nd._internal, mx.sym, mx.np, mx.npx, mx.sym.np
for module in modules:
    names = [name for name in dir(module) if inspect.isfunction(getattr(module, name))]
    print(sorted(set(module.__all__) & set(names)))
for it in mx.nd.Convolution, mx.nd.concat, mx.sym.sum, mx.np.cumsum, mx.npx.pooling, mx.np.squeeze:
    print(it.__module__, inspect.signature(it), pydoc.render_doc(it), it.__code__.co_varnames)
assert pickle.loads(pickle.dumps(mx.nd.contrib.quadratic)) is mx.nd.contrib.quadratic
"""
    eager = "import remx.shims.lazy_functions as lazy; lazy.make_on_demand = id\n"
    assert run(describe) == run(eager + describe)


def test_amp_wraps_the_functions_that_arithmetic_calls():
    run("""
import mxnet as mx
from mxnet.contrib import amp
amp.init("bfloat16")
x = mx.nd.ones(2)
assert (mx.nd.amp_cast(x, dtype=amp.amp.bfloat16) + x).asnumpy().tolist() == [2, 2]
""")


def test_scipy_and_requests_are_imported_at_their_first_use():
    run("""
import sys, mxnet as mx
x = mx.nd.array([[0, 2]]).tostype("csr")
assert not {"scipy", "requests", "numpy.testing"} & set(sys.modules)
assert mx.nd.array(x.asscipy()).stype == "csr"
assert mx.test_utils.ss.norm.cdf(0) == 0.5
""")
