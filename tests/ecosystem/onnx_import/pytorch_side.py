"""Run by a Python that has PyTorch. It writes a model or its logits into a folder."""

import sys
from pathlib import Path

import numpy as np
import torch
import torchvision


def export(folder, name, exporter):
    torch.manual_seed(0)
    net = torchvision.models.get_model(name, weights=None)
    for module in net.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            # One batch then gives statistics that keep the values from vanishing.
            module.momentum = 1.0
    images = torch.randn(4, 3, 96, 96)
    net(images)
    if exporter == "dynamo":
        options = {"dynamic_shapes": ({0: "batch"},)}
    else:
        options = {"dynamic_axes": {"images": {0: "batch"}}}
    path, is_dynamo = folder / "model.onnx", exporter == "dynamo"
    torch.onnx.export(
        net.eval(), (images,), path, input_names=["images"], dynamo=is_dynamo, **options
    )
    return net


def load_resnet(folder, weights):
    net = torchvision.models.resnet18(weights=None)
    net.load_state_dict({name: torch.from_numpy(array) for name, array in np.load(weights).items()})
    return net.eval()


if __name__ == "__main__":
    folder = Path(sys.argv[2])
    net = {"export": export, "load_resnet": load_resnet}[sys.argv[1]](folder, *sys.argv[3:])
    np.save(folder / "logits.npy", net(torch.from_numpy(np.load(folder / "images.npy"))).detach())
