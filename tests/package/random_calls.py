"""Prints what seeded random programs compute and raise, to compare the fast and the plain path."""

import contextlib
import copy
import ctypes
import hashlib
import io
import operator
import pickle
import random
import re
import struct
import sys
import warnings

import mxnet as mx
import numpy as np

warnings.simplefilter("ignore")
rng = random.Random(int(sys.argv[1]))
np.random.seed(0)
pick = rng.choice

SHAPES = [(3,), (2, 3), (2, 3), (1, 3), (2, 2, 3), (1,)]
DTYPES = ["float32", np.float32, np.dtype("float64"), "int32", np.uint8, "float16"]
NUMBERS = [0, 2, -3, 0.5, -1e-7, 1e20, 2**60, 10**400, True, np.float32(2), float("nan"), "2", None]
BINARY = "add sub mul truediv mod pow eq ne gt ge lt le iadd isub imul itruediv"
KEYS = [0, 1, -1, 7, np.int64(1), (), (0, 1), (slice(None), 1), (None, 0), Ellipsis, slice(0.5, 2)]
KEYS += [slice(None), slice(None), slice(1, None), slice(-5, 9), slice(2, 1), slice(None, None, 2)]
NEW_SHAPES = [(-1,), (3, -1), [0, -1], (2,), (), (6,), (-3, 0), (1.0, -1), (np.int64(3), -1)]


class Subclass(mx.nd.NDArray):
    __slots__ = ["label"]

    def __init__(self, handle, writable=True):
        super().__init__(handle, writable)
        self.label = "initialized"


def described(value):
    if isinstance(value, (list, tuple)):
        return type(value).__name__, [described(item) for item in value]
    if isinstance(value, mx.nd.NDArray):
        facts = value.shape, str(value.dtype), value.stype, str(value.context), value.writable
        return type(value).__name__, facts, getattr(value, "label", ""), described(value.asnumpy())
    if isinstance(value, np.ndarray):
        return value.shape, str(value.dtype), hashlib.sha1(value.tobytes()).hexdigest()[:10]
    return value


def show(label, action, *arguments):
    """Of a printed traceback, only the first and the last line are alike."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            outcome = described(action(*arguments))
        except Exception as error:
            outcome = "raised", type(error).__name__, str(error)
    lines = [line for line in printed.getvalue().splitlines() if line[:1].strip()]
    print(label, re.sub("0x[0-9a-f]+", "", repr((outcome, lines))))


def array(is_numpy):
    shape = pick([*SHAPES, (), (0, 3)] if is_numpy else SHAPES)
    values = np.random.randint(1, 5, shape)
    dtype, context = pick(DTYPES[:1] * 9 + DTYPES), mx.cpu(pick([0] * 9 + [1]))
    made = mx.np.array(values, dtype, context) if is_numpy else mx.nd.array(values, context, dtype)
    twist = rng.randrange(20)
    if twist == 0:
        made.writable = False
    elif twist == 1:
        made = made.as_nd_ndarray() if is_numpy else made.as_np_ndarray()
    elif twist == 2 and not is_numpy:
        made = made.tostype("row_sparse")
    elif twist == 3:
        handle, made.handle = made.handle, None
        made = Subclass(handle)
    elif twist in (4, 5):
        made.attach_grad()
    return made


def arithmetic(x, y):
    function, other = getattr(operator, pick(BINARY.split())), pick([y, pick(NUMBERS)])
    return function(*pick([(x, other), (other, x)])), x


def key():
    def index():
        bounds = [None, None, None, -3, -1, 0, 1, 2, 5]
        return pick([rng.randrange(-3, 3), slice(pick(bounds), pick(bounds)), slice(None)])

    return pick([pick(KEYS), tuple(index() for _ in range(rng.randrange(1, 4)))])


def indexing(x, y):
    view = x[key()]
    view[pick([slice(None), ()])] = 9
    return view, x


def assignment(x, y):
    alike = x.asnumpy() * 2
    x[pick([slice(None), (), pick(KEYS)])] = pick([y, x, x * 3, alike, alike.T, alike > 4, 7, 0.5])
    return x


def reshaping(x, y):
    shape = pick(NEW_SHAPES)
    forms = [((shape,), {}), (shape, {}), ((), {"shape": shape}), ((shape,), {"reverse": True})]
    arguments, keywords = pick(forms)
    return x.reshape(*arguments, **keywords)


def conversion(x, y):
    copies = copy.copy(x), pickle.loads(pickle.dumps(x))
    return copies, x.as_np_ndarray(), x.as_nd_ndarray(), x.wait_to_read(), x.ndim, x._fresh_grad


def operator_call(x, y):
    nd, npi, dtype = (
        mx.nd,
        mx.nd.numpy._internal,
        pick([*DTYPES, None, int, "nonsense", [], "bool"]),
    )
    out = pick([None, None, y, [y], (), 3])
    axis = pick([0, -1, (0,), [0], (0, 1), None, (np.int64(0),), "(0,)", 9, mx.base._Null])
    calls = [
        lambda: nd.sum(x, axis, keepdims=pick([True, 0, "1"]), out=out, name="ignored"),
        lambda: nd.broadcast_add(rhs=y, lhs=pick([x, x, None, 3]), out=out),
        lambda: nd.relu(x, pick([out, y]), None, *pick([(), (1,)])),
        lambda: nd.relu(x, **pick([{"data": y}, {"unknown": 1}, {"lr_mult": 1.5}])),
        lambda: nd.concat(x, pick([y, x, None]), dim=axis, out=out),
        lambda: nd.split(x, num_outputs=pick([1, 3]), axis=-1),
        lambda: nd.cast(x, dtype=dtype),
        lambda: nd.cast_storage(x, pick(["csr", "row_sparse"])),
        lambda: nd.random.uniform(shape=(2,), dtype=dtype),
        lambda: npi.mean(x, axis=axis, dtype=dtype, out=out),
        lambda: npi.split(x, sections=pick([1, 3]), axis=-1, indices=()),
        lambda: mx.np.maximum(x, pick([y, 2]), out=out),
        lambda: mx.npx.softmax(x, axis=axis),
    ]
    return pick(calls)(), y


def cached_call(x, y):
    a, b = mx.sym.var("a"), mx.sym.var("b")
    total = mx.sym.broadcast_add(a, b)
    cached = mx.nd.CachedOp(pick([total, total.as_np_ndarray(), mx.sym.Group([total, -a])]))
    return cached(*pick([(x, y), (x, x), (x,), (x, 1)]), **pick([{}, {}, {"out": y}, {"to": y}]))


class Nested(mx.gluon.HybridBlock):
    def __init__(self, arrange):
        super().__init__(prefix="")
        self.arrange = arrange

    def hybrid_forward(self, F, x, y=None):
        return self.arrange(x * 2, x + 1)


def block_call(x, y):
    block = Nested(pick([lambda a, b: a, lambda a, b: [a], lambda *it: it, lambda a, b: (a, [b])]))
    block.hybridize(pick([True, True, False]))
    arguments = pick([(x,), (x, y), (x, [y]), (x, None)])
    return block(*arguments), block(*pick([arguments, arguments, (y,)]))


class Scale(mx.operator.CustomOp):
    def __init__(self, fault):
        self.fault = fault

    def forward(self, is_train, req, in_data, out_data, aux):
        print(is_train, req, described([in_data, out_data, aux]), mx.current_context())
        assert self.fault != "forward"
        aux[0][:] = 1
        self.assign(out_data[0], req[0], in_data[0] * 2)

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        print(req, described([out_grad, in_grad, aux]), [it.shape for it in in_data + out_data])
        assert self.fault != "backward"
        self.assign(in_grad[0], req[0], out_grad[0] * 2)


class ScaleProperties(mx.operator.CustomOpProp):
    def __init__(self, fault, **texts):
        super().__init__()
        self.fault = fault
        print(texts)
        if fault == "types":
            self.infer_type = lambda types: (types, [np.float64], pick([[], types]))
        if fault == "storage":
            self.infer_storage_type = lambda stypes: (stypes, ["default"], ["default"])

    def list_auxiliary_states(self):
        assert self.fault != "list"
        return ["state"]

    def infer_shape(self, shapes):
        wrong = {"count": (shapes, [], shapes), "lists": [shapes], "pair": (shapes, shapes)}
        return wrong.get(self.fault, (shapes, shapes, shapes))

    def declare_backward_dependency(self, out_grad, in_data, out_data):
        print(out_grad, in_data, out_data)
        return out_grad + (in_data if self.fault == "inputs" else [])

    def create_operator(self, ctx, shapes, dtypes):
        print(ctx, shapes, dtypes)
        return None if self.fault == "create" else Scale(self.fault)


def attribute():
    bits = struct.unpack("d", rng.randbytes(8))[0]
    decimal = round(rng.random(), rng.randrange(4)) * 10.0 ** rng.randrange(-7, 19)
    scalars = [bits, decimal, -0.0, float("inf"), "text é", "[np.int64(1)]", *NUMBERS]
    items = rng.sample(scalars, rng.randrange(3))
    return pick([bits, decimal, pick(scalars), items, tuple(items), [items], mx.cpu()])


def custom_call(x, y):
    faults = "forward backward types storage list count lists pair inputs create" + " none" * 6
    x, texts = x.as_nd_ndarray(), {name: attribute() for name in "abcd"}
    x.attach_grad()
    with mx.autograd.record(pick([True, False])):
        state = mx.nd.zeros(x.shape, x.context, x.dtype)
        result = mx.nd.Custom(x, state, op_type="scale", fault=pick(faults.split()), **texts)
    result.wait_to_read()
    result.backward()
    return result, x.grad, state


def recorded(x, y):
    x.attach_grad()
    with mx.autograd.record():
        result = pick([arithmetic, assignment, operator_call, lambda x, _: [x[key()]]])(x * 1, y)[0]
    names = re.findall(r'"op": "\w+"|"\w+": "[^"]*",?\n', mx.autograd.get_symbol(result).tojson())
    result.backward()
    return x.grad, [name for name in names if not name.startswith('"name"')]


def training(is_numpy):
    network = mx.gluon.nn.HybridSequential(prefix="")
    for index in range(pick([3, 3, 18])):
        network.add(mx.gluon.nn.Dense(3, in_units=3, prefix=f"layer{index}_"))
    network.initialize()
    network.hybridize(pick([True, False]))
    network[1].bias.lr_mult, network[2].weight.wd_mult = 0.5, 3
    name, options = pick([("sgd", {}), ("sgd", {"momentum": 0.9}), ("adam", {}), ("adam", {})])
    schedule = pick([None, mx.lr_scheduler.FactorScheduler(1, 0.7, base_lr=0.01)])
    options |= {"wd": 0.1, "clip_gradient": pick([None, 0.3]), "lr_scheduler": schedule}
    parameters = list(network.collect_params().values())
    trainer = mx.gluon.Trainer(parameters + pick([[], [], parameters[:1]]), name, options)
    for _ in range(5):
        batch = (mx.np if is_numpy else mx.nd).array(np.random.rand(2, 3), dtype="float32")
        # With one layer alone, the other gradients are stale.
        with mx.autograd.record():
            loss = pick([network, network, network[1]])(batch)
        loss.backward()
        try:
            trainer.step(2, ignore_stale_grad=pick([True, True, False]))
        except UserWarning as warning:
            print(warning)
    optimizer, states = trainer._optimizer, sorted(trainer._updaters[0].states.items())
    counts = optimizer.num_update, optimizer._index_update_count
    return [parameter.data() for parameter in parameters], states, counts


def module_training():
    output = mx.sym.LinearRegressionOutput(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=1))
    module = mx.mod.Module(output, label_names=output.list_arguments()[-1:])
    label = {output.list_arguments()[-1]: np.random.rand(6, 1)}
    batches, name = mx.io.NDArrayIter(np.random.rand(6, 3), label, 2), pick(["sgd", "adam"])
    module.fit(batches, num_epoch=1, eval_metric="mse", optimizer=name)
    return sorted(module.get_params()[0].items())


def handles():
    x = mx.nd.ones(2)
    assert x.handle is x.handle and type(x.handle) is ctypes.c_void_p
    filled = mx.nd.NDArray(ctypes.c_void_p())
    mx.base.check_call(mx.base._LIB.MXNDArrayDetach(x.handle, ctypes.byref(filled.handle)))
    y = mx.nd.zeros(3)
    x.handle, y.handle = y.handle, x.handle
    return filled + y, x, mx.nd.NDArray(None).handle


def hooks():
    from unittest import mock

    x, counts = mx.nd.ones(2), []
    places = [(mx.nd.register, "_imperative_invoke"), (mx.nd.op, "broadcast_add")]
    for owner, name in [*places, (mx.nd.ndarray, "add"), (mx.nd.NDArray, "__init__")]:
        original, calls = getattr(owner, name), []

        def hook(*arguments, original=original, calls=calls, **keywords):
            calls.append(1)
            return original(*arguments, **keywords)

        with mock.patch.object(owner, name, hook):
            counts.append((x + x, len(calls)))
    return counts


ACTIONS = [arithmetic, arithmetic, indexing, indexing, assignment, reshaping, conversion]
ACTIONS += [operator_call, operator_call, cached_call, block_call, custom_call, recorded]

print(mx.nd.NDArray.__mro__[-2].__module__)
mx.random.seed(0)
show("handles", handles)
show("hooks", hooks)
for _ in range(4):
    show("module", module_training)
show("no handle", mx.nd.NDArray, 3)
for is_numpy in (False, True):
    mx.npx.set_np(is_numpy, is_numpy)
    mx.operator.register("scale")(ScaleProperties)
    for _ in range(1200):
        action = pick(ACTIONS)
        show(action.__name__, action, array(is_numpy), array(is_numpy))
    for _ in range(10):
        show("training", training, is_numpy)
