"""The catalogue: what is measured, on which shapes, against which peers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

Shape = tuple[int, ...]

ALL_PEERS = ("torch", "compiled", "ort", "openvino")
TORCH_ONLY = ("torch",)

BERT_LAYERS, BERT_WIDTH, BERT_HEADS, BERT_HIDDEN = 12, 768, 12, 3072
BERT_TRAINED_LAYERS, BERT_VOCABULARY, BERT_DROPOUT, POSITIONS = 4, 8192, 0.1, 128
DECODER_LAYERS, DECODER_WIDTH, DECODER_HEADS = 4, 384, 6
DECODER_VOCABULARY, DECODER_STEPS = 4096, 48
LSTM_VOCABULARY, LSTM_WIDTH = 2000, 200
UNET_WIDTHS, UNET_CLASSES = (32, 64, 128, 256), 4
# MobileNetV3-Large: kernel, expanded and output channels, squeeze-and-excite, hard swish, stride.
MOBILENETV3_BLOCKS = (
    (3, 16, 16, False, False, 1),
    (3, 64, 24, False, False, 2),
    (3, 72, 24, False, False, 1),
    (5, 72, 40, True, False, 2),
    *[(5, 120, 40, True, False, 1)] * 2,
    (3, 240, 80, False, True, 2),
    (3, 200, 80, False, True, 1),
    *[(3, 184, 80, False, True, 1)] * 2,
    (3, 480, 112, True, True, 1),
    (3, 672, 112, True, True, 1),
    (5, 672, 160, True, True, 2),
    *[(5, 960, 160, True, True, 1)] * 2,
)
LEARNING_RATE, MOMENTUM = 0.01, 0.9
ADAM_RATE, ADAM_EPSILON = 1e-4, 1e-6
ADD_CHAIN = 200
PHOTOS, PHOTO_BATCH, PHOTO_RESIZE, PHOTO_CROP = 256, 32, 256, 224

_MATRIX_BYTES = 4 * 2048 * 2048


@dataclass(frozen=True)
class Indices:
    """An array of integers from `least` up to `bound`."""

    shape: Shape
    bound: int
    least: int = 0


@dataclass(frozen=True)
class Workload:
    """One row of the table."""

    name: str
    group: str
    model: str = ""  # key into `mxnet_models.MODELS` and `torch_models.MODELS`
    inputs: tuple[Shape | Indices, ...] = ()
    labels: Indices | None = None  # of the logits, whose classes lie along axis 1
    optimizer: str = "sgd"  # or "adam"
    has_dropout: bool = False  # it is timed with that, and checked without
    is_hybridized: bool = True
    is_numpy: bool = False  # the model is written in `mx.np`
    generates: bool = False  # an iteration decodes `items` tokens: see `generation.py`
    peers: tuple[str, ...] = ALL_PEERS
    tolerance: float = 1e-4  # on each output, relative to stock's largest magnitude
    flops: float = 0  # of matrix products and direct convolutions, per iteration
    traffic: float = 0  # bytes that must be read or written, per iteration
    unit: str = "ms"  # "ms" or "us" per item, or "img/s"
    items: int = 1  # per iteration


def _kernel(name: str, *inputs: Shape, matrices: int, flops: float = 0) -> Workload:
    return Workload(name, "kernels", name, inputs, flops=flops, traffic=matrices * _MATRIX_BYTES)


def _inference(name: str, model: str, shape: Shape, flops: float, **more: Any) -> Workload:
    return Workload(name, "inference", model, (shape,), flops=flops, **more)


def _training(
    name: str, *inputs: Shape | Indices, labels: Indices, flops: float, **more: Any
) -> Workload:
    more = {"model": name, "peers": ("torch", "compiled"), **more}
    return Workload(f"train_{name}", "training", inputs=inputs, labels=labels, flops=flops, **more)


def _sentences(batch: int) -> tuple[Indices, ...]:
    """Tokens, segments and lengths. Sentences fill from half of the batch's length to all."""
    shape = (batch, POSITIONS)
    lengths = Indices((batch,), POSITIONS + 1, least=POSITIONS // 2)
    return Indices(shape, BERT_VOCABULARY), Indices(shape, 2), lengths


def _text(*shape: int) -> tuple[Indices, ...]:
    return Indices(shape, DECODER_VOCABULARY), Indices(shape, POSITIONS)


_IMAGE, _THUMBNAILS = (1, 3, 224, 224), (32, 3, 64, 64)
_PAST = [(1, DECODER_HEADS, 16, DECODER_WIDTH // DECODER_HEADS)] * 2 * DECODER_LAYERS
# The twin of a block that is not hybridized is eager PyTorch.
_EAGER: dict[str, Any] = {"is_hybridized": False, "peers": TORCH_ONLY}

_CATALOGUE = (
    Workload("import", "dispatch"),
    Workload("tiny_add", "dispatch", peers=TORCH_ONLY, unit="us", items=ADD_CHAIN),
    Workload("custom_op", "dispatch", peers=TORCH_ONLY, unit="us"),
    _kernel("elementwise", (2048, 2048), (2048, 2048), matrices=3),
    _kernel("broadcast_reduce", (2048, 2048), (1, 2048), matrices=1),
    _kernel("softmax", (4096, 1024), matrices=2),
    _kernel("layernorm", (4096, 1024), matrices=2),
    _kernel("transpose", (2048, 2048), matrices=2),
    _kernel("dot", (1024, 1024), (1024, 1024), matrices=0, flops=2 * 1024**3),
    _inference("resnet50_b1", "resnet50", _IMAGE, 7.716e9),
    _inference("resnet50_b16", "resnet50", (16, 3, 224, 224), 16 * 7.716e9),
    _inference("resnet50_eager", "resnet50", _IMAGE, 7.716e9, **_EAGER),
    _inference("resnet18_b1", "resnet18", _IMAGE, 3.628e9),
    _inference("mobilenetv2_b1", "mobilenetv2", _IMAGE, 0.627e9),
    _inference("mobilenetv3_b1", "mobilenetv3", _IMAGE, 0.433e9),
    _inference("bert_b1", "bert", (128, 1, BERT_WIDTH), 22.347e9),
    Workload("bert_padded", "inference", "bert_padded", _sentences(4), flops=4 * 22.347e9),
    Workload(
        "decoder_tokens",
        "inference",
        "decoder",
        (*_text(DECODER_STEPS, 1, 1), *_PAST),
        is_numpy=True,
        items=DECODER_STEPS,
        generates=True,
    ),
    _training("lenet", (64, 1, 28, 28), labels=Indices((64,), 10), flops=0.844e9),
    _training("mlp", (128, 784), labels=Indices((128,), 10), flops=0.411e9),
    _training("resnet18", _THUMBNAILS, labels=Indices((32,), 1000), flops=27.9e9),
    _training(
        "resnet18_eager",
        _THUMBNAILS,
        labels=Indices((32,), 1000),
        flops=27.9e9,
        model="resnet18",
        **_EAGER,
    ),
    _training(
        "lstm",
        Indices((35, 20), LSTM_VOCABULARY),
        labels=Indices((35 * 20,), LSTM_VOCABULARY),
        flops=4.368e9,
    ),
    _training("unet", (2, 3, 128, 128), labels=Indices((2, 128, 128), UNET_CLASSES), flops=27.6e9),
    _training(
        "bert",
        *_sentences(4),
        labels=Indices((4,), 2),
        flops=4 * 22.347e9,
        model="bert_classifier",
        has_dropout=True,
        optimizer="adam",
    ),
    _training(
        "decoder",
        *_text(8, POSITIONS),
        labels=Indices((8 * POSITIONS,), DECODER_VOCABULARY),
        flops=55.6e9,
        is_numpy=True,
        optimizer="adam",
    ),
    Workload("jpeg", "data", peers=TORCH_ONLY, tolerance=3e-2, unit="img/s", items=PHOTOS),
)

WORKLOADS = {workload.name: workload for workload in _CATALOGUE}
GROUPS = tuple(dict.fromkeys(workload.group for workload in _CATALOGUE))
