"""Attention in its usual spellings, fused, against the same graphs on the plain kernels."""

import random

import mxnet as mx
import numpy as np
import pytest

from support import PLAIN, assert_close, remx_with
from support.cpu import LEVELS
from support.profiles import profiled

sym = mx.sym
MASKS = ["none", "lengths", "causal", "padding", "bias", "learned", "capped"]
QUADRATIC = {"softmax", "_softmax_gradient", "batch_dot", "_cpu_batched_product"}
MOVES = {"transpose", "SwapAxis", "SliceChannel", "_strided", "_spread", "Concat", "add_n"}


class Attention:
    """Its inputs are `qkv` as (batch, steps, 3 * heads * size), and what its mask needs."""

    def __init__(self, spelling, mask, seed, drops=False, shows_weights=False):
        self.rng = np.random.default_rng(seed)
        pick = random.Random(seed).choice
        self.batch, self.heads, self.size = pick([1, 2]), pick([1, 3]), pick([5, 16, 72])
        self.steps = pick([9, 50, 197])
        self.mask, self.drops, self.shown = mask, drops, []
        shape = (self.batch, self.steps, 3 * self.heads * self.size)
        self.inputs = {"qkv": self.rng.normal(size=shape).astype("f")}
        self.learned = ["qkv"]
        out = getattr(self, spelling)(sym.var("qkv"))
        self.symbol = sym.Group([out, *self.shown[:shows_weights]])

    def given(self, name, values):
        self.inputs[name] = values
        return sym.var(name, dtype=values.dtype)

    def weights(self, scores):
        """From and to (batch, heads, steps, steps)."""
        steps, options = self.steps, {}
        lengths = self.rng.integers(0, steps + 1, (self.batch, self.heads, steps))
        if self.mask == "lengths":
            options = {"length": self.given("lengths", lengths.astype("i")), "use_length": True}
        elif self.mask == "causal":
            visible = self.given("visible", np.tri(steps, dtype="f")[None, None])
            visible = sym.broadcast_axis(visible, (0, 1), (self.batch, self.heads))
            scores = sym.where(visible, scores, sym.ones_like(scores) * -1e18)
        elif self.mask == "padding":
            is_token = np.arange(steps) < 1 + lengths[:, :1, :1, None]
            scores = sym.broadcast_add(
                scores, (1 - self.given("mask", is_token.astype("f"))) * -1e9
            )
        elif self.mask in ("bias", "learned"):
            bias = self.rng.normal(size=(1, self.heads, steps, steps)).astype("f")
            scores, options = (
                sym.broadcast_add(scores, self.given("bias", bias)),
                {"temperature": 2},
            )
            self.learned += ["bias"] * (self.mask == "learned")
        elif self.mask == "capped":
            scores = 3 * sym.tanh(scores / 3)
        self.shown.append(sym.softmax(scores, **options))
        return sym.Dropout(self.shown[0], 0.3) if self.drops else self.shown[0]

    def heads_of(self, qkv):
        return [part.reshape((0, 0, self.heads, -1)) for part in sym.split(qkv, 3, axis=2)]

    def interleaved(self, qkv):
        qkv, heads = sym.swapaxes(qkv, 0, 1), {"heads": self.heads}
        scores = sym.contrib.interleaved_matmul_selfatt_qk(qkv, **heads)
        weights = self.weights(scores.reshape((-4, -1, self.heads, 0, 0))).reshape((-3, 0, 0))
        return sym.contrib.interleaved_matmul_selfatt_valatt(qkv, weights, **heads)

    def batch_dot(self, qkv):
        q, k, v = (x.transpose((0, 2, 1, 3)).reshape((-3, 0, 0)) for x in self.heads_of(qkv))
        scores = sym.batch_dot(sym.contrib.div_sqrt_dim(q), k, transpose_b=True)
        weights = self.weights(scores.reshape((-4, -1, self.heads, 0, 0))).reshape((-3, 0, 0))
        return sym.batch_dot(weights, v).reshape((-4, -1, self.heads, 0, 0)).transpose((0, 2, 1, 3))

    def gemm2(self, qkv):
        qkv = qkv.reshape((0, 0, 3, self.heads, -1)).transpose((2, 0, 3, 1, 4))
        q, k, v = (qkv.slice_axis(0, i, i + 1).reshape((-3, -2)) for i in range(3))
        scores = sym.linalg.gemm2(q, k, transpose_b=True, alpha=0.2)
        return sym.linalg.gemm2(v, self.weights(scores), transpose_a=True, transpose_b=True)

    def matmul(self, qkv):
        q, k, v = (sym.np.swapaxes(x.as_np_ndarray(), 1, 2) for x in self.heads_of(qkv))
        scores = sym.np.matmul(q, sym.np.swapaxes(k, 2, 3)) * 0.25
        weights = self.weights(scores.as_nd_ndarray()).as_np_ndarray()
        return sym.np.swapaxes(sym.np.matmul(weights, v), 1, 2).as_nd_ndarray()

    def einsum(self, qkv):
        q, k, v = (x.as_np_ndarray() for x in self.heads_of(qkv))
        einsum = sym.np._internal.einsum
        scores = einsum(q * 0.25, k, subscripts="bqhd,bkhd->bhqk")
        weights = self.weights(scores.as_nd_ndarray()).as_np_ndarray()
        return einsum(weights, v, subscripts="bhqk,bkhd->bqhd").as_nd_ndarray()

    def step(self):
        """The outputs and the gradients."""
        arrays = {name: mx.nd.array(it, dtype=it.dtype) for name, it in self.inputs.items()}
        gradients = {name: arrays[name].zeros_like() for name in self.learned}
        executor = self.symbol.bind(mx.cpu(), arrays, gradients)
        mx.random.seed(1)
        outputs = executor.forward(is_train=True)
        executor.backward([mx.nd.array(self.rng.normal(size=out.shape)) for out in outputs])
        return [array.asnumpy() for array in (*outputs, *gradients.values())]


SPELLINGS = ["interleaved", "batch_dot", "gemm2", "matmul", "einsum"]


def step(*arguments):
    return Attention(*arguments).step()


def assert_all_close(ours, plain):
    for got, expected in zip(ours, plain, strict=True):
        assert_close(got, expected, rtol=1e-4, atol=2e-5 * np.nanmax(np.abs(expected), initial=1))


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_pass_is_one_kernel_with_the_plain_results(spelling, mask, tmp_path):
    seed = 10 * SPELLINGS.index(spelling) + MASKS.index(mask)
    arguments = (spelling, mask, seed, seed % 2 == 0, seed % 3 == 0)
    runs = []
    calls = profiled(lambda: runs.append(step(*arguments)), tmp_path)
    assert_all_close(runs[1], PLAIN.call(step, *arguments))
    assert calls["_cpu_attention"] == 2
    assert not (QUADRATIC | MOVES) & set(calls), calls


@pytest.mark.parametrize("level", LEVELS)
def test_each_instruction_set_agrees(level):
    arguments = ("batch_dot", "causal", 5, True)
    assert_all_close(remx_with(REMX_CPU=level).call(step, *arguments), PLAIN.call(step, *arguments))


def one_query(seed):
    """As in decoding, where `matmul` may give the scores as a column."""
    rng = np.random.default_rng(seed)
    keys = [1, 17, 70][seed % 3]
    shapes = {"q": (2, 3, 1, 80), "k": (2, 3, keys, 80), "v": (2, 3, keys, 24)}
    q, k, v = (sym.var(name).as_np_ndarray() for name in shapes)
    weights = sym.npx.softmax(sym.np.matmul(q, sym.np.swapaxes(k, 2, 3)) / 9)
    arrays = {name: mx.nd.array(rng.normal(size=shape)) for name, shape in shapes.items()}
    gradients = {name: array.zeros_like() for name, array in arrays.items()}
    executor = sym.np.matmul(weights, v).as_nd_ndarray().bind(mx.cpu(), arrays, gradients)
    (out,) = executor.forward(is_train=True)
    executor.backward(out)
    return [array.asnumpy() for array in (out, *gradients.values())]


def test_one_query_is_fused_too(tmp_path):
    for seed in range(3):
        assert_all_close(one_query(seed), PLAIN.call(one_query, seed))
    assert profiled(lambda: one_query(1), tmp_path)["_cpu_attention"] == 2


def spoiled(part):
    attention = Attention("matmul", "causal", 5)
    width = attention.heads * attention.size
    attention.inputs["qkv"][0, -1, part * width] = np.nan
    return attention.step()


@pytest.mark.parametrize("part", range(3))
def test_a_nan_behind_a_mask_spreads_as_in_plain_products(part):
    assert_all_close(spoiled(part), PLAIN.call(spoiled, part))


def moved(x, rng):
    """Some matrices of `x`, which is (2, 6, 12, 12), by one of the ways to select them."""
    return rng.choice(
        [
            lambda: x.transpose(rng.choice([(1, 0, 2, 3), (0, 1, 3, 2), (3, 2, 1, 0)])),
            lambda: x.reshape((12, 12, 12)).swapaxes(0, rng.choice([1, 2])),
            lambda: x.slice_axis(1, -1, None).broadcast_to((2, 6, 12, 12)),
            lambda: sym.concat(x, -x, dim=3).split(2, axis=3)[rng.randrange(2)],
            lambda: sym.tile(x, (1, 1, 2, 1)).slice((0, 0, 1), (2, 6, 24), (1, 1, 2)),
            lambda: sym.flip(x, 2),
            lambda: x * rng.choice([0.5, -3, 1e5]) / 4,
        ]
    )().reshape((2, 6, 12, 12))


def moved_products(seed):
    rng, values = random.Random(seed), [sym.var("a"), sym.var("b")]
    for _ in range(6):
        if rng.random() < 0.4:
            flags = {"transpose_a": rng.random() < 0.5, "transpose_b": rng.random() < 0.5}
            values.append(sym.batch_dot(values[-1], rng.choice(values[:3]) / 7, **flags))
        else:
            values.append(moved(values[-1], rng))
    values.append(moved(sym.batch_dot(values[-1], values[0]), rng))
    data = np.random.default_rng(seed).normal(size=(4, 2, 6, 12, 12))
    arrays = {name: mx.nd.array(data[i]) for i, name in enumerate("ab")}
    gradients = {name: array.zeros_like() for name, array in arrays.items()}
    executor = sym.Group([values[-1], rng.choice(values[2:-1]) + values[1]])
    executor = executor.bind(mx.cpu(), arrays, gradients)
    outputs = executor.forward(is_train=True)
    executor.backward([mx.nd.array(head) for head in data[2:]])
    return [array.asnumpy() for array in (*outputs, *gradients.values())]


def test_products_take_over_the_moves_around_them(tmp_path):
    for seed in range(60):
        assert_all_close(moved_products(seed), PLAIN.call(moved_products, seed))
    assert "_cpu_batched_product" in profiled(lambda: moved_products(0), tmp_path)
