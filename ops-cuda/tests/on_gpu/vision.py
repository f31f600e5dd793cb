"""Resizing, regions, boxes and the CTC loss."""

import itertools

import mxnet as mx
import numpy as np
from beside_cpu import RANDOM, Fixed, normal, same
from checking import expect_error
from layers import layer
from mxnet import nd

TYPES = ("float32", "float64", "float16")


def boxes(*shape):
    """With whole corners, so that many overlaps are exactly at a threshold."""
    corners = RANDOM.randint(12, size=(*shape, 2))
    return np.concatenate([corners, corners + RANDOM.randint(1, 9, (*shape, 2))], -1)


def detections(*shape):
    classes, scores = RANDOM.randint(-1, 3, (*shape, 1)), RANDOM.randint(-2, 30, (*shape, 1)) / 32
    return np.concatenate([classes, scores, boxes(*shape)], -1)


def check_resizing():
    sizes = [(1, 1), (5, 7), (13, 4), (3, 30)]
    for (height, width), corners in itertools.product(sizes, (True, False)):
        resize = layer(
            nd.contrib.BilinearResize2D, height=height, width=width, align_corners=corners
        )
        same(resize, normal(2, 3, 5, 7))
        same(resize, normal(1, 2, 1, 1))
    for size in sizes:
        same(layer(nd.contrib.AdaptiveAvgPooling2D, output_size=size), normal(2, 3, 5, 7))
    for dtype in TYPES:
        like = layer(nd.contrib.BilinearResize2D, mode="like")
        same(like, normal(1, 2, 4, 3), normal(1, 1, 9, 8), dtype=dtype)
    holed = np.array([[[[1, np.nan, 2], [3, 4, np.inf]]]])
    same(layer(nd.contrib.BilinearResize2D, height=3, width=5), holed)


def check_roi_align():
    regions = [[0, 1, 2, 9, 7], [1, -9, -3, 40, 30], [-1, 0, 0, 5, 5], [1, 3.3, 4, 3.4, 4]]
    far = [[0, -1e6, -1e6, 2e6, 1e6], [1, 90, 90, 99, 99]]
    cases = [{}, {"sample_ratio": 2}, {"aligned": True}, {"position_sensitive": True}]
    for attrs in cases:
        align = layer(nd.contrib.ROIAlign, pooled_size=(2, 3), spatial_scale=0.7, **attrs)
        same(align, normal(2, 12, 6, 9), Fixed(regions))
    align = layer(nd.contrib.ROIAlign, pooled_size=(2, 3), spatial_scale=0.5)
    same(align, normal(2, 2, 6, 9), Fixed(far))
    for dtype in TYPES[1:]:
        same(align, normal(2, 2, 6, 9), Fixed(regions, dtype), dtype=dtype)
    refused = {
        "row 0 of rois is not finite": [0, 0, np.nan, 1, 1],
        "is for image 2, but data has 2": [2, 0, 0, 1, 1],
        "row 0 of rois has a negative size": [0, 3, 0, 1, 1],
        "row 0 of rois needs more than 4194304 samples": [0, 0, 0, 1e30, 1],
    }
    for message, region in refused.items():
        with mx.gpu(), expect_error(f"ROIAlign.*{message}"):
            align(nd.ones((2, 1, 4, 4)), nd.array([region]), aligned=True).asnumpy()


def check_suppression():
    cases = [
        {},
        {"id_index": 0, "overlap_thresh": 0.25},
        {"id_index": 0, "force_suppress": True, "background_id": 1, "valid_thresh": 0.25},
        {"topk": 7, "out_format": "center"},
        {"topk": 0, "in_format": "center"},
        {"in_format": "center", "out_format": "center", "score_index": 0},
    ]
    for attrs in cases:
        same(layer(nd.contrib.box_nms, **attrs), detections(2, 3, 40))
    same(layer(nd.contrib.box_nms, overlap_thresh=0.125), detections(700))
    for dtype in TYPES:
        holed = np.where(normal(20, 6) > 1.5, np.nan, detections(20))
        same(layer(nd.contrib.box_nms, id_index=0), holed, dtype=dtype)
    same(layer(nd.contrib.box_nms), detections(1))


def check_matching():
    for attrs in [{}, {"is_ascend": True}, {"topk": 2}]:
        match = layer(nd.contrib.bipartite_matching, threshold=3, **attrs)
        same(match, RANDOM.randint(9, size=(2, 70, 5)), trains=False)
        same(match, np.where(normal(4, 6) > 1, np.nan, normal(4, 6) + 3), trains=False)
    same(layer(nd.contrib.box_iou), boxes(5), boxes(2, 3), trains=False)


def check_box_coding():
    for attrs in [{"std0": 0.1, "std3": 0.2}, {"format": "corner", "clip": 0.5}]:
        same(layer(nd.contrib.box_decode, **attrs), normal(2, 5, 4), boxes(1, 5))
    samples, matches = Fixed([[1, 0, -1, 1], [0, 1, 1, 0]]), Fixed([[2, -1, 9, 0], [0, 1, 1, 0]])
    anchors = boxes(2, 4) * (samples.values > 0)[..., None]
    operands = samples, matches, anchors, boxes(2, 3), normal(4), normal(4) / 9 + 1
    same(layer(nd.contrib.box_encode), *operands)
    for match in (-1, 3):
        with mx.gpu(), expect_error("out of range", IndexError):
            given = [[1]], [[match]], boxes(1, 1), boxes(1, 3), [0] * 4, [1] * 4
            nd.contrib.box_encode(*map(nd.array, given))[0].asnumpy()


def check_ctc_loss():
    labels = np.array([[1, 2, 2, 3], [3, 1, 0, 0], [0, 0, 0, 0], [1, 1, 1, 1], [2, 0, 0, 0]])
    for dtype in TYPES:
        same(layer(nd.CTCLoss), normal(6, 5, 4) * 3, Fixed(labels), dtype=dtype)
    same(layer(nd.CTCLoss, blank_label="last"), normal(6, 5, 4), Fixed(labels - 1))
    with_lengths = layer(nd.CTCLoss, use_data_lengths=True, use_label_lengths=True)
    lengths = Fixed([6, 3, 0, 5, 0], "int32"), Fixed([3, 3, 0, 2, 1])
    same(with_lengths, normal(6, 5, 4), Fixed(labels), *lengths)
    same(layer(nd.CTCLoss), normal(170, 1, 9), Fixed(RANDOM.randint(1, 9, (1, 140))))
    refused = {
        "label 4 is not one of the 4 classes": ([[4]], [1], [1]),
        "data_lengths has 3, outside 0 to 2": ([[1]], [3], [1]),
        "label_lengths has -1, outside 0 to 1": ([[1]], [1], [-1]),
    }
    for message, (label, *lengths) in refused.items():
        with mx.gpu(), expect_error(f"CTCLoss.*{message}"):
            given = nd.array(label), nd.array(lengths[0], dtype="int32"), nd.array(lengths[1])
            with_lengths(nd.ones((2, 1, 4)), *given).asnumpy()
