"""A converter for each ONNX operator, whatever its opset."""

from . import elementwise, indexing, layers, random, reductions, resize, shapes, windows

CONVERTERS = {
    op: converter
    for family in (elementwise, indexing, layers, random, reductions, resize, shapes, windows)
    for op, converter in family.CONVERTERS.items()
}
