"""Ways to spoil a valid call. Each changes a `Trial` in place, at random."""

import re

import numpy as np

INTEGERS = [0, 0, 1, -1, -1, -2, 2, 3, 7, 33, -33, 65537, 2**31 - 1, -(2**31), 2**32, 2**62]
INTEGERS += [2**63 - 1, -(2**63)]
FLOATS = [0.0, -1.0, 0.5, 1e-30, 3e9, -3e9, 1e19, 1e30, -1e30, np.inf, -np.inf, np.nan]
DTYPES = ["float16", "float32", "float64", "int8", "uint8", "int32", "int64", "bool"]
# An array can have an axis this long if another is empty.
LONG = 2**36


def _resized(array, shape):
    if array.size == 0 or 0 in shape:
        return np.zeros(shape if 0 in shape else np.minimum(shape, 5).astype(int), array.dtype)
    return np.resize(array, shape)


def _other_shape(shape, rng):
    dims = list(shape)
    axis = rng.randrange(len(dims)) if dims else None
    match rng.choice(
        ["length"] * 3 + ["drop", "add", "flat", "scalar", "long"] if dims else ["add"]
    ):
        case "length":
            dims[axis] = rng.choice([0, 0, 1, dims[axis] + 1, max(dims[axis] - 1, 0)])
        case "drop":
            del dims[axis]
        case "add":
            dims.insert(rng.randrange(len(dims) + 1), rng.randrange(3))
        case "flat":
            dims = [int(np.prod(dims))]
        case "scalar":
            dims = []
        case "long" if LONG not in dims:
            dims[axis] = LONG
            dims[rng.choice([i for i in range(len(dims)) if i != axis] or [axis])] = 0
    return tuple(dims)


def reshape_one(trial, rng):
    index = rng.randrange(len(trial.arrays))
    shape = _other_shape(trial.arrays[index].shape, rng)
    trial.arrays[index] = _resized(trial.arrays[index], shape)


def reshape_alike(trial, rng):
    """Inputs that agreed still do, so that the call gets past the shape rule."""
    old = rng.choice(trial.arrays).shape
    new = _other_shape(old, rng)
    renamed = {a: b for a, b in zip(old, new, strict=False) if a != b and len(old) == len(new)}
    for index, array in enumerate(trial.arrays):
        shape = new if array.shape == old else tuple(renamed.get(n, n) for n in array.shape)
        if shape.count(LONG) <= 1 and (0 in shape or LONG not in shape):
            trial.arrays[index] = _resized(array, shape)


def spoil_values(trial, rng):
    index = rng.randrange(len(trial.arrays))
    array = trial.arrays[index] = trial.arrays[index].copy()
    if array.size:
        value = rng.choice(FLOATS + INTEGERS if array.dtype.kind == "f" else INTEGERS)
        where = rng.choice([slice(None), rng.randrange(array.size)])
        array.flat[where] = np.array(value).astype(array.dtype)


def retype(trial, rng):
    dtype, one = rng.choice(DTYPES), rng.choice([None, rng.randrange(len(trial.arrays))])
    trial.arrays = [a.astype(dtype) if one in (None, i) else a for i, a in enumerate(trial.arrays)]


def make_sparse(trial, rng):
    trial.storage = [rng.choice(["default", "csr", "row_sparse"]) for _ in trial.arrays]


def miscount(trial, rng):
    trial.arrays = rng.choice([trial.arrays[:-1], [*trial.arrays, trial.arrays[0]], []])


def _other_tuple(former, numbers, rng):
    items = list(former) if isinstance(former, tuple | list) else []
    if not items or rng.random() < 0.3:
        usual = rng.choice([1, 2, rng.choice(numbers)])
        items = [usual] * rng.choice([0, 1, 2, 2, 3, 4, 40, len(items) + 1])
    if items and rng.random() < 0.8:
        items[rng.randrange(len(items))] = rng.choice(numbers)
    return tuple(items)


def spoil_attribute(trial, rng):
    name, kind = rng.choice(trial.parameters)
    former = trial.attrs.get(name)
    if rng.random() < 0.05:
        value = rng.choice(["None", "", "()", "x"])
    elif kind.startswith("{"):
        value = rng.choice(re.findall(r"'(.*?)'", kind))
    elif kind.startswith("bool"):
        value = rng.random() < 0.5
    elif kind.startswith(("Shape", "tuple", ",")) or isinstance(former, tuple | list):
        value = _other_tuple(former, FLOATS if re.search("float|double", kind) else INTEGERS, rng)
    elif kind.startswith(("float", "double")):
        value = rng.choice(FLOATS)
    elif isinstance(former, str) and former:
        cut = rng.randrange(len(former))
        value = former[:cut] + rng.choice(["", former[cut] * 2, ".", ",", "é"]) + former[cut + 1 :]
    else:
        value = rng.choice(INTEGERS)
        # So many inputs or outputs are allowed, but their graphs need more than the sweep's memory.
        value = 257 if value == 65537 and re.match("num_(args|outputs)|sections", name) else value
    trial.attrs[name] = value


OF_ARRAYS = [reshape_one] * 2 + [reshape_alike, spoil_values] * 3 + [retype, make_sparse]


def mutate(trial, rng):
    choices = [*OF_ARRAYS, miscount] if trial.arrays else []
    choices += [spoil_attribute] * min(3 * len(trial.parameters), 14)
    if choices:
        with np.errstate(all="ignore"):
            rng.choice(choices)(trial, rng)
