"""The rows of `operator_speed.py`: common operators, on usual and on awkward shapes."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

Shape = tuple[int, ...]

TYPES = {
    "f": "float32",
    "d": "float64",
    "h": "float16",
    "i": "int32",
    "l": "int64",
    "b": "uint8",
}


@dataclass(frozen=True)
class Indices:
    """An operand of float32 positions below `bound`."""

    shape: Shape
    bound: int


@dataclass(frozen=True)
class Case:
    code: str
    """An expression of the operands `a` to `e`, the modules `nd`, `np` and `npx`, and `fresh()`."""
    operands: tuple[Shape | Indices, ...]
    types: str
    """A key of `TYPES` for each row."""
    gradient_types: str


@dataclass(frozen=True)
class Row:
    case: Case
    dtype: str
    has_gradient: bool

    def __str__(self) -> str:
        first = self.case.operands[0] if self.case.operands else ""
        shape = first.shape if isinstance(first, Indices) else first
        return f"{self.case.code} {shape} {self.dtype}{' +grad' * self.has_gradient}"


def cases() -> Iterator[Case]:
    def group(codes: str, *operands: Shape | Indices, types: str, grad: str = "") -> list[Case]:
        lines = [code.strip() for code in codes.split(";")]
        return [Case(code, operands, types, grad) for code in lines if code]

    def conv(
        side: int, filters: int, extra: str = "", rank: int = 2, name: str = "Convolution"
    ) -> str:
        window = f"kernel={(side,) * rank}, pad={(side // 2,) * rank}"
        return f"nd.{name}(a, b, {window}, num_filter={filters}, no_bias=True{extra})"

    def rnn(mode: str) -> str:
        states = "c, d" if mode == "lstm" else "c"
        return f"nd.RNN(a, b, {states}, mode='{mode}', state_size=128, num_layers=1)"

    matrix, images, channels = (512, 512), (8, 32, 28, 28), (32,)
    yield from group(
        "a + b; a * b; a / b; nd.maximum(a, b)", matrix, matrix, types="fdhilb", grad="fd"
    )
    yield from group("a > b; a % b; nd.where(a, a, b)", matrix, matrix, types="fdhilb")
    yield from group("a ** b; nd.add_n(a, b, a, b)", matrix, matrix, types="fdh", grad="f")
    yield from group("a + b", (100_000, 3), (1, 3), types="fdhb", grad="f")
    yield from group("a * b", (100_000, 3), (100_000, 1), types="fd", grad="f")
    yield from group("nd.broadcast_mul(a, b)", images, (1, 32, 1, 1), types="fdh", grad="f")
    yield from group(
        "a * 2; nd.clip(a, 0, 1); nd.abs(a); a.copy()", matrix, types="fdhilb", grad="f"
    )
    yield from group(
        "a.astype('float32'); a.astype('float16'); a.astype('int32'); a.astype('uint8');"
        "nd.zeros_like(a); a.asnumpy()",
        matrix,
        types="fdhilb",
    )
    yield from group(
        "nd.exp(a); nd.log(a); nd.sqrt(a); nd.tanh(a); nd.sigmoid(a); nd.relu(a); nd.erf(a);"
        "nd.sin(a); a ** 2; a ** 0.5; a ** 2.2; nd.round(a); nd.floor(a); nd.sign(a); nd.log2(a);"
        "nd.arctan(a); nd.Activation(a, 'softrelu'); nd.LeakyReLU(a, act_type='gelu');"
        "nd.LeakyReLU(a); nd.LeakyReLU(a, act_type='elu'); nd.Dropout(a, mode='always');"
        "nd.softmax(a); nd.softmax(a, axis=0); nd.log_softmax(a); nd.L2Normalization(a);"
        "nd.norm(a)",
        matrix,
        types="fdh",
        grad="fd",
    )
    yield from group(
        "nd.sum(a); nd.sum(a, 0); nd.mean(a, 1); nd.max(a, 1); nd.argmax(a, 1); nd.argmax(a, 0);"
        "nd.sort(a); nd.topk(a, k=5); nd.topk(a, k=1); nd.argsort(a, axis=0); nd.cumsum(a, axis=1)",
        (256, 250),
        types="fdhil",
        grad="f",
    )
    yield from group(
        "nd.sum(a, 1); nd.max(a, 1); nd.softmax(a); nd.argmax(a, 1)",
        (100_000, 2),
        types="fd",
        grad="f",
    )
    yield from group("nd.sort(a); nd.argsort(a); nd.topk(a, k=10)", (200_000,), types="fl")
    yield from group("nd.softmax(a, axis=1); nd.mean(a, (2, 3))", images, types="fdh", grad="f")
    yield from group(
        "a.T; nd.concat(a, a, dim=1); nd.stack(a, a, axis=2); nd.flip(a, 1); nd.tile(a, (2, 2));"
        "nd.repeat(a, 2, 1); a[:, 100:300]; a[::2, ::2]; nd.split(a, 4, 1)[0]",
        matrix,
        types="fdhlb",
        grad="f",
    )
    yield from group(
        "nd.transpose(a, (2, 0, 1)); nd.flip(a, 2); a[:, :, 0]", (224, 224, 3), types="fb"
    )
    yield from group(
        "nd.transpose(a, (0, 2, 3, 1)); nd.swapaxes(a, 1, 2); nd.depth_to_space(a, 2);"
        "nd.pad(a, mode='reflect', pad_width=(0, 0, 0, 0, 1, 1, 1, 1));"
        "nd.pad(a, mode='constant', pad_width=(0, 0, 0, 0, 1, 1, 1, 1));"
        "nd.UpSampling(a, scale=2, sample_type='nearest');"
        "nd.contrib.BilinearResize2D(a, height=56, width=56);"
        "nd.contrib.AdaptiveAvgPooling2D(a, output_size=7); nd.LRN(a, nsize=5);"
        "nd.Pooling(a, kernel=(2, 2), stride=(2, 2)); nd.Pooling(a, kernel=(3, 3), pad=(1, 1));"
        "nd.Pooling(a, kernel=(3, 3), stride=(2, 2), pool_type='avg');"
        "nd.Pooling(a, global_pool=True, pool_type='avg')",
        images,
        types="fdh",
        grad="fd",
    )
    yield from group(
        "nd.Pooling(a, kernel=(2, 2, 2), stride=(2, 2, 2))",
        (2, 16, 16, 24, 24),
        types="f",
        grad="f",
    )
    yield from group("nd.Pooling(a, kernel=(3,), stride=(2,))", (16, 64, 256), types="f", grad="f")
    yield from group(
        "nd.take(a, b); a[b]", (20_000, 64), Indices((4096,), 20_000), types="fhl", grad="f"
    )
    yield from group(
        "nd.take(a, b, axis=1); nd.pick(a, b)", matrix, Indices((512,), 512), types="fl", grad="f"
    )
    yield from group("nd.gather_nd(a, b)", matrix, Indices((2, 100_000), 512), types="fl", grad="f")
    yield from group(
        "nd.Embedding(b, a, 20000, 128)",
        (20_000, 128),
        Indices((32, 64), 20_000),
        types="fdh",
        grad="fh",
    )
    yield from group("nd.one_hot(a, 1000)", Indices((512,), 1000), types="f")
    yield from group(
        "nd.SequenceMask(a, b, True); nd.SequenceLast(a, b, True); nd.SequenceReverse(a, b, True)",
        (64, 32, 128),
        Indices((32,), 64),
        types="f",
        grad="f",
    )
    yield from group(
        "nd.SoftmaxOutput(a, b); nd.softmax_cross_entropy(a, b)",
        (256, 1000),
        Indices((256,), 1000),
        types="f",
        grad="f",
    )
    yield from group("nd.CTCLoss(a, b)", (80, 16, 30), Indices((16, 12), 30), types="f", grad="f")
    yield from group(
        "nd.dot(a, b); nd.FullyConnected(a, b, num_hidden=256, no_bias=True)",
        (256, 256),
        (256, 256),
        types="fdh",
        grad="fd",
    )
    yield from group(
        "nd.FullyConnected(a, b, num_hidden=1024, no_bias=True)",
        (1, 1024),
        (1024, 1024),
        types="fdh",
        grad="fd",
    )
    yield from group("nd.dot(a, b)", (1024, 1024), (1024,), types="fd", grad="f")
    yield from group("nd.dot(a, b)", (500_000,), (500_000,), types="fd")
    yield from group("nd.dot(a, b, transpose_a=True)", (50_000, 8), (50_000, 8), types="fd")
    yield from group(
        "nd.batch_dot(a, b, transpose_b=True)", (48, 64, 32), (48, 64, 32), types="fd", grad="f"
    )
    yield from group("nd.batch_dot(a, b)", (10_000, 3, 3), (10_000, 3, 3), types="fd", grad="f")
    yield from group(conv(3, 32), images, (32, 32, 3, 3), types="fd", grad="fd")
    yield from group(conv(3, 32, ", dilate=(2, 2)"), images, (32, 32, 3, 3), types="f", grad="f")
    yield from group(conv(1, 64), images, (64, 32, 1, 1), types="fd", grad="f")
    yield from group(conv(3, 32, ", num_group=32"), images, (32, 1, 3, 3), types="fd", grad="f")
    yield from group(conv(3, 32, ", num_group=8"), images, (32, 4, 3, 3), types="f", grad="f")
    yield from group(conv(3, 1), images, (1, 32, 3, 3), types="f", grad="f")
    yield from group(
        conv(7, 64, ", stride=(2, 2)"), (1, 3, 224, 224), (64, 3, 7, 7), types="f", grad="f"
    )
    yield from group(conv(11, 1), (2, 1, 128, 128), (1, 1, 11, 11), types="f", grad="f")
    yield from group(conv(3, 512), (1, 512, 7, 7), (512, 512, 3, 3), types="f", grad="f")
    yield from group(conv(5, 64, rank=1), (16, 64, 128), (64, 64, 5), types="f", grad="f")
    yield from group(
        conv(3, 16, rank=3), (1, 16, 12, 24, 24), (16, 16, 3, 3, 3), types="f", grad="f"
    )
    yield from group(
        conv(4, 16, ", stride=(2, 2)", name="Deconvolution"),
        images,
        (32, 16, 4, 4),
        types="fd",
        grad="f",
    )
    yield from group(
        "nd.BatchNorm(a, b, c, d, e, fix_gamma=False)",
        images,
        *[channels] * 4,
        types="fd",
        grad="fd",
    )
    yield from group(
        "nd.BatchNorm(a, b, c, d, e, fix_gamma=False)",
        (256, 1024),
        *[(1024,)] * 4,
        types="f",
        grad="f",
    )
    yield from group(
        "nd.BatchNorm(a, b, c, d, e, axis=3)", (8, 28, 28, 32), *[channels] * 4, types="f", grad="f"
    )
    yield from group(
        "nd.InstanceNorm(a, b, c); nd.GroupNorm(a, b, c, num_groups=32);"
        "nd.LeakyReLU(a, b, act_type='prelu')",
        images,
        channels,
        channels,
        types="fd",
        grad="f",
    )
    yield from group("nd.LayerNorm(a, b, c)", matrix, (512,), (512,), types="fdh", grad="fd")
    for (mode, gates), batch in itertools.product(
        (("lstm", 4), ("gru", 3), ("rnn_tanh", 1)), (1, 16)
    ):
        operands = ((32, batch, 128), (gates * 128 * 258,), (1, batch, 128), (1, batch, 128))
        yield from group(rnn(mode), *operands, types="fd", grad="f")
    yield from group(
        "nd.sgd_mom_update(a, b, c, lr=0.1, momentum=0.9, out=a);"
        "nd.adam_update(a, b, c, d, lr=0.1, out=a); nd.rmsprop_update(a, b, c, lr=0.1, out=a)",
        *[matrix] * 4,
        types="fdh",
    )
    yield from group(
        "nd.random.uniform(shape=a.shape, dtype=a.dtype);"
        "nd.random.normal(shape=a.shape, dtype=a.dtype);"
        "nd.random.multinomial(a / 512); nd.shuffle(a); nd.shuffle(a.reshape(-1))",
        matrix,
        types="fd",
    )
    yield from group(
        "nd.linalg.gemm2(a, b); nd.linalg.inverse(a); nd.linalg.det(a); nd.linalg.syrk(a);"
        "nd.linalg.trsm(a, b); nd.linalg.syevd(a)[0]; nd.linalg.gelqf(a)[0]; np.linalg.svd(a)[0];"
        "np.linalg.solve(a, b)",
        (200, 200),
        (200, 200),
        types="fd",
    )
    yield from group(
        "nd.image.to_tensor(a); nd.image.resize(a, (224, 224)); nd.image.flip_left_right(a);"
        "nd.image.random_color_jitter(a, 0.4, 0.4, 0.4, 0); nd.image.crop(a, 8, 8, 224, 224)",
        (300, 400, 3),
        types="b",
    )
    yield from group("nd.contrib.box_nms(a, topk=400)", (1, 4000, 6), types="f")
    yield from group("nd.contrib.box_iou(a, b)", (2000, 4), (50, 4), types="f")
    yield from group(
        "np.var(a, axis=1); np.einsum('ij,jk->ik', a, b); np.matmul(a, b); np.unique(a); a[a > 1];"
        "np.tril(a); np.roll(a, 3, 1); np.diff(a); np.outer(a[0], b[0]); np.nonzero(a)[0]",
        (200, 200),
        (200, 200),
        types="fd",
        grad="f",
    )
    yield from group(
        "a + b; a * fresh(); nd.adam_update(a, b, c, d, lr=fresh(), out=a); nd.softmax(a); a[3];"
        "nd.sum(a); nd.dot(a, b); nd.slice_axis(a, 1, 0, 4); nd.LayerNorm(a, b[0], c[0]);"
        "nd.softmax(a, temperature=fresh())",
        *[(16, 16)] * 4,
        types="f",
        grad="f",
    )


def rows() -> list[Row]:
    def of(case: Case) -> list[Row]:
        trained = "" if "out=" in case.code else case.gradient_types
        pairs = [(code, False) for code in case.types] + [(code, True) for code in trained]
        return [Row(case, TYPES[code], has_gradient) for code, has_gradient in pairs]

    return [row for case in cases() for row in of(case)]
