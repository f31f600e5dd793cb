"""Pooling regions of interest to one size."""

from __future__ import annotations

from ..formulas import PRIMITIVES
from ..value import Value
from .registry import Call, Ints, converter


@converter("_contrib_ROIAlign")
def align_regions(
    call: Call,
    data: Value,
    rois: Value,
    *,
    pooled_size: Ints,
    spatial_scale: float,
    sample_ratio: int,
    position_sensitive: bool,
    aligned: bool,
) -> Value:
    data, rois, (height, width) = data.widened(), rois.widened(), pooled_size
    images = rois.take(0, 1)
    out = data.apply(
        "RoiAlign",
        rois.slice(1, 1),
        images.maximum(0).cast("int64"),
        coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
        output_height=height,
        output_width=width,
        sampling_ratio=max(sample_ratio, 0),
        spatial_scale=spatial_scale,
    )
    if position_sensitive:
        count, channels, bins = out.dim(0), out.dim(1) // (height * width), height * width
        own = out.reshape([count, channels, bins * bins]).slice(2, 0, None, bins + 1)
        out = own.reshape([count, channels, height, width])
    return (images > -1).along(0, 4).select(out, 0)


@converter("ROIPooling")
def pool_regions(
    call: Call, data: Value, rois: Value, *, pooled_size: Ints, spatial_scale: float
) -> Value:
    data, rois = data.widened(), rois.widened()
    images = rois.slice(1, 0, 1)
    exists: Value = (images > -1) & (images < data.dim(0))
    rois = call.graph.concat([exists.select(images, 0), rois.slice(1, 1)], 1)
    out = data.apply("MaxRoiPool", rois, pooled_shape=pooled_size, spatial_scale=spatial_scale)
    return exists.along(0, 4).select(out, 0)


@converter("_contrib_PSROIPooling")
def pool_parts(
    call: Call,
    data: Value,
    rois: Value,
    *,
    spatial_scale: float,
    output_dim: int,
    pooled_size: int,
    group_size: int,
) -> Value:
    """Each bin's sum comes from a summed-area table, which needs float64 not to cancel."""
    graph, rois, groups = call.graph, rois.widened(), group_size or pooled_size
    table = data.cast("float64").pad([(1, 0), (1, 0)])
    for axis in (2, 3):
        table = table.apply("CumSum", graph.constant(axis, "int64"))
    corners, bins = PRIMITIVES["ROUND"](rois), graph.arange(pooled_size, rois.dtype)
    # Where the bins start and stop. They broadcast to (regions, channels, rows, columns).
    edges = []
    for axis, column in [(2, 2), (3, 1)]:
        start = corners.take(column, 1).along(0, 4) * spatial_scale
        stop = (corners.take(column + 2, 1).along(0, 4) + 1) * spatial_scale
        step, places = (stop - start).maximum(0.1) / pooled_size, bins.along(axis, 4)
        sides = (places * step + start).apply("Floor"), ((places + 1) * step + start).apply("Ceil")
        edges.append([side.clip(0, data.dim(axis)).cast("int64") for side in sides])
    (top, bottom), (left, right) = edges
    images, parts = rois.take(0, 1).along(0, 4), graph.arange(pooled_size) * groups // pooled_size
    channels = images.maximum(0).cast("int64") * output_dim + graph.arange(output_dim).along(1, 4)
    planes = (channels * groups + parts.along(2, 4)) * groups + parts.along(3, 4)

    def at(row: Value, column: Value) -> Value:
        return table.flatten().take((planes * table.dim(2) + row) * table.dim(3) + column)

    sums = at(bottom, right) - at(top, right) - at(bottom, left) + at(top, left)
    means = sums / ((bottom - top) * (right - left)).maximum(1)
    return (images > -1).select(means, 0)
