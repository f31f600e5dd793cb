"""Lists the operators that export."""

from __future__ import annotations

import contextlib
import itertools

import mxnet as mx

from ...registry import operator_handle
from .calls import flatten, is_primitive
from .converters import CONVERTERS
from .formulas import PRIMITIVES
from .host import Description, Spec, describe
from .user_converters import registered

# Parts show only in a call, and these refuse one without parameters or with arbitrary shapes.
_PARTICULAR = {
    "BatchNorm_v1", "Convolution_v1", "GridGenerator", "GroupNorm", "Pooling_v1", "SVMOutput",
    "SpatialTransformer", "_CachedOp", "_contrib_BatchNormWithReLU",
    "_contrib_DeformableConvolution", "_contrib_ModulatedDeformableConvolution",
    "_contrib_SyncBatchNorm", "_contrib_box_decode", "_contrib_box_iou", "_eye", "_full",
    "_image_crop", "_linspace", "_np_moveaxis", "_np_roll", "_npi_arange", "_npi_broadcast_to",
    "_npi_einsum", "_npi_full_like", "_npi_norm", "_npi_ones", "_npi_pad", "_npi_tensordot",
    "_npi_tensordot_int_axes", "_npi_zeros", "_npi_bitwise_not", "_npi_boolean_mask_assign_scalar",
    "_npi_boolean_mask_assign_tensor", "amp_multicast",
}  # fmt: skip


def supported_operators() -> list[str]:
    named = {name for name in (*CONVERTERS, *_PARTICULAR, *registered()) if operator_handle(name)}
    return sorted(
        named.union(filter(_has_exportable_parts, mx.operator.get_all_registered_operators()))
    )


def _has_exportable_parts(operator: str) -> bool:
    for count, shape in itertools.product((1, 2, 3), [(2, 2), (2, 2, 2, 2)]):
        with contextlib.suppress(mx.MXNetError):
            call = describe(operator, {}, [Spec(shape, "float32")] * count)
            return all(_is_exportable(part.call) for part in flatten(call).parts)
    return False


def _is_exportable(call: Description) -> bool:
    used = {term["primitive"] for term in call.formula["terms"]} if call.formula else set()
    return is_primitive(call) and used <= {"INPUT", "CONSTANT", *PRIMITIVES}
