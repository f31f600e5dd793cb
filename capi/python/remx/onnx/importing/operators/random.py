"""Random numbers, from MXNet's own generator."""

from __future__ import annotations

from mxnet import symbol as sym

from ..node import Node, Table
from ..sizes import Symbol

CONVERTERS = Table()


def refuse_seed(node: Node) -> None:
    if node.attribute("seed") is not None:
        raise NotImplementedError("a node cannot have its own seed; use mx.random.seed")


@CONVERTERS("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")
def _random(node: Node) -> Symbol:
    refuse_seed(node)
    node.ignore("dtype")
    if "Normal" in node.op:
        name, options = "normal", {"loc": node.attribute("mean"), "scale": node.attribute("scale")}
    else:
        name, options = "uniform", {"low": node.attribute("low"), "high": node.attribute("high")}
    if node.op.endswith("Like"):
        like = sym.cast(node.symbol(), node.output.dtype)
        return getattr(sym.random, f"{name}_like")(like, **options)
    shape = tuple(node.attribute("shape")) or (1,)
    return getattr(sym.random, name)(shape=shape, dtype=node.output.dtype, **options)


@CONVERTERS("Bernoulli")
def _bernoulli(node: Node) -> Symbol:
    refuse_seed(node)
    node.ignore("dtype")
    return sym.cast(sym.random.uniform_like(node.symbol()) < node.symbol(), node.output.dtype)


@CONVERTERS("Multinomial")
def _multinomial(node: Node) -> Symbol:
    refuse_seed(node)
    node.ignore("dtype")
    probabilities = sym.softmax(node.symbol(), axis=1)
    samples = sym.random.multinomial(probabilities, (node.attribute("sample_size"),), False)
    return sym.cast(sym.reshape(samples, shape=(0, -1)), node.output.dtype)
