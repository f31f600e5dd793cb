"""Compares mx.np with NumPy over every type, pair of types and kind of scalar.

Run it under `remx run`. It prints a line for each difference, and fails if there is one.
"""

import argparse
import itertools
import random
import re
import sys
import warnings

import mxnet as mx
import numpy as np
from numpy_calls import CALLS, EAGER_CALLS

LONG = 1_700_000_000_123_456_789
VALUES = {
    "bool": [1, 0, 1, 1, 1, 0, 0, 1, 0],
    "uint8": [200, 0, 3, 255, 1, 100, 2, 7, 250],
    "int8": [-128, 3, 0, 127, -1, 2, 100, -7, 1],
    "int32": [2**31 - 1, 3, -5, 0, 70_001, 1, -(2**31), 2, 2**24 + 1],
    "int64": [LONG, -3, 2, 1, 0, 100_001, -LONG - 2, 7, 2**33 + 1],
    "float16": [0.5, -1.5, 2.5, 0, 300, -0.25, 1, 3.5, -7],
    "float32": [1.5, 0.1, -2.5, 70_000.5, 0, 0.5, -0.75, 2, 3],
    "float64": [-0.5, 2.5, 1e10 + 0.5, 0.1, -3, 0, 1, 4.5, 0.9],
}
SCALARS = [True, False, 0, 2, -3, 300, 2**31, LONG, -LONG, 2.0, -1.0, 0.5, -2.5]
TOLERANCES = {"float16": 4e-3, "float32": 2e-5, "float64": 1e-9}
MASK = np.array(VALUES["bool"], "bool").reshape(3, 3).T.copy()
AT = np.array([2, -1, 0])


class Skipped(Exception):
    """NumPy defines no result, or only one that has overflowed many times."""


def values(dtype, turn=0):
    return np.roll(np.array(VALUES[dtype], dtype), turn).reshape(3, 3)


def stored(scalar, dtype):
    """The scalar, if an array of the type has a defined value for it."""
    limits = {"i": np.iinfo, "u": np.iinfo, "f": np.finfo}.get(dtype.kind)
    if limits and not limits(dtype).min <= scalar <= limits(dtype).max:
        raise Skipped
    return scalar


def prepare(call, choice):
    """The call with its helpers worked out in NumPy, and the values of its names."""
    names = {"mask": MASK, "at": AT, **choice}
    for turn, name in enumerate("ab"):
        if name in choice:
            dtype = choice[name]
            names[name] = values(dtype, 4 * turn)
            names[f"small_{name}"] = np.array([[1, 0, 3], [2, 1, 1], [3, 2, 1]], dtype)
            matrix = np.eye(3) if dtype == "bool" else [[4, 1, 0], [1, 3, 1], [0, 1, 2]]
            names[f"regular_{name}"] = np.array(matrix, dtype)
    if "stored(s, a)" in call:
        stored(choice["s"], names["a"].dtype)
    call = re.sub(r"(small|regular)\((\w)\)", r"\1_\2", call.replace("stored(s, a)", "s"))
    return call, {name: names[name] for name in re.findall(r"\w+", call) if name in names}


def run(call, module, names):
    """The arrays that an expression gives, or `a` after a statement."""
    scope = {"np": module, **names}
    if re.search(r" [-+*/%&|^]?= ", call):
        exec(call, scope)
        return [scope["a"]]
    result = eval(call, scope)
    if result is None:
        return [scope["a"]]
    return list(result) if isinstance(result, list | tuple) else [result]


def with_arrays(names, convert):
    return {key: convert(x) if isinstance(x, np.ndarray) else x for key, x in names.items()}


def eagerly(call, names):
    return run(call, mx.np, with_arrays(names, lambda x: mx.np.array(x, dtype=x.dtype)))


def hybridized(call, names):
    arrays = {key: x for key, x in names.items() if isinstance(x, np.ndarray)}

    class Block(mx.gluon.HybridBlock):
        def hybrid_forward(self, frontend, *inputs):
            return run(call, frontend.np, names | dict(zip(arrays, inputs, strict=True)))

    block = Block()
    block.hybridize()
    return block(*(mx.np.array(x, dtype=x.dtype) for x in arrays.values()))


def references(call, names):
    """NumPy's results, and then those from operands of 64 bits."""
    floats = [x for x in names.values() if isinstance(x, np.ndarray) and x.dtype.kind == "f"]
    if "s" in names and floats:
        # As in NumPy 2, no scalar widens a float.
        names = names | {"s": stored(float(names["s"]), floats[0].dtype)}
    if re.search(r"power\(a|a \*\*", call) and names.get("s", 0) >= 2**32:
        raise Skipped
    results = []
    for dtype in (None, "int64", "float64"):
        converted = with_arrays(names, lambda x, dtype=dtype: x.astype(dtype or x.dtype))
        try:
            results.append(run(call, np, converted | {"mask": MASK, "at": AT}))
        except (TypeError, ValueError, OverflowError) as error:
            if dtype is None:
                raise Skipped from error
    if "unique" in call:
        # MXNet's inverse is flat, as it was before NumPy 2.
        results = [[part.reshape(-1) for part in parts] for parts in results]
    return [results[0], results[-1]] if floats else results


def are_close(got, expected, tolerance):
    if expected.dtype.kind != "f":
        # NumPy's uint64 holds the bits of our int64.
        signed = expected.astype("int64") if expected.dtype == "uint64" else expected
        return got.tolist() == signed.tolist()
    if got.dtype.kind == "f":
        expected = expected.astype(got.dtype)
    got, expected = got.astype("float64"), expected.astype("float64")
    return np.allclose(got, expected, rtol=tolerance, atol=tolerance, equal_nan=True)


def agrees(got, expected, *wide):
    """A result may be float32 where NumPy's is float64, and may have a wider type than NumPy's."""
    got = got.asnumpy() if hasattr(got, "asnumpy") else np.asarray(got)
    expected = np.asarray(expected)
    if got.shape != expected.shape or (got.dtype == "float16" and expected.itemsize > 2):
        return False
    tolerance = max(TOLERANCES.get(x.dtype.name, 0) for x in (got, expected))
    may_be_wide = got.itemsize > expected.itemsize or expected.dtype.kind == "f"
    wide = [np.asarray(x) for x in wide if may_be_wide]
    if got.dtype.kind == "i":
        wide = [x.astype(got.dtype) for x in wide if x.dtype.kind == "i"]
    return any(are_close(got, allowed, tolerance) for allowed in [expected, *wide])


def difference(call, choice, way):
    try:
        call, names = prepare(call, choice)
        expected, *wide = references(call, names)
    except Skipped:
        return None
    try:
        got = way(call, names)
        if len(got) == len(expected) and all(map(agrees, got, expected, *wide)):
            return None
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return " ".join(f"{got} instead of {expected}".split())


def trials(pattern):
    options = {"a": VALUES, "b": VALUES, "t": VALUES, "s": SCALARS}
    for call in filter(re.compile(pattern).search, CALLS + EAGER_CALLS):
        used = [name for name in options if re.search(rf"(?<![\w']){name}\b", call)]
        ways = [eagerly] if call in EAGER_CALLS else [eagerly, hybridized]
        choices = itertools.product(*(options[name] for name in used))
        yield [(call, dict(zip(used, x, strict=True)), way) for x in choices for way in ways]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--each", type=int, help="try only so many random cases of each call")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", default="", help="a pattern that the calls must contain")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    mx.npx.set_np()
    rng, tried, failed = random.Random(options.seed), 0, 0
    for cases in trials(options.only):
        for call, choice, way in rng.sample(cases, min(len(cases), options.each or len(cases))):
            tried += 1
            if found := difference(call, choice, way):
                failed += 1
                print(f"{call} | {choice} {way.__name__} | {found}")
    print(f"{failed} of {tried} cases differ")
    return failed > 0


if __name__ == "__main__":
    sys.exit(main())
