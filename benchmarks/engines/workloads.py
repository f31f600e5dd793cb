"""The catalogue: what is measured, on which shapes, against which peers."""

from __future__ import annotations

from dataclasses import dataclass

Shape = tuple[int, ...]

ALL_PEERS = ("torch", "ort", "openvino")
TORCH_ONLY = ("torch",)

BERT_LAYERS, BERT_WIDTH, BERT_HEADS, BERT_HIDDEN = 12, 768, 12, 3072
LSTM_VOCABULARY, LSTM_WIDTH = 2000, 200
LEARNING_RATE, MOMENTUM = 0.01, 0.9
ADD_CHAIN = 200
PHOTOS, PHOTO_BATCH, PHOTO_RESIZE, PHOTO_CROP = 256, 32, 256, 224

_MATRIX_BYTES = 4 * 2048 * 2048


@dataclass(frozen=True)
class Workload:
    """One row of the table."""

    name: str
    group: str
    model: str = ""  # key into `mxnet_models.MODELS` and `torch_models.MODELS`
    inputs: tuple[Shape, ...] = ()
    classes: int = 0  # training only: the range of the labels
    tokens: bool = False  # the input holds indices below `classes`, one label each
    peers: tuple[str, ...] = ALL_PEERS
    tolerance: float = 1e-4  # on each output, relative to stock's largest magnitude
    flops: float = 0  # of matrix products and direct convolutions, per iteration
    traffic: float = 0  # bytes that must be read or written, per iteration
    unit: str = "ms"  # "ms" per iteration, "us" per item or "img/s"
    items: int = 1  # per iteration


def _kernel(name: str, *inputs: Shape, matrices: int, flops: float = 0) -> Workload:
    return Workload(name, "kernels", name, inputs, flops=flops, traffic=matrices * _MATRIX_BYTES)


def _inference(name: str, model: str, shape: Shape, flops: float) -> Workload:
    return Workload(name, "inference", model, (shape,), flops=flops)


def _training(
    model: str, shape: Shape, classes: int, flops: float, tokens: bool = False
) -> Workload:
    return Workload(
        f"train_{model}",
        "training",
        model,
        (shape,),
        classes=classes,
        tokens=tokens,
        peers=TORCH_ONLY,
        flops=flops,
    )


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
    _inference("resnet50_b1", "resnet50", (1, 3, 224, 224), 7.716e9),
    _inference("resnet50_b16", "resnet50", (16, 3, 224, 224), 16 * 7.716e9),
    _inference("resnet18_b1", "resnet18", (1, 3, 224, 224), 3.628e9),
    _inference("mobilenetv2_b1", "mobilenetv2", (1, 3, 224, 224), 0.627e9),
    _inference("bert_b1", "bert", (128, 1, BERT_WIDTH), 22.347e9),
    _training("lenet", (64, 1, 28, 28), 10, 0.844e9),
    _training("mlp", (128, 784), 10, 0.411e9),
    _training("resnet18", (32, 3, 64, 64), 1000, 27.9e9),
    _training("lstm", (35, 20), LSTM_VOCABULARY, 4.368e9, tokens=True),
    Workload("jpeg", "data", peers=TORCH_ONLY, tolerance=3e-2, unit="img/s", items=PHOTOS),
)

WORKLOADS = {workload.name: workload for workload in _CATALOGUE}
GROUPS = tuple(dict.fromkeys(workload.group for workload in _CATALOGUE))
