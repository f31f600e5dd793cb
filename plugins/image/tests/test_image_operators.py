"""The operators on decoded images."""

import mxnet as mx
import numpy as np
import pytest

from support import STOCK, Case, Rand, check, check_refused, check_signature, observe

LUMA = np.float32([0.299, 0.587, 0.114])
TESTED_OTHERWISE = ["_image_random_flip_left_right", "_image_random_flip_top_bottom"]


def image(*shape, dtype="uint8"):
    return Rand(shape, dtype, 0, 256)


def factor(value):
    return {"min_factor": value, "max_factor": value}


def saturated(x):
    return x * np.float32(0.5) + (x @ LUMA)[..., None].astype(x.dtype) * np.float32(0.5)


def passed_through(inputs, heads):
    return heads


def flip(op, axis, shape):
    return Case(op, [shape], expect=lambda x: np.flip(x, axis))


MARGINS = {"top": 1, "bot": 9, "left": 8, "right": 2}
NO_JITTER = {"brightness": 0, "contrast": 0, "saturation": 0, "hue": 0}
CASES = [
    Case("_cvimresize", [image(9, 7, 3)], {"w": 5, "h": 12}, grad=False),
    Case("_cvimresize", [image(9, 7, 2, dtype="int32")], {"w": 5, "h": 4, "interp": 0}),
    Case("_image_resize", [(2, 9, 7, 3)], {"size": (5, 4)}, grad=False),
    Case("_image_resize", [image(9, 7, 1)], {"size": 5, "keep_ratio": True}),
    Case("_image_resize", [Rand((9, 7, 3), "float64")], {"size": 12}, grad=False, atol=1e-6),
    *[
        Case("_cvcopyMakeBorder", [image(4, 3, 3)], {**MARGINS, "type": kind, "value": 300})
        for kind in range(5)
    ],
    Case("_cvcopyMakeBorder", [(1, 1, 1)], {**MARGINS, "type": 4}, grad=False),
    Case("_cvcopyMakeBorder", [image(2, 3, 4)], {**MARGINS, "value": 6.5}),
    Case("_cvcopyMakeBorder", [(2, 3, 3)], {**MARGINS, "values": (1, 2.5, 3)}, grad=False),
    Case("_image_crop", [(5, 6, 3)], {"x": 1, "y": 2, "width": 4, "height": 3}),
    Case("_image_crop", [image(2, 5, 6, 1)], {"x": 0, "y": 1, "width": 6, "height": 2}),
    Case("_image_flip_left_right", [image(5, 6, 3)]),
    Case("_image_flip_top_bottom", [image(6, 5, 1)]),
    # Stock leaves the middle of an odd side unwritten, and does not flip the gradient.
    flip("_image_flip_left_right", 1, (4, 5, 3)),
    flip("_image_flip_top_bottom", 0, (5, 4, 2)),
    Case("_image_to_tensor", [image(5, 37, 3)]),
    Case("_image_to_tensor", [image(2, 5, 4, 4)]),
    Case("_image_to_tensor", [(2, 3, 4, 1)], grad=False),
    Case("_image_to_tensor", [(3, 4, 3)], expect=lambda x: x.transpose(2, 0, 1) / 255),
    Case("_image_normalize", [(3, 4, 5)], {"mean": (0, 1, 2), "std": (3, 2, 0.5)}),
    Case("_image_normalize", [Rand((2, 1, 4, 5), "float64")], {"mean": 0.5, "std": 2}),
    Case("_image_normalize", [(3, 2, 2)], expect=lambda x: x),
    Case("_image_adjust_lighting", [image(20, 20, 3)], {"alpha": (0.1, -0.7, 2)}),
    Case("_image_adjust_lighting", [(4, 5, 3)], {"alpha": (0.1, -0.7, 2)}),
    Case("_image_random_lighting", [image(4, 5, 3)], {"alpha_std": 0}),
    Case("_image_random_brightness", [image(20, 20, 3)], factor(1.3)),
    Case("_image_random_brightness", [(4, 5, 1)], factor(0.5)),
    Case("_image_random_contrast", [image(20, 21, 3, dtype="float32")], factor(0.6)),
    Case("_image_random_contrast", [image(4, 5, 1)], factor(1.5)),
    Case("_image_random_hue", [image(20, 20, 3, dtype="float32")], factor(0.3), atol=1e-3),
    Case("_image_random_saturation", [image(4, 5, 1)], factor(0.5)),
    # Stock's grey is the blue channel's share alone.
    Case(
        "_image_random_saturation",
        [(4, 5, 3)],
        factor(0.5),
        expect=saturated,
        expect_grad=passed_through,
    ),
    Case("_image_random_color_jitter", [(4, 5, 3)], NO_JITTER, expect=lambda x: x),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_case(case):
    check(case)


@pytest.mark.parametrize("op", sorted({case.op for case in CASES}) + TESTED_OTHERWISE)
def test_signature(op):
    check_signature(op)
    if op.startswith("_image"):
        assert observe.signature(f"_npx_{op}")["name"] == op


SIZES = [(37, 23), (20, 15), (40, 10), (10, 10), (13, 61), (80, 60), (1, 1), (333, 301)]


def resized(pixels, interp):
    source = mx.nd.array(pixels, dtype=pixels.dtype)
    return [mx.image.imresize(source, w, h, interp).asnumpy() for w, h in SIZES]


@pytest.mark.parametrize("interp", range(5))
@pytest.mark.parametrize(
    "shape, dtype",
    [((30, 40, 3), "uint8"), ((30, 40, 1), "uint8"), ((13, 9, 8), "uint8"), ((30, 40, 4), "f4")],
)
def test_resizing_gives_stocks_pixels(interp, shape, dtype):
    pixels = np.random.default_rng(0).uniform(0, 256, shape).astype(dtype)
    if shape[2] > 4 and interp == 3:
        pixels = pixels[..., :4]
    for ours, stock in zip(
        resized(pixels, interp), STOCK.call(resized, pixels, interp), strict=True
    ):
        difference = np.abs(ours.astype("float64") - stock)
        if dtype != "uint8":
            assert difference.max() < 1e-3, ours.shape
        elif interp in (2, 4):
            assert difference.max() <= 1 and difference.sum() <= 1 + difference.size / 100, (
                ours.shape
            )
        else:
            assert difference.max() == 0, ours.shape


@pytest.mark.parametrize("interp", range(5))
@pytest.mark.parametrize("size", [(3, 2), (5, 4), (9, 11)])
def test_the_gradient_of_a_resize_is_its_transpose(interp, size):
    rng = np.random.default_rng(0)
    x = mx.nd.array(rng.uniform(size=(2, 6, 6, 3)))
    x.attach_grad()
    with mx.autograd.record():
        y = mx.nd.image.resize(x, size, interp=interp)
    head = mx.nd.array(rng.uniform(size=y.shape))
    y.backward(head)
    assert (x * x.grad).sum().asscalar() == pytest.approx((y * head).sum().asscalar(), rel=1e-5)


@pytest.mark.parametrize("name, axis", [("left_right", 1), ("top_bottom", 0)])
def test_a_random_flip_happens_half_of_the_time_and_its_gradient_follows(name, axis):
    mx.random.seed(1)
    pixels = np.arange(27, dtype="float32").reshape(3, 3, 3)
    x, flips = mx.nd.array(pixels), 0
    x.attach_grad()
    for _ in range(200):
        with mx.autograd.record():
            y = getattr(mx.nd.image, f"random_flip_{name}")(x)
        y.backward(y.detach())
        is_flipped = np.array_equal(y.asnumpy(), np.flip(pixels, axis))
        assert is_flipped or np.array_equal(y.asnumpy(), pixels)
        assert np.array_equal(x.grad.asnumpy(), pixels)
        flips += is_flipped
    assert 70 < flips < 130


def draws(op, attrs):
    mx.random.seed(2)
    pixels = mx.nd.array([[[200, 90, 40], [20, 60, 110]]])
    outputs = [getattr(mx.nd.image, op)(pixels, **attrs).asnumpy().ravel() for _ in range(600)]
    return np.mean(outputs, axis=0), np.std(outputs, axis=0)


@pytest.mark.parametrize(
    "op, attrs",
    [
        ("random_brightness", {"min_factor": 0.5, "max_factor": 1.2}),
        ("random_hue", {"min_factor": 0, "max_factor": 0.4}),
        ("random_lighting", {"alpha_std": 0.5}),
        ("random_color_jitter", {"brightness": 0.1, "contrast": 0.4, "saturation": 0, "hue": 0.1}),
    ],
)
def test_random_colours_are_distributed_as_on_stock(op, attrs):
    (mean, spread), (stock_mean, stock_spread) = draws(op, attrs), STOCK.call(draws, op, attrs)
    assert np.all(np.abs(mean - stock_mean) <= 0.25 * stock_spread + 1e-3)
    np.testing.assert_allclose(spread, stock_spread, rtol=0.2, atol=1e-3)


@pytest.mark.parametrize(
    "case, cause",
    [
        (Case("_cvimresize", [(2, 2, 3)], {"w": 2, "h": 2, "interp": 7}), "interp"),
        (Case("_cvimresize", [(2, 2, 3)], {"w": 10**6, "h": 10**6}), "limit"),
        (Case("_cvimresize", [(2, 2)], {"w": 2, "h": 2}), "data"),
        (Case("_cvimresize", [Rand((2, 2, 3), "int32")], {"w": 3, "h": 3}), "int32"),
        (Case("_image_resize", [(0, 2, 3)], {"size": 2}, np_shape=True), "empty"),
        (Case("_image_resize", [(2, 2, 3)], {"size": (1, 2, 3)}), "size"),
        (Case("_cvcopyMakeBorder", [(2, 2, 3)], {**MARGINS, "top": -1}), "top"),
        (Case("_cvcopyMakeBorder", [(2, 2, 3)], {**MARGINS, "type": 5}), "type"),
        (Case("_image_crop", [(4, 4, 3)], {"x": 2, "y": 0, "width": 3, "height": 1}), "width"),
        (Case("_image_crop", [(4, 4, 3)], {"x": -1, "y": 0, "width": 3, "height": 1}), "x"),
        (Case("_image_normalize", [(3, 2, 2)], {"mean": (1, 2)}), "mean"),
        (Case("_image_normalize", [(3, 2, 2)], {"std": ()}), "std"),
        (Case("_image_adjust_lighting", [(2, 2, 3)], {"alpha": (1, 2)}), "alpha"),
        (Case("_image_random_hue", [(2, 2, 2)], factor(1)), "channels"),
    ],
    ids=str,
)
def test_bad_input_is_refused(case, cause):
    check_refused(case, case.op, cause)
