"""Anchors, and non-maximum suppression with MXNet's fixed shapes."""

from __future__ import annotations

import math

import numpy as np

from ..value import Value, product
from .registry import Call, converter

Floats = tuple[float, ...]


def _corners(centres: Value, sizes: Value) -> Value:
    return centres.graph.concat([centres - sizes * 0.5, centres + sizes * 0.5], -1)


def _halves(boxes: Value) -> tuple[Value, Value]:
    return boxes.slice(-1, 0, 2), boxes.slice(-1, 2, 4)


def _centres_and_sizes(boxes: Value) -> tuple[Value, Value]:
    low, high = _halves(boxes)
    return (low + high) * 0.5, high - low


def _moved(centres: Value, sizes: Value, offsets: Value) -> Value:
    shifts, growths = _halves(offsets)
    return _corners(shifts * sizes + centres, growths.apply("Exp") * sizes)


def _rows_at(rows: Value, indices: Value) -> Value:
    """From (batch, rows, numbers), at indices of (batch, count)."""
    return rows.take_along(indices.unsqueeze(2).expand([rows.dim(2)]), 1)


def _best(rows: Value, scores: Value, is_valid: Value, limit: int) -> tuple[Value, Value]:
    """The `limit` best rows, with the valid ones first, and which of them are valid."""
    count = rows.graph.minimum(rows.dim(1), limit) if limit > 0 else rows.dim(1)
    order = is_valid.select(scores, -math.inf).top(count)[1]
    return _rows_at(rows, order), is_valid.take_along(order, 1)


def _countdown(flags: Value) -> Value:
    """Scores that fall along each list, and are 0 where the flag is not set."""
    count = flags.dim(1)
    return flags.select((count - flags.graph.arange(count)).cast("float32"), 0)


def _packed(rows: Value, is_kept: Value) -> Value:
    """The kept rows in their order, and then rows of -1."""
    ranks, order = _countdown(is_kept).top(rows.dim(1))
    return (ranks > 0).unsqueeze(2).select(_rows_at(rows, order), -1)


def _survivors(boxes: Value, is_valid: Value, classes: Value | None, threshold: float) -> Value:
    """Which sorted boxes overlap no earlier survivor of their class by more than `threshold`."""
    graph, boxes = boxes.graph, boxes.cast("float32")
    if threshold < 0:
        boxes, threshold = graph.constant([0, 0, 1, 1], "float32").expand(boxes.dims), 0.5
    # ONNX would swap the corners of an inverted box, which to MXNet is empty.
    low, high = _halves(boxes)
    boxes = graph.concat([low, high.maximum(low)], 2)
    scores = _countdown(is_valid).unsqueeze(1)
    if classes is not None:
        # ONNX wants a row of scores for each class. Only those that occur get one.
        classes = is_valid.select(classes, 0).cast("int64")
        occurring = classes.flatten().apply("Unique", shape=(None,))
        scores = classes.unsqueeze(1).equals(occurring.along(1, 3)).select(scores, 0)
    limits = [graph.constant([it], "float32") for it in (min(threshold, 1), 0.5)]
    chosen = boxes.apply(
        "NonMaxSuppression", scores, graph.vector([boxes.dim(1)]), *limits, shape=(None, 3)
    )
    places = chosen.take(0, 1) * boxes.dim(1) + chosen.take(2, 1)
    zeros, ones = graph.full([is_valid.size], 0, "int32"), graph.full(places.dims, 1, "int32")
    return zeros.apply("ScatterElements", places, ones).reshape(is_valid.dims) > 0


@converter("_contrib_box_nms")
def suppress(
    call: Call,
    data: Value,
    *,
    overlap_thresh: float,
    valid_thresh: float,
    topk: int,
    coord_start: int,
    score_index: int,
    id_index: int,
    background_id: int,
    force_suppress: bool,
    in_format: str,
    out_format: str,
) -> Value:
    *lists, count, width = data.dims

    def boxes_of(rows: Value) -> Value:
        own = rows.slice(2, coord_start, coord_start + 4)
        return _corners(*_halves(own)) if in_format == "center" else own

    def formatted(rows: Value) -> Value:
        if in_format == out_format:
            return rows
        own = [boxes_of(rows)] if out_format == "corner" else _centres_and_sizes(boxes_of(rows))
        before, after = rows.slice(2, 0, coord_start), rows.slice(2, coord_start + 4)
        return call.graph.concat([it for it in (before, *own, after) if it.shape[2] != 0], 2)

    rows = data.widened().reshape([product(lists), count, width])
    if topk == 0:
        return formatted(rows).reshape(data.dims)
    scores = rows.take(score_index, 2)
    is_valid = scores > valid_thresh
    if id_index >= 0:
        is_valid &= ~rows.take(id_index, 2).equals(background_id)
    rows, is_valid = _best(rows, scores, is_valid, topk)
    classes = None if force_suppress or id_index < 0 else rows.take(id_index, 2)
    kept = _packed(formatted(rows), _survivors(boxes_of(rows), is_valid, classes, overlap_thresh))
    return kept.pad([(0, count - kept.dim(1)), (0, 0)], -1).reshape(data.dims)


@converter("_contrib_MultiBoxPrior")
def anchors(
    call: Call,
    data: Value,
    *,
    sizes: Floats,
    ratios: Floats,
    clip: bool,
    steps: Floats,
    offsets: Floats,
) -> Value:
    graph, (rows, columns) = call.graph, data.dims[2:4]
    height, width = (graph.value(length, "float32") for length in (rows, columns))
    down, across = steps if min(steps) > 0 else (1 / height, 1 / width)
    y = (graph.arange(rows, "float32") + offsets[0]) * down
    x = (graph.arange(columns, "float32") + offsets[1]) * across
    pairs = [(size, ratios[0]) for size in sizes] + [(sizes[0], ratio) for ratio in ratios[1:]]
    size, root = (
        graph.constant([it[0] for it in pairs], "float32"),
        np.sqrt([it[1] for it in pairs]),
    )
    extents = graph.stack([size * height / width * root, size / root], 1)
    boxes = _corners(_pixel_centres(x, y), extents).reshape([1, rows * columns * len(pairs), 4])
    return boxes.clip(0, 1) if clip else boxes


def _pixel_centres(x: Value, y: Value) -> Value:
    """As (rows, columns, 1, 2)."""
    dims = [y.size, x.size, 1]
    return x.graph.stack([x.along(1, 3).expand(dims), y.along(0, 3).expand(dims)], 3)


@converter("_contrib_MultiBoxDetection")
def detect(
    call: Call,
    scores: Value,
    offsets: Value,
    anchor: Value,
    *,
    clip: bool,
    threshold: float,
    background_id: int,
    nms_threshold: float,
    force_suppress: bool,
    variances: Floats,
    nms_topk: int,
) -> Value:
    graph, scores, (batch, _, count) = call.graph, scores.widened(), scores.dims
    if background_id >= 0:
        others = [scores.slice(1, 0, background_id), scores.slice(1, background_id + 1)]
        scores = graph.concat([part for part in others if part.shape[1] != 0], 1)
    best, classes = scores.reduce("Max", [1]), scores.apply("ArgMax", axis=1, keepdims=False)
    offsets = offsets.widened().reshape([batch, count, 4]) * np.array(variances)
    boxes = _moved(*_centres_and_sizes(anchor.widened()), offsets)
    first = graph.stack([classes.cast(best.dtype), best], 2)
    rows = graph.concat([first, boxes.clip(0, 1) if clip else boxes], 2)
    is_valid = (best >= threshold) & (best > -1)
    in_order = _packed(rows, is_valid)
    if not 0 < nms_threshold <= 1:
        return in_order
    rows, is_valid = _best(rows, best, is_valid, nms_topk)
    # An overlap that equals the threshold suppresses too.
    most = float(np.nextafter(np.float32(nms_threshold), np.float32(0)))
    is_kept = _survivors(
        rows.slice(2, 2), is_valid, None if force_suppress else rows.take(0, 2), most
    )
    # A dropped row loses only its class, and those after `nms_topk` stay unsorted.
    is_class = np.arange(6) == 0
    rows = (is_valid.unsqueeze(2) & (is_kept.unsqueeze(2) | ~is_class)).select(rows, -1)
    rest = graph.constant(is_class).select(-1, in_order.slice(1, rows.dim(1)))
    joined = rows if rest.shape[1] == 0 else graph.concat([rows, rest], 1)
    return joined.reshape([batch, count, 6])


@converter("_contrib_Proposal", "_contrib_MultiProposal", ignores="output_score")
def propose(
    call: Call,
    scores: Value,
    offsets: Value,
    info: Value,
    *,
    rpn_pre_nms_top_n: int,
    rpn_post_nms_top_n: int,
    threshold: float,
    rpn_min_size: int,
    scales: Floats,
    ratios: Floats,
    feature_stride: int,
    iou_loss: bool,
) -> list[Value]:
    graph, (batch, _, height, width) = call.graph, scores.dims
    sizes = graph.constant(_proposal_sizes(scales, ratios, feature_stride), "float32")
    count, info = sizes.dim(0), info.widened().reshape([batch, 1, 1, 1, 3])
    x, y = (graph.arange(length, "float32") for length in (width, height))
    pixels = _pixel_centres(x, y)
    centres = pixels * feature_stride + (feature_stride - 1) / 2
    offsets = offsets.widened().move_axis(1, -1).reshape([batch, height, width, count, 4])
    boxes = _corners(centres, sizes) + offsets if iou_loss else _moved(centres, sizes, offsets)
    # A box here includes its last row and column of pixels.
    outwards, image = np.array([-1, -1, 1, 1]), info.take([1, 0], 4)
    boxes = (boxes - outwards * 0.5).minimum(graph.concat([image, image], 4) - 1).maximum(0)
    least = info.slice(4, 2) * rpn_min_size
    is_small = (_centres_and_sizes(boxes)[1] + 1).reduce("Min", [4], keepdims=True) < least
    boxes = is_small.select(boxes + least * (outwards * 0.5), boxes)
    is_padding = (pixels - (image / feature_stride).apply("Floor")).reduce(
        "Max", [4], keepdims=True
    ) >= 0
    scores = scores.widened().slice(1, count).move_axis(1, -1).unsqueeze(4)
    rows = graph.concat([(is_small | is_padding).select(-1, scores), boxes], 4)
    rows = rows.reshape([batch, height * width * count, 5])
    everywhere = graph.full(rows.dims[:2], True, "bool")
    rows, everywhere = _best(rows, rows.take(0, 2), everywhere, rpn_pre_nms_top_n)
    is_kept = _survivors(rows.slice(2, 1) + outwards * 0.5, everywhere, None, threshold)
    # If there are too few, they are repeated.
    places = graph.arange(rpn_post_nms_top_n) % is_kept.cast("int64").reduce(
        "Sum", [1], keepdims=True
    )
    rows = _rows_at(_packed(rows, is_kept), places).reshape([batch * rpn_post_nms_top_n, 5])
    images = (graph.arange(rows.dim(0)) // rpn_post_nms_top_n).cast(rows.dtype).unsqueeze(1)
    return [graph.concat([images, rows.slice(1, 1)], 1), rows.slice(1, 0, 1)]


def _proposal_sizes(scales: Floats, ratios: Floats, stride: int) -> list[tuple[float, float]]:
    """The width and height of each anchor."""
    sizes = []
    for ratio in np.array(ratios, "float32"):
        width = math.floor(math.sqrt(math.floor(np.float32(stride**2) / ratio)) + 0.5)
        height = math.floor(np.float32(width) * ratio + 0.5)
        sizes += [(width * scale, height * scale) for scale in scales]
    return sizes
