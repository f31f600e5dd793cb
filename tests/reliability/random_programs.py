"""Run seeded random imperative programs, and compare each read with a model and with stock.

    python random_programs.py 0 3000

A program mixes views, writes in place, `record`, `pause`, `detach`, `from_numpy`, hybridized calls,
callbacks, a failing operator, backward passes and optimizer steps. `program_model.py` says what
each statement must give or refuse. Programs of even seeds keep to what stock runs rightly, and run
there too, which checks the model. A finding is printed as source, and the exit status is then 1.
"""

import argparse
import contextlib
import functools
import random
import sys

import numpy as np
from program_model import Array, Model, Refused, Unspecified

STATEMENTS = 60
SHAPE = (3, 3)
REFUSED = "refused"
NAMES = ["array", "buffer", "from_numpy", "write_unseen", "record", "pause", "backward", "waitall"]
NAMES += ["copy", "tanh", "sin", "square", "stop_gradient", "flip", "dot", "fail", "batch_norm"]
NAMES += ["halve_head", "halve_head_function", "sgd_step"]
BLOCKS = {
    "gated": lambda F, a, b: F.tanh(a) * b + a,
    "reshaped": lambda F, a, b: F.reshape_like(F.flatten(a) * F.flatten(b), a),
    "blocked": lambda F, a, b: F.sin(a * F.stop_gradient(b)),
    "shared_head": lambda F, a, b: F.halve_head(a) + b,
}


class Library:
    """The model's names, on whichever library this process has loaded."""

    def __init__(self):
        import mxnet as mx

        self.mx, self.nd = mx, mx.nd
        self.record, self.pause, self.array = mx.autograd.record, mx.autograd.pause, mx.nd.array
        for name in ["tanh", "sin", "square", "stop_gradient", "flip", "dot"]:
            setattr(self, name, getattr(mx.nd, name))

        class HalveHead(mx.operator.CustomOp):
            def forward(self, is_train, req, in_data, out_data, aux):
                self.assign(out_data[0], req[0], in_data[0])

            def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
                mx.nd._internal._mul_scalar(out_grad[0], scalar=0.5, out=out_grad[0])
                self.assign(in_grad[0], req[0], out_grad[0])

        @mx.operator.register("halve_head")
        class Properties(mx.operator.CustomOpProp):
            def create_operator(self, ctx, shapes, dtypes):
                return HalveHead()

        class Function(mx.autograd.Function):
            def forward(self, x):
                return x.copy()

            def backward(self, head):
                return mx.nd._internal._mul_scalar(head, scalar=0.5, out=head)

        self.halve_head_function = lambda x: Function()(x)

    def buffer(self, values):
        return np.array(values, "float32")

    def from_numpy(self, values):
        # The frontend makes the array that it is given read-only.
        return self.nd.from_numpy(values[...])

    def write_unseen(self, buffer, value):
        buffer[0] = value

    def copy(self, x, out=None):
        return x.copy() if out is None else x.copyto(out)

    def halve_head(self, x):
        return self.nd.Custom(x, op_type="halve_head")

    def fail(self, x, out=None):
        rows = self.nd.array([*range(len(x) - 1), 99])
        return self.nd.take(x, rows, mode="raise", out=out)

    def batch_norm(self, x, mean, variance):
        neutral = self.nd.ones(mean.shape), self.nd.zeros(mean.shape)
        return self.nd.BatchNorm(x, *neutral, mean, variance, eps=1, momentum=0.5)

    def hybridized(self, function):
        class Symbols:
            def __getattr__(_, name):
                if name == "halve_head":
                    return functools.partial(self.mx.sym.Custom, op_type=name)
                return getattr(self.mx.sym, name)

        block = self.mx.gluon.nn.HybridLambda(lambda _, a, b: function(Symbols(), a, b))
        block.hybridize()
        return block

    def sgd_step(self, weight, momentum):
        self.nd.sgd_mom_update(weight, weight.grad, momentum, lr=0.1, momentum=0.5, out=weight)

    def backward(self, output, head=None, retain=False):
        output.backward(head, retain_graph=retain)

    def waitall(self, _):
        self.nd.waitall()


def namespace(side):
    names = {name: getattr(side, name) for name in NAMES}
    names |= {name: side.hybridized(function) for name, function in BLOCKS.items()}
    names["arrays"] = lambda: [value for value in names.values() if isinstance(value, Array)]
    return names


def execute(statement, names, refusal):
    """What the statement has read, or that it was refused."""
    try:
        exec(statement, names)
    except refusal:
        return REFUSED
    return names.pop("seen", None)


class Writer:
    """Draws statements that suit the arrays which the model has so far."""

    def __init__(self, seed):
        self.rng, self.names = random.Random(seed), namespace(Model(for_stock=seed % 2 == 0))
        self.steps, self.count = [], 0

    def add(self, statement):
        try:
            self.steps.append((statement, execute(statement, self.names, Refused)))
        except Unspecified:
            return False
        return True

    def values(self, shape):
        values = [self.rng.randint(-8, 8) / 8 for _ in range(np.prod(shape))]
        return np.reshape(values, shape).tolist()

    def having(self, suits, prefix="v"):
        return [
            n
            for n, value in self.names.items()
            if n[0] == prefix and n[1:].isdigit() and suits(value)
        ]

    def pick(self, suits=lambda _: True, prefix="v"):
        """Mostly one of the latest."""
        if not (found := self.having(suits, prefix)):
            raise Unspecified
        return self.rng.choice(found[-4:] if self.rng.random() < 0.5 else found)

    def new(self, prefix="v"):
        self.count += 1
        return f"{prefix}{self.count}"

    def call(self, x, like, out=""):
        square = self.names[x].shape == SHAPE
        choices = [
            f"{name}({x}{out})" for name in ["copy", "tanh", "sin", "square", "stop_gradient"]
        ]
        choices += [f"flip({x}, 0{out})", *[f"dot({x}, {like}{out})"] * (2 * square)]
        return f"fail({x}{out})" if self.rng.random() < 0.08 else self.rng.choice(choices)

    def computation(self):
        rng, x = self.rng, self.pick()
        shape = self.names[x].shape
        like = self.pick(lambda other: other.shape == shape)
        views = [f"{x}.detach()", f"{x}.reshape((-1,))", f"{x}[1:]" if shape[0] > 2 else x]
        views += [f"{x}[{rng.randrange(shape[0])}]"] * (len(shape) == 2)
        views += [f"{x}.reshape({SHAPE})"] * (shape == (9,))
        calls = [f"{x} * {like}", f"{x} * {like}", f"{x} + {like}", self.call(x, like)]
        calls += [self.call(x, like), f"{rng.choice(list(BLOCKS))}({x}, {like})"]
        rarer = [f"halve_head({x}) + {like}", f"halve_head_function({x}) + {like}"]
        rarer += [f"batch_norm({x}, mean, variance)"] * (2 * (shape == SHAPE))
        writes = [f"{x} += {like}", f"{x} *= {like}", f"{x} *= 0.5", f"{x}[:] = {like}"]
        writes += [f"{x}[:] = 0.25", f"{x}[0] = -0.5", self.call(like, x, f", out={x}")]
        kind = rng.choices([views, calls, rarer, writes], [3, 8, 1, 4])[0]
        statement = rng.choice(kind) if kind is writes else f"{self.new()} = {rng.choice(kind)}"
        is_recorded = rng.random() < (0.35 if kind is writes else 0.85)
        scope = "with record(): " if is_recorded else rng.choice(["", "with record(), pause(): "])
        return scope + statement

    def variable(self):
        return self.pick(lambda x: x.node and x.node.request)

    def backward(self):
        wants = self.rng.random() < 0.9
        output = self.pick(lambda x: not wants or (x.reach and not x.node.request))
        shape, is_any = self.names[output].shape, self.rng.random() < 0.1
        head = self.rng.choice([None, self.pick(lambda x: is_any or x.shape == shape)])
        return f"backward({output}, {head}, retain={self.rng.random() < 0.3})"

    def step(self):
        weight = self.variable()
        if (momentum := f"momentum_{weight}") not in self.names:
            self.add(f"{momentum} = array({self.values(self.names[weight].shape)})")
        return f"sgd_step({weight}, {momentum})"

    def statement(self):
        rng = self.rng
        request = rng.choice(["write", "write", "write", "add", "null"])
        rows = rng.choice(["", "[1:]", "[:2]"])
        kinds = {
            self.computation: 30,
            self.backward: 5,
            self.step: 2,
            lambda: f"seen = {self.pick()}.asnumpy()": 2,
            lambda: f"seen = {self.variable()}.grad.asnumpy()": 4,
            lambda: f"{self.new()} = {self.variable()}.grad": 0.5,
            lambda: f"{self.new()} = array({self.values(SHAPE)})": 1,
            lambda: f"{self.new()} = from_numpy({self.pick(prefix='b')}{rows})": 2,
            lambda: f"write_unseen({self.pick(prefix='b')}, 0.75)": 0.7,
            lambda: f"{self.pick()}.attach_grad({request!r})": 1.5,
            lambda: "waitall(arrays())": 0.3,
        }
        return rng.choices(list(kinds), list(kinds.values()))[0]()

    def program(self):
        """Each statement, with what it must give."""
        self.add("mean, variance = array([0, 0, 0]), array([1, 1, 1])")
        self.add(f"{self.new('b')} = buffer({self.values(SHAPE)})")
        for request in [None, "write", self.rng.choice(["write", "add"])]:
            self.add(f"{(name := self.new())} = array({self.values(SHAPE)})")
            if request:
                self.add(f"{name}.attach_grad({request!r})")
        while len(self.steps) < STATEMENTS:
            try:
                statement = self.statement()
            except Unspecified:
                continue
            self.add(statement)
        for name, value in list(self.names.items()):
            if isinstance(value, np.ndarray):
                self.add(f"seen = {name}.copy()")
            elif isinstance(value, Array):
                self.add(f"seen = {name}.asnumpy()")
                if value.node and value.node.request:
                    self.add(f"seen = {name}.grad.asnumpy()")
        return self.steps


@functools.cache
def library_namespace():
    return namespace(Library())


def run(statements):
    import mxnet as mx

    names = dict(library_namespace())
    results = [execute(statement, names, mx.MXNetError) for statement in statements]
    execute("waitall(None)", names, mx.MXNetError)
    return results


def agree(got, expected):
    if isinstance(got, np.ndarray) and isinstance(expected, np.ndarray):
        tolerance = 2e-4 * max(1, np.abs(expected).max())
        return got.shape == expected.shape and np.abs(got - expected).max() <= tolerance
    return type(got) is type(expected)


def disagreement(steps, runner):
    """The statements up to the first that gives something else, and a note of what it gives."""
    statements = [statement for statement, _ in steps]
    for index, got in enumerate(runner(statements)):
        if not agree(got, expected := steps[index][1]):
            return statements[: index + 1], f"# gives {got!r}\n# model {expected!r}"
    return None


def shrink(seed, found, runner):
    """Leaves out each statement that the disagreement does not need."""
    for index in reversed(range(len(found[0]) - 1)):
        writer, rest = Writer(seed), found[0][:index] + found[0][index + 1 :]
        with contextlib.suppress(NameError, AttributeError):
            if all(map(writer.add, rest)):
                found = disagreement(writer.steps, runner) or found
    return "\n".join([*found[0], found[1]])


def main():
    # The worker finds a function by its module's name.
    from random_programs import run

    from support import STOCK

    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("first", type=int)
    parser.add_argument("end", type=int)
    options = parser.parse_args()
    findings = reads = refusals = 0
    for seed in (seeds := range(options.first, options.end)):
        steps = Writer(seed).program()
        reads += sum(isinstance(expected, np.ndarray) for _, expected in steps)
        refusals += sum(expected is REFUSED for _, expected in steps)
        runners = {"remx": run, "stock": functools.partial(STOCK.call, run)}
        for side in runners if seed % 2 == 0 else ["remx"]:
            if found := disagreement(steps, runners[side]):
                findings += 1
                print(
                    f"# seed {seed}, on {side}\n{shrink(seed, found, runners[side])}\n", flush=True
                )
    print(f"{len(seeds)} programs, {reads} reads, {refusals} refusals, {findings} findings")
    return findings > 0


if __name__ == "__main__":
    sys.exit(main())
