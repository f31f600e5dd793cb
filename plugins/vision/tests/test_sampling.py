"""The operators that pool, sample and resize images, against stock or, where it fails, NumPy."""

import dataclasses

import mxnet as mx
import numpy as np
import pytest

from support import Case, Rand, assert_close, check, check_refused, check_signature

IMAGES = (2, 11, 7, 9)
ROIS = [
    [0, 1.3, 2.1, 13.2, 9.7],
    [1, -4.4, -3.2, 25.1, 30.3],
    [1, 6.2, 6.4, 6.9, 7.3],
    [0, 40, 40, 50, 50],
]
ROTATED = [[0, 8.3, 6.1, 9.2, 5.7, 30], [1, 2.4, 3.2, 25.1, 0.3, -100]]
BINS = {"pooled_size": (3, 2), "spatial_scale": 0.5}


def pooled(op, rois=ROIS, data=IMAGES, dtype="float32", **attrs):
    return Case(op, [Rand(data, dtype), np.array(rois, dtype)], {**BINS, **attrs}, grad=[0])


def align(rois=ROIS, **options):
    return pooled("_contrib_ROIAlign", rois, **options)


def sensitive(op="_contrib_PSROIPooling", rois=ROIS, trans=None, **attrs):
    attrs = {"pooled_size": 3, "output_dim": 4, **attrs}
    case = pooled(op, rois, (2, 4 * attrs.get("group_size", 3) ** 2, 7, 9), **attrs)
    return dataclasses.replace(case, inputs=[*case.inputs, trans], grad=[0, 2]) if trans else case


def shifted_parts(trans, **attrs):
    attrs = {"group_size": 2, "trans_std": 0.3, "no_trans": not trans, **attrs}
    return sensitive("_contrib_DeformablePSROIPooling", trans=trans, **attrs)


def deformable(out, channels=4, modulated=False, parts=1, dtype="float32", size=(5, 6), **attrs):
    attrs = {"kernel": (3, 2), "num_filter": 4, "num_deformable_group": parts, **attrs}
    shapes = [(2, channels, *size), (2, 12 * parts, *out)] + [(2, 6 * parts, *out)] * modulated
    shapes += [(4, channels // attrs.get("num_group", 1), 3, 2), (4,)][
        : 2 - attrs.get("no_bias", 0)
    ]
    op = "_contrib_" + "Modulated" * modulated + "DeformableConvolution"
    return Case(op, [Rand(shape, dtype) for shape in shapes], attrs, atol=1e-4)


def modulated_by_numpy(data, offset, mask, weight, bias):
    """For a kernel of 3 by 2 without padding. A pixel's weight is a tent around it."""
    rows, columns = np.indices(offset.shape[2:])
    taps = np.indices((3, 2)).reshape(2, 6, 1, 1)
    places = [offset[:, 0::2] + taps[0] + rows, offset[:, 1::2] + taps[1] + columns]
    down, across = (
        np.maximum(0, 1 - abs(place[..., None] - np.arange(length)))
        for place, length in zip(places, data.shape[2:], strict=True)
    )
    read = np.einsum("nchw,nkijh,nkijw,nkij->nckij", data, down, across, mask)
    return np.einsum("fck,nckij->nfij", weight.reshape(4, -1, 6), read) + bias[:, None, None]


def resize(*inputs, **attrs):
    return Case("_contrib_BilinearResize2D", inputs or [IMAGES], attrs, grad=[0])


def correlation(dtype="float32", **attrs):
    return Case("Correlation", [Rand((2, 3, 7, 9), dtype)] * 2, attrs)


def without_gradient(case):
    return dataclasses.replace(case, grad=False)


AFFINE = {"transform_type": "affine", "target_shape": (4, 5)}

CASES = [
    pooled("ROIPooling", [*ROIS, [-1, 0, 0, 5, 5], [2, 0, 0, 5, 5]]),
    Case("ROIPooling", [Rand(IMAGES, "float64", high=3, whole=True), np.array(ROIS)], BINS),
    align(),
    align(sample_ratio=2, aligned=True, dtype="float64"),
    align(ROIS * 20, data=(2, 12, 7, 9), position_sensitive=True, sample_ratio=3),
    without_gradient(pooled("_contrib_RROIAlign", ROTATED)),
    without_gradient(pooled("_contrib_RROIAlign", ROTATED, dtype="float64", sampling_ratio=2)),
    sensitive(),
    sensitive(group_size=2, dtype="float64"),
    shifted_parts(None, sample_per_part=3),
    shifted_parts((4, 2, 3, 3), sample_per_part=2),
    shifted_parts((4, 4, 2, 2), part_size=2),
    Case("BilinearSampler", [IMAGES, Rand((2, 2, 4, 5), low=-1.5, high=1.5)]),
    Case("BilinearSampler", [Rand((1, 20, 3, 4), "float64"), Rand((1, 2, 40, 30), "float64")]),
    Case("GridGenerator", [(3, 6)], AFFINE),
    Case("GridGenerator", [(2, 2, 3, 5)], {"transform_type": "warp"}),
    Case("SpatialTransformer", [IMAGES, (2, 6)], {**AFFINE, "sampler_type": "bilinear"}, atol=1e-4),
    deformable((3, 5), channels=10),
    deformable((3, 6), parts=2, num_group=2, stride=(2, 1), pad=(1, 1), dilate=(1, 2), no_bias=1),
    without_gradient(deformable((5, 4), modulated=True, parts=2, stride=(1, 2), pad=(1, 1))),
    dataclasses.replace(
        deformable((2, 2), 2, modulated=True, dtype="float64", size=(4, 3)),
        expect=modulated_by_numpy,
    ),
    resize(height=15, width=4),
    resize(Rand(IMAGES, "float64"), height=3, width=20, align_corners=False),
    resize(height=1, width=9),
    resize((1, 2, 40, 30), height=19, width=33),
    resize((3, 30, 3, 3), height=2, width=4),
    resize(scale_height=1.5, scale_width=0.7),
    resize((1, 2, 5, 6), scale_height=2, scale_width=1.5, mode="odd_scale"),
    resize(IMAGES, (2, 1, 4, 12), mode="like"),
    *[resize((1, 2, 5, 6), mode=f"to_{a}_{b}") for a in ("even", "odd") for b in ("down", "up")],
    *[
        Case("_contrib_AdaptiveAvgPooling2D", [IMAGES], {"output_size": size})
        for size in [(), (3,), (10, 4)]
    ],
    correlation(),
    correlation(kernel_size=3, max_displacement=3, stride1=2, stride2=2, pad_size=2),
    correlation("float64", max_displacement=2, pad_size=2, is_multiply=False, stride1=3),
]
CASES[-1] = dataclasses.replace(CASES[-1], rtol=1e-6)

REFUSED = [
    (align([[2, 0, 0, 1, 1]]), "image 2"),
    (align([[0, np.nan, 0, 1, 1]]), "finite"),
    (align([[0, 0, 0, 1e30, 1]]), "samples"),
    (align(sample_ratio=2**31 - 1), "samples"),
    (align([[0, 5, 0, 1, 1]], aligned=True), "negative"),
    (align(position_sensitive=True), "channels"),
    (align(ROTATED), "rois"),
    (align(pooled_size=(2,)), "pooled_size"),
    (pooled("_contrib_RROIAlign", [[0, 1, 1, 1e5, 1e5, 0]]), "samples"),
    (pooled("ROIPooling", [[0, np.inf, 0, 1, 1]]), "finite"),
    (sensitive(rois=[[7, 0, 0, 1, 1]]), "image 7"),
    (sensitive(output_dim=5), "data"),
    (shifted_parts((4, 6, 3, 3)), "trans"),
    (Case("BilinearSampler", [IMAGES, (3, 2, 4, 4)]), "grid"),
    (Case("GridGenerator", [(3, 6)], {"transform_type": "affine"}), "target_shape"),
    (deformable((3, 4)), "offset"),
    (deformable((3, 5), parts=3), "num_deformable_group"),
    (resize(scale_height=0.01, scale_width=1), "pixel"),
    (resize(mode="odd_scale"), "scale_height"),
    (Case("_contrib_AdaptiveAvgPooling2D", [IMAGES], {"output_size": (1, 2, 3)}), "output_size"),
    (correlation(max_displacement=4), "max_displacement"),
    (correlation(kernel_size=2), "kernel_size"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_case(case):
    check(case)


@pytest.mark.parametrize("op", sorted({case.op for case in CASES}))
def test_signature(op):
    check_signature(op)


@pytest.mark.parametrize(("case", "cause"), REFUSED, ids=str)
def test_refused(case, cause):
    check_refused(case, case.op, cause)


def forward_and_backward(case):
    """The output, and the data's gradient under a head of ones."""
    inputs = [mx.nd.array(array) for array in case.arrays()]
    inputs[0].attach_grad()
    with mx.autograd.record():
        out = getattr(mx.nd.contrib, case.op.removeprefix("_contrib_"))(*inputs, **case.attrs)
    out.backward()
    return out.asnumpy(), inputs[0].grad.asnumpy()


def test_rotated_regions_at_no_angle_have_the_gradient_of_upright_ones():
    rotated = forward_and_backward(pooled("_contrib_RROIAlign", [[1, 8, 6, 10, 7, 0]]))
    assert_close(rotated[1], forward_and_backward(align([[1, 3, 2.5, 13, 9.5]]))[1])


@pytest.mark.parametrize(
    "case",
    [
        align([[-1, 0, 0, 5, 5], [0, -3e38, -3e38, -1e38, 3e38]], sample_ratio=2),
        sensitive(rois=[[-1, 0, 0, 5, 5], [0, 1e30, 1e30, 3e38, 3e38]]),
    ],
    ids=str,
)
def test_padding_and_regions_far_outside_give_zeros(case):
    out, gradient = forward_and_backward(case)
    assert not out.any() and not gradient.any()


def test_places_that_are_absurd_read_zero():
    grid = mx.nd.array([np.nan, 3e38, -np.inf, 0] * 2).reshape(1, 2, 1, 4)
    out = mx.nd.BilinearSampler(mx.nd.ones((1, 1, 3, 3)), grid)
    assert out.asnumpy().ravel().tolist() == [0, 0, 0, 1]


def test_images_can_be_longer_than_16_bits_count():
    out = mx.nd.contrib.BilinearResize2D(mx.nd.array([[[[0, 1]]]]), width=40001)
    assert_close(out.asnumpy().ravel(), np.linspace(0, 1, 40001, dtype="float32"))
