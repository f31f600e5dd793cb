"""Takes a long chain of nodes through everything that walks a graph, on a small stack."""

import argparse
import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import mxnet as mx

STACK_BYTES = 512 << 10


@contextlib.contextmanager
def timed(title):
    start = time.process_time()
    yield
    print(f"{title:24} {time.process_time() - start:6.2f} s", flush=True)


def chain(start, one, count):
    for _ in range(count):
        start = start + one
    return start


def variables():
    x, one = mx.nd.zeros(1), mx.nd.ones(1)
    one.attach_grad()
    return x, one


def tape(count):
    x, one = variables()
    with timed("record"), mx.autograd.record():
        y = chain(x, one, count)
    with timed("backward"):
        y.backward(retain_graph=True)
    assert y.asscalar() == one.grad.asscalar() == count
    with timed("history"):
        assert len(mx.autograd.get_symbol(y).list_inputs()) == 2
    with timed("drop the tape"):
        del y


def graph(count):
    with timed("compose"):
        symbol = chain(mx.sym.var("x"), mx.sym.var("one"), count)
    with timed("write and read JSON"):
        symbol = mx.sym.load_json(symbol.tojson())
    with timed("infer and copy"):
        assert symbol.infer_shape(x=(1,))[1] == [(1,)]
        assert len(symbol.__copy__().get_internals()) == count + 2
    x, one = variables()
    gradients = {"one": mx.nd.zeros(1)}
    with timed("executor"):
        executor = symbol.bind(mx.cpu(), [x, one], gradients)
        executor.forward(is_train=True)
        executor.backward(one)
        assert executor.outputs[0].asscalar() == gradients["one"].asscalar() == count
        del executor
    with timed("cached operator"):
        with mx.autograd.record():
            y = mx.nd.CachedOp(symbol)(x, one)
        y.backward()
        assert y.asscalar() == one.grad.asscalar() == count
        del y, symbol


def ordered(count):
    """A chain whose links are not inputs, but nodes that must run earlier."""
    link = '{{"op":"_zeros","name":"n","attrs":{{"shape":"1"}},"inputs":[],"control_deps":{}}}'
    nodes = ",".join(link.format([index - 1] if index else []) for index in range(count))
    json = f'{{"nodes":[{nodes}],"heads":[[{count - 1},0]]}}'
    with timed("control dependencies"):
        assert mx.sym.load_json(json).name == "n"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1_000_000)
    count = parser.parse_args().nodes
    threading.stack_size(STACK_BYTES)
    with ThreadPoolExecutor(1) as pool:
        for check in (tape, graph, ordered):
            pool.submit(check, count).result()


if __name__ == "__main__":
    main()
