"""Calls every operator, forward and backward, with spoiled shapes, values and attributes."""

import argparse
import random
import sys
import warnings
from collections import defaultdict
from dataclasses import dataclass, field

import mxnet as mx
from isolation import findings, shared_counter
from mutations import mutate

from support import Case, observe
from support.tables import cases_in, plugin_test_modules

CLEAR_ERRORS = (mx.MXNetError, ValueError, TypeError, IndexError, NotImplementedError)
# Larger cases only test the kernels' blocking, and would make the sweep slow.
MOST_ELEMENTS = 3000
# Their parameter is the address of the frontend's callbacks. One from a file is refused.
TAKE_POINTERS = {"_NDArray", "_Native"}
REFUSED = shared_counter()


@dataclass
class Trial:
    op: str
    arrays: list
    attrs: dict
    parameters: list
    way: str
    train: bool
    np_shape: bool
    req: str
    storage: list = field(default_factory=list)

    def __str__(self):
        inputs = [f"{a.dtype}{list(a.shape)}" for a in self.arrays]
        modes = f"{self.way} train={self.train} np_shape={self.np_shape} {self.req}"
        return " ".join([self.op, *inputs, *self.storage, str(self.attrs), modes])

    def run(self):
        with mx.np_shape(True):
            inputs = [_to_ndarray(array) for array in self.arrays]
            for index, (array, storage) in enumerate(zip(inputs, self.storage, strict=False)):
                if storage == "row_sparse" or (storage == "csr" and array.ndim == 2):
                    inputs[index] = array.tostype(storage)
            floats = [i for i, array in enumerate(self.arrays) if array.dtype.kind == "f"]
            gradients = {i: _to_ndarray(self.arrays[i]) for i in floats if self.req != "null"}
        with mx.np_shape(self.np_shape):
            if self.way == "inference":
                observe.infer(self, len(inputs) // 2)
                return
            outputs, backward = observe.WAYS[self.way](self, inputs, gradients, self.req)
            for output in outputs:
                output.wait_to_read()
            if gradients and outputs:
                backward([output.detach() for output in outputs])
                mx.nd.waitall()


def _to_ndarray(array):
    made = mx.nd.empty(array.shape, dtype=array.dtype)
    if array.size:
        made._sync_copyfrom(array)
    return made


@dataclass
class Recipe:
    """A trial, made only when it is run or shown."""

    cases: list
    parameters: list
    seed: str

    def trial(self):
        rng = random.Random(self.seed)
        case = rng.choice(self.cases)
        trial = Trial(
            case.op,
            case.arrays(),
            dict(case.attrs),
            self.parameters,
            way=rng.choice(["eager"] * 4 + ["executor", "CachedOp"] * 2 + ["inference"]),
            train=rng.random() < 0.8,
            np_shape=case.np_shape or rng.random() < 0.7,
            req=rng.choice(["write", "write", "add", "null"]),
        )
        for _ in range(rng.choice([1, 1, 2, 3])):
            mutate(trial, rng)
        return trial

    def __str__(self):
        return f"[{self.seed}] {self.trial()}"

    def __call__(self):
        trial, is_refused = self.trial(), False
        for step in (trial.run, mx.nd.waitall):
            try:
                step()
            except CLEAR_ERRORS as error:
                assert "panicked" not in str(error), error
                is_refused = True
        REFUSED.value += is_refused


def _guessed_cases(name, arguments):
    """For an operator that has no row in a table."""
    count = sum(kind.startswith("NDArray") for _, kind in arguments)
    usual = {"Shape": (2, 2), "tuple": (1, 1), "int": 2, "long": 2, "float": 1, "double": 1}
    attrs = {
        key: next((value for start, value in usual.items() if kind.startswith(start)), 1)
        for key, kind in arguments
        if kind.endswith("required")
    }
    shapes = [(2,), (2, 2), (2, 2, 3), (2, 2, 2, 2)]
    return [Case(name, [shape] * count, attrs) for shape in shapes]


def recipes(trials_each, seed):
    cases = defaultdict(list)
    for module in plugin_test_modules():
        for case in cases_in(module):
            if sum(array.size for array in case.arrays()) <= MOST_ELEMENTS:
                cases[observe.signature(case.op)["name"]].append(case)
    signatures = map(observe.signature, mx.operator.get_all_registered_operators())
    for name, arguments in sorted({s["name"]: s["arguments"] for s in signatures}.items()):
        if name in TAKE_POINTERS:
            continue
        parameters = [(key, kind) for key, kind in arguments if not kind.startswith("NDArray")]
        if name.endswith("_scalar") and not parameters:
            parameters = [("scalar", "double")]
        valid = cases[name] or _guessed_cases(name, arguments)
        # An operator with many parameters has more ways to go wrong.
        for index in range(trials_each * (2 + min(len(parameters), 8)) // 4):
            yield Recipe(valid, parameters, f"{name} {seed} {index}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=300, help="for an average operator")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("operators", nargs="*", help="the default is all")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    chosen = list(recipes(options.trials, options.seed))
    chosen = [r for r in chosen if not options.operators or r.seed.split()[0] in options.operators]
    count = 0
    for count, finding in enumerate(findings(chosen), 1):  # noqa: B007
        print(finding, flush=True)
    operators = len({recipe.seed.split()[0] for recipe in chosen})
    print(
        f"{len(chosen)} calls of {operators} operators, {REFUSED.value} refused, {count} findings"
    )
    return int(count > 0 or REFUSED.value == len(chosen))


if __name__ == "__main__":
    sys.exit(main())
