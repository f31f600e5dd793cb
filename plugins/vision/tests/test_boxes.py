"""The operators on bounding boxes, against stock."""

import mxnet as mx
import numpy as np
import pytest

from support import Case, Rand, check, check_refused, check_signature

RNG = np.random.default_rng(0)


def boxes(*shape):
    start = RNG.uniform(0, 0.6, (*shape, 2))
    return np.concatenate([start, start + RNG.uniform(0.1, 0.5, start.shape)], -1).astype("float32")


def detections(*shape, dtype="float32"):
    """Rows of (class, score, box). Some scores are equal."""
    heads = [RNG.integers(-1, 3, (*shape, 1)), RNG.integers(-3, 30, (*shape, 1)) / 32]
    return np.concatenate([*heads, boxes(*shape)], -1).astype(dtype)


def nms(data, expect=None, **attrs):
    return Case("_contrib_box_nms", [data], attrs, grad=not expect, expect=expect)


def matching(data, expect=None, **attrs):
    return Case("_contrib_bipartite_matching", [data], attrs, grad=not expect, expect=expect)


def encoded(samples, matches, anchors, refs, means, stds):
    matched = np.take_along_axis(refs, matches.astype(int)[..., None], 1)
    sizes, own_sizes = (x[..., 2:] - x[..., :2] for x in (anchors, matched))
    shifts = (matched[..., :2] - anchors[..., :2] + (own_sizes - sizes) / 2) / sizes
    offsets = (np.concatenate([shifts, np.log(own_sizes / sizes)], -1) - means) / stds
    mask = (samples[..., None] > 0.5) * np.ones_like(offsets)
    return offsets * mask, mask


def encode(matches, expect=None):
    inputs = [[[1, -1, 0], [1, 1, 0]], matches, boxes(2, 3), boxes(2, 4), (4,), Rand((4,), low=0.5)]
    return Case(
        "_contrib_box_encode", inputs, grad=[2, 3, 4, 5] if expect else False, expect=expect
    )


def detection(**attrs):
    inputs = [Rand((2, 4, 60), low=0), (2, 240), boxes(1, 60)]
    return Case("_contrib_MultiBoxDetection", inputs, attrs, grad=False)


def overlaps(lhs, rhs):
    lhs = lhs[..., None, :]
    sides = np.minimum(lhs[..., 2:], rhs[:, 2:]) - np.maximum(lhs[..., :2], rhs[:, :2])
    common = sides.clip(0).prod(-1)
    return common / (sum((x[..., 2:] - x[..., :2]).prod(-1) for x in (lhs, rhs)) - common)


def decoded(offsets, anchors):
    centres = offsets[..., :2] * anchors[..., 2:] + anchors[..., :2]
    halves = np.exp(offsets[..., 2:].clip(max=0.25)) * anchors[..., 2:] / 2
    return np.concatenate([centres - halves, centres + halves], -1)


def target(**attrs):
    labels = np.concatenate([RNG.integers(0, 3, (3, 4, 1)), boxes(3, 4)], -1).astype("float32")
    labels[1, 2:], labels[2] = -1, -1
    return Case("_contrib_MultiBoxTarget", [boxes(1, 90), labels, (3, 4, 90)], attrs, grad=[2])


def proposal(info, op="_contrib_MultiProposal", **attrs):
    inputs = [Rand((len(info), 12, 5, 6), low=0), (len(info), 24, 5, 6), info]
    attrs = {"scales": (1, 2.5), "rpn_post_nms_top_n": 20, "rpn_min_size": 8, **attrs}
    return Case(op, inputs, attrs, atol=1e-4)


def constant(*outputs):
    return lambda *_: [np.float32(output) for output in outputs]


TWO_ANCHORS = [[[0, 0, 0.5, 0.5], [0.5, 0.5, 1, 1]]]

CASES = [
    nms(detections(2, 3, 80)),
    nms(detections(2, 200), id_index=0, overlap_thresh=0.7, background_id=1, valid_thresh=0.2),
    nms(detections(50, dtype="float64"), id_index=0, force_suppress=True, topk=20),
    nms(detections(2, 30), out_format="center"),
    nms(detections(2, 30), in_format="center"),
    nms(detections(2, 5), topk=0),
    nms(detections(2, 5), valid_thresh=5),
    # Stock leaves a box that starts left of the image in the old format.
    nms([[0, 1, -2, 0, 4, 2]], constant([[0, 1, 1, 1, 6, 2]]), out_format="center"),
    nms([[0, np.nan, 0, 0, 1, 1], [0, 1, 0, 0, 1, 1]], constant([[0, 1, 0, 0, 1, 1], [-1] * 6])),
    Case("_contrib_box_iou", [boxes(2, 3), boxes(5)], grad=False),
    Case("_contrib_box_iou", [boxes(2, 3), boxes(5)], expect=overlaps),
    Case("_contrib_box_iou", [(7, 4), (6, 4)], {"format": "center"}, grad=False),
    matching((2, 5, 3), threshold=0.1),
    matching(Rand((4, 6), "float64", whole=True), threshold=7, is_ascend=True),
    # Stock makes one match more than `topk`.
    matching([[1, 0], [0, 2]], constant([-1, 1], [-1, 1]), threshold=0, topk=1),
    encode([[0, 1, 2], [3, 0, 1]]),
    encode([[0, 1, 2], [3, 3, 1]], encoded),
    Case(
        "_contrib_box_decode",
        [(2, 5, 4), boxes(1, 5)],
        {"std0": 0.1, "std3": 2, "clip": 0.3},
        grad=False,
    ),
    Case(
        "_contrib_box_decode", [(2, 5, 4), boxes(1, 5)], {"format": "corner", "std1": 3}, grad=False
    ),
    Case("_contrib_box_decode", [(2, 5, 4), boxes(1, 5)], {"clip": 0.25}, expect=decoded),
    Case("_contrib_MultiBoxPrior", [(2, 1, 3, 5)], {"sizes": (0.3, 0.9), "ratios": (2, 1, 0.3)}),
    Case(
        "_contrib_MultiBoxPrior",
        [(1, 1, 3, 2)],
        {"steps": (0.2, 0.4), "offsets": (0, 1), "clip": 1},
    ),
    detection(threshold=0.6),
    detection(force_suppress=True, nms_topk=25, clip=False, variances=(1, 2, 0.5, 1)),
    detection(nms_threshold=-1, threshold=0.8),
    # Stock ignores `background_id` and, on a CPU, `minimum_negative_samples`.
    Case(
        "_contrib_MultiBoxDetection",
        [[[[0.25, 0], [0.75, 1]]], np.zeros((1, 8), "float32"), TWO_ANCHORS],
        {"background_id": 1},
        grad=False,
        expect=constant([[[0, 0.25, 0, 0, 0.5, 0.5], [-1] * 6]]),
    ),
    Case(
        "_contrib_MultiBoxTarget",
        [TWO_ANCHORS, [[[2, 0, 0, 0.5, 0.5]]], (1, 3, 2)],
        {"negative_mining_ratio": 0.1, "minimum_negative_samples": 5},
        grad=False,
        expect=constant([[0] * 8], [[1] * 4 + [0] * 4], [[3, 0]]),
    ),
    target(),
    target(negative_mining_ratio=2, negative_mining_thresh=0.4, ignore_label=-7),
    target(overlap_threshold=-1, variances=(1, 2, 3, 4)),
    proposal([[80, 96, 1], [50, 70, 1.5]], output_score=True),
    proposal([[80, 96, 1]], "_contrib_Proposal", iou_loss=True, threshold=0.3),
    proposal([[80, 96, 1]], "_contrib_Proposal", rpn_pre_nms_top_n=7, output_score=True),
]

REFUSED = [
    (nms((3, 5)), "coord_start"),
    (nms((3, 6), score_index=3), "score_index"),
    (nms((3, 6), id_index=6), "id_index"),
    (nms((6,)), "dimensions"),
    (Case("_contrib_box_iou", [(2, 4), (2, 5)]), "rhs"),
    (encode([[4, 1, 2], [3, 0, 1]]), "matches"),
    (encode([[0, 1, 2], [np.nan, 0, 1]]), "matches"),
    (Case("_contrib_box_decode", [(2, 5, 4), (1, 4, 4)]), "anchors"),
    (Case("_contrib_MultiBoxPrior", [(1, 1, 2, 2)], {"sizes": ()}), "sizes"),
    (detection(variances=(1, 1)), "variances"),
    (Case("_contrib_MultiBoxTarget", [(1, 3, 4), (2, 2, 4), (2, 3, 3)]), "label"),
    (proposal([[800, 96, 1]]), "im_info"),
    (proposal([[np.nan, 96, 1]]), "im_info"),
    (proposal([[80, 96, 1]], scales=(1,)), "cls_prob"),
    (proposal([[80, 96, 1]] * 2, "_contrib_Proposal"), "cls_prob"),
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


def test_detections_can_be_a_loss_of_weight_zero_only():
    def gradient(weight):
        scores, *rest = map(mx.nd.array, detection().arrays())
        scores.attach_grad()
        with mx.autograd.record():
            loss = mx.nd.contrib.MultiBoxDetection(scores, *rest) * weight
        loss.backward()
        return scores.grad.asnumpy()

    assert not gradient(0).any()
    with pytest.raises(mx.MXNetError, match="gradient of MultiBoxDetection"):
        gradient(1)
