"""Seeded random attributes, opsets and sizes, fixed and dynamic, beside ONNX Runtime."""

import random

import numpy as np
import pytest

from ecosystem.onnx_import.harness import check, floats, parse


def pick(draw, count, low, high):
    return [draw.randint(low, high) for _ in range(count)]


def window(draw, count, dilates=True):
    kernel = pick(draw, count, 1, 3)
    attributes = {"kernel_shape": kernel, "strides": pick(draw, count, 1, 3)}
    if draw.random() < 0.3:
        return attributes | {"auto_pad": draw.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])}
    pads = [draw.randrange(size) for size in kernel * 2]
    attributes["pads"] = pads if draw.random() < 0.5 else pads[:count] * 2
    if dilates and draw.random() < 0.3:
        attributes["dilations"] = pick(draw, count, 1, 2)
    return attributes


def convolution(draw):
    count, groups, op = (
        draw.randint(1, 3),
        draw.randint(1, 2),
        draw.choice(["Conv", "ConvTranspose"]),
    )
    attributes, shape = (
        window(draw, count) | {"group": groups},
        [2, 2 * groups, *pick(draw, count, 5, 8)],
    )
    kernel, strides = attributes["kernel_shape"], attributes["strides"]
    weight = floats(3 * groups, 2, *kernel) if op == "Conv" else floats(2 * groups, 3, *kernel)
    if op == "ConvTranspose" and "auto_pad" in attributes:
        attributes["strides"] = list(map(min, strides, kernel))
    elif op == "ConvTranspose":
        attributes["output_padding"] = [draw.randrange(stride) for stride in strides]
    return (
        op,
        draw.choice([11, 22]),
        shape,
        attributes,
        [weight, floats(3 * groups)][: draw.randint(1, 2)],
    )


def pooling(draw):
    count, op = draw.randint(1, 3), draw.choice(["MaxPool", "AveragePool", "LpPool"])
    attributes = window(draw, count)
    if "auto_pad" in attributes:
        # ONNX Runtime would pad by a negative amount.
        attributes["strides"] = list(map(min, attributes["strides"], attributes["kernel_shape"]))
    else:
        attributes["ceil_mode"] = draw.randint(0, 1)
    if op == "AveragePool" and "dilations" not in attributes:
        attributes["count_include_pad"] = draw.randint(0, 1)
    return op, 22, [2, 2, *pick(draw, count, 5, 8)], attributes, []


def slicing(draw):
    shape, axis, step = pick(draw, 3, 4, 6), draw.randint(-3, 2), draw.choice([1, 2, -1, -2])
    low = draw.choice([0, 1, -4, -9, -(2**63)] if step > 0 else [0, -4, -9, -(2**63) + 1])
    high = draw.choice([3, -1, 9, 2**63 - 1])
    limits = (low, high) if step > 0 else (high, low)
    return "Slice", draw.choice([11, 13]), shape, {}, [[n] for n in (*limits, axis, step)]


def padding(draw):
    shape, mode = pick(draw, draw.randint(1, 5), 4, 5), draw.choice(["constant", "edge", "reflect"])
    pads = [draw.choice([0, 0, 1, 2, -1 if mode == "constant" else 3]) for _ in shape * 2]
    if draw.random() < 0.5:
        return "Pad", 10, shape, {"mode": mode, "pads": pads, "value": 1.5}, []
    return "Pad", 19, shape, {"mode": mode}, [pads, np.float32(-2)]


def reduction(draw):
    kinds = ["L1", "L2", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]
    shape, op = pick(draw, draw.randint(1, 4), 1, 3), f"Reduce{draw.choice(kinds)}"
    axes = [
        axis - draw.randint(0, 1) * len(shape) for axis in range(len(shape)) if draw.random() < 0.5
    ]
    attributes = {"keepdims": draw.randint(0, 1)}
    if draw.random() < 0.5:
        return op, 11, shape, attributes | ({"axes": axes} if axes else {}), []
    return op, 18, shape, attributes, [axes] if axes else []


def along_an_axis(draw):
    shape = pick(draw, draw.randint(2, 4), 1, 3)
    op = draw.choice(["Softmax", "LogSoftmax", "Hardmax", "Flatten", "ArgMax", "ArgMin", "Gather"])
    axis = {"axis": draw.randrange(-len(shape), len(shape))} if draw.random() < 0.7 else {}
    indices = [draw.choice([-1, [0, -1], [[0], [0]]])] if op == "Gather" else []
    return op, draw.choice([11, 13]), shape, axis, indices


def product(draw):
    def batch():
        return [draw.choice([1, size]) for size in (2, 3)][draw.randint(0, 2) :]

    left, right = ([4] if draw.random() < 0.2 else batch() + end for end in ([2, 4], [4, 3]))
    return "MatMul", 13, left, {}, [floats(*right)]


def resizing(draw):
    transforms = ["asymmetric", "half_pixel", "pytorch_half_pixel", "align_corners"]
    attributes = {
        "mode": draw.choice(["nearest", "linear"]),
        "coordinate_transformation_mode": draw.choice(transforms),
        "nearest_mode": draw.choice(["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]),
    }
    if draw.random() < 0.5:
        operands = [None, np.float32([1, 1, *pick(draw, 2, 1, 3)])]
    else:
        operands = [None, None, [1, 2, *pick(draw, 2, 1, 9)]]
    return "Resize", 13, [1, 2, *pick(draw, 2, 2, 6)], attributes, operands


KINDS = [convolution, pooling, slicing, padding, reduction, along_an_axis, product, resizing]


def check_random_node(kind, seed):
    draw = random.Random(seed)
    op, opset, shape, attributes, operands = kind(draw)
    is_dynamic = draw.random() < 0.5 and "SAME" not in attributes.get("auto_pad", "")
    dims = [f"size{axis}" if is_dynamic else size for axis, size in enumerate(shape)]
    weights = {f"w{index}": value for index, value in enumerate(operands) if value is not None}
    names = ["x", *("" if value is None else f"w{index}" for index, value in enumerate(operands))]
    listed = ", ".join(f"{name} = {value!r}" for name, value in attributes.items())
    call = f"{op} {f'<{listed}>' if listed else ''} ({', '.join(names)})".replace("'", '"')
    result = "int64" if op.startswith("Arg") else "float"
    text = f"(float{dims} x) => ({result}[] y) {{ y = {call} }}".replace("'", "")
    print(opset, text, shape, {name: np.ravel(value)[:10] for name, value in weights.items()})
    check(parse(text, opset, **weights), floats(*shape))


@pytest.mark.quick
@pytest.mark.parametrize("kind", KINDS)
def test_a_few(kind):
    for seed in range(25):
        check_random_node(kind, seed)


@pytest.mark.parametrize("kind", KINDS)
def test_many(kind):
    for seed in range(25, 500):
        check_random_node(kind, seed)
