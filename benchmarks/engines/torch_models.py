"""The models of `mxnet_models.py` in PyTorch.

They are spelled out because torchvision's ResNet-50 and MobileNetV2 are not quite
Gluon's, and do a different amount of arithmetic.
"""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor, nn

import fixtures
from torch_transformers import Decoder, EncoderLayer, PaddedBert
from workloads import (
    BERT_LAYERS,
    BERT_TRAINED_LAYERS,
    LSTM_VOCABULARY,
    LSTM_WIDTH,
    MOBILENETV3_BLOCKS,
    UNET_CLASSES,
    UNET_WIDTHS,
)


class Lambda(nn.Module):
    """A function as a module."""

    def __init__(self, function: Callable[..., Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.function(*inputs)


class Residual(nn.Module):
    """The sum of a body and a shortcut."""

    def __init__(self, body: nn.Module, shortcut: nn.Module) -> None:
        super().__init__()
        self.body = body
        self.shortcut = shortcut

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x).add_(self.shortcut(x))


def _conv_norm(
    before: int,
    after: int,
    kernel: int,
    stride: int = 1,
    groups: int = 1,
    bias: bool = False,
) -> nn.Module:
    conv = nn.Conv2d(before, after, kernel, stride, kernel // 2, 1, groups, bias)
    return nn.Sequential(conv, nn.BatchNorm2d(after))


def _basic(before: int, after: int, stride: int) -> nn.Module:
    return nn.Sequential(
        _conv_norm(before, after, 3, stride), nn.ReLU(True), _conv_norm(after, after, 3)
    )


def _bottleneck(before: int, after: int, stride: int) -> nn.Module:
    narrow = after // 4
    return nn.Sequential(
        _conv_norm(before, narrow, 1, stride, bias=True),
        nn.ReLU(True),
        _conv_norm(narrow, narrow, 3),
        nn.ReLU(True),
        _conv_norm(narrow, after, 1, bias=True),
    )


def _resnet(
    body: Callable[[int, int, int], nn.Module], depths: tuple[int, ...], width: int
) -> nn.Module:
    layers = [_conv_norm(3, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)]
    before = 64
    for stage, depth in enumerate(depths):
        after = width << stage
        for index in range(depth):
            stride = 2 if stage > 0 and index == 0 else 1
            shortcut = nn.Identity() if before == after else _conv_norm(before, after, 1, stride)
            layers += [Residual(body(before, after, stride), shortcut), nn.ReLU(True)]
            before = after
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(before, 1000)]
    return nn.Sequential(*layers, *head)


def _mobilenetv2() -> nn.Module:
    layers = [_conv_norm(3, 32, 3, 2), nn.ReLU6(True)]
    before = 32
    widths = (16, 24, 32, 64, 96, 160, 320)
    depths = (1, 2, 3, 4, 3, 3, 1)
    strides = (1, 2, 2, 2, 1, 2, 1)
    for after, depth, stride in zip(widths, depths, strides, strict=True):
        for index in range(depth):
            wide = before if after == widths[0] else 6 * before
            body = nn.Sequential(
                _conv_norm(before, wide, 1),
                nn.ReLU6(True),
                _conv_norm(wide, wide, 3, 1 if index else stride, groups=wide),
                nn.ReLU6(True),
                _conv_norm(wide, after, 1),
            )
            layers.append(Residual(body, nn.Identity()) if index else body)
            before = after
    return nn.Sequential(
        *layers,
        _conv_norm(before, 1280, 1),
        nn.ReLU6(True),
        nn.AdaptiveAvgPool2d(1),
        nn.Conv2d(1280, 1000, 1, bias=False),
        nn.Flatten(),
    )


class SqueezeAndExcite(nn.Module):
    """Scales each channel by a function of all channels' means."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        narrow = -(-channels // 32) * 8
        self.gate = nn.Sequential(
            nn.AdaptiveAvgPool2d(1),
            nn.Conv2d(channels, narrow, 1),
            nn.ReLU(True),
            nn.Conv2d(narrow, channels, 1),
            nn.Hardsigmoid(True),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gate(x)


def _mobilenetv3() -> nn.Module:
    layers, before = [_conv_norm(3, 16, 3, 2), nn.Hardswish(True)], 16
    for kernel, wide, after, excites, is_swish, stride in MOBILENETV3_BLOCKS:
        activation = nn.Hardswish if is_swish else nn.ReLU
        body = nn.Sequential(
            *([_conv_norm(before, wide, 1), activation(True)] if wide != before else []),
            _conv_norm(wide, wide, kernel, stride, groups=wide),
            activation(True),
            *([SqueezeAndExcite(wide)] if excites else []),
            _conv_norm(wide, after, 1),
        )
        layers.append(Residual(body, nn.Identity()) if (stride, before) == (1, after) else body)
        before = after
    return nn.Sequential(
        *layers,
        _conv_norm(before, 960, 1),
        nn.Hardswish(True),
        nn.AdaptiveAvgPool2d(1),
        nn.Conv2d(960, 1280, 1),
        nn.Hardswish(True),
        nn.Conv2d(1280, 1000, 1),
        nn.Flatten(),
    )


def _double_conv(before: int, after: int) -> nn.Module:
    def layer(channels: int) -> nn.Module:
        conv = nn.Conv2d(channels, after, 3, padding=1, bias=False)
        return nn.Sequential(conv, nn.InstanceNorm2d(after, affine=True), nn.LeakyReLU(0.01, True))

    return nn.Sequential(layer(before), layer(after))


class UNetLevel(nn.Module):
    """One resolution of a U-Net, with all the coarser ones inside it."""

    def __init__(self, before: int, width: int, *coarser: int) -> None:
        super().__init__()
        self.encode = _double_conv(before, width)
        inner = UNetLevel(width, *coarser) if coarser[1:] else _double_conv(width, *coarser)
        enlarge = nn.ConvTranspose2d(coarser[0], width, 2, 2)
        self.inner = nn.Sequential(nn.MaxPool2d(2), inner, enlarge)
        self.decode = _double_conv(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        x = self.encode(x)
        return self.decode(torch.cat([x, self.inner(x)], 1))


class LanguageModel(nn.Module):
    """Two LSTM layers from (time, batch) tokens to one row of logits per token."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(LSTM_VOCABULARY, LSTM_WIDTH)
        self.lstm = nn.LSTM(LSTM_WIDTH, LSTM_WIDTH, num_layers=2)
        self.decode = nn.Linear(LSTM_WIDTH, LSTM_VOCABULARY)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.decode(self.lstm(self.embed(tokens))[0].flatten(0, 1))


MODELS: dict[str, Callable[[], nn.Module]] = {
    "elementwise": lambda: Lambda(lambda a, b: (a * b + 0.5).tanh() * a.sigmoid() + b.relu()),
    "broadcast_reduce": lambda: Lambda(lambda x, row: (x - row).square().sum(1)),
    "softmax": lambda: nn.Softmax(-1),
    "layernorm": lambda: nn.LayerNorm(1024),
    "transpose": lambda: Lambda(lambda x: x.t().contiguous()),
    "dot": lambda: Lambda(torch.mm),
    "resnet18": lambda: _resnet(_basic, (2, 2, 2, 2), 64),
    "resnet50": lambda: _resnet(_bottleneck, (3, 4, 6, 3), 256),
    "mobilenetv2": _mobilenetv2,
    "bert": lambda: nn.Sequential(*(EncoderLayer() for _ in range(BERT_LAYERS))),
    "lenet": lambda: nn.Sequential(
        nn.Conv2d(1, 20, 5),
        nn.Tanh(),
        nn.MaxPool2d(2),
        nn.Conv2d(20, 50, 5),
        nn.Tanh(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(800, 500),
        nn.Tanh(),
        nn.Linear(500, 10),
    ),
    "mlp": lambda: nn.Sequential(
        nn.Linear(784, 512),
        nn.ReLU(True),
        nn.Linear(512, 512),
        nn.ReLU(True),
        nn.Linear(512, 10),
    ),
    "lstm": LanguageModel,
    "mobilenetv3": _mobilenetv3,
    "bert_padded": lambda: PaddedBert(BERT_LAYERS),
    "bert_classifier": lambda: PaddedBert(BERT_TRAINED_LAYERS, classes=2),
    "decoder": Decoder,
    "unet": lambda: nn.Sequential(
        UNetLevel(3, *UNET_WIDTHS), nn.Conv2d(UNET_WIDTHS[0], UNET_CLASSES, 1)
    ),
}


def _role(name: str, tensor: Tensor) -> str:
    leaf = name.rpartition(".")[2]
    if leaf.startswith("weight"):
        return "gamma" if tensor.ndim == 1 else "weight"
    return {"running_mean": "mean", "running_var": "variance"}.get(leaf, "bias")


def set_weights(model: nn.Module) -> dict[str, Tensor]:
    """Gives `model` the shared weights and returns its tensors by label."""
    weights = fixtures.Weights()
    tensors = {}
    for name, tensor in model.state_dict(keep_vars=True).items():
        if tensor.is_floating_point():
            label, value = weights.draw(_role(name, tensor), tuple(tensor.shape))
            tensor.detach().copy_(torch.from_numpy(value))
            tensors[label] = tensor
    return tensors
