"""PyTorch's side of `whole_steps.py`: torch_step.py MODEL NOISE FOLDER."""

import sys
from pathlib import Path

import numpy as np
import torch

import fixtures
from torch_models import MODELS, Residual, set_weights


def step(model, data, noise):
    """The output, the gradients and the moving means."""

    def disturbed(values):
        return values * (1 + noise * torch.randn_like(values))

    net = MODELS[model]().double().train()
    tensors = set_weights(net)
    for tensor in tensors.values():
        tensor.data = disturbed(tensor.data)
    for module in net.modules():
        if isinstance(module, Residual):
            module.body[-1][-1].weight.data *= fixtures.BRANCH_DAMPING
        if hasattr(module, "weight"):
            module.register_forward_hook(lambda _module, _inputs, output: disturbed(output))
    output = net(torch.from_numpy(data).double())
    output.backward(torch.from_numpy(fixtures.head_gradient(tuple(output.shape))).double())
    values = {label: tensor.grad for label, tensor in tensors.items() if tensor.requires_grad}
    values |= {label: tensor for label, tensor in tensors.items() if "mean" in label}
    return {label: x.detach().numpy() for label, x in (values | {"output": output}).items()}


def main():
    model, noise, folder = sys.argv[1], float(sys.argv[2]), Path(sys.argv[3])
    # Other checks run at the same time.
    torch.set_num_threads(2)
    torch.manual_seed(0)
    data = np.load(folder / "data.npy")
    exact, noisy = step(model, data, 0), step(model, data, noise)
    np.savez(folder / "exact.npz", **{label: x.astype("f") for label, x in exact.items()})
    off = {label: np.sqrt(np.mean(np.square(noisy[label] - x))) for label, x in exact.items()}
    np.savez(folder / "off.npz", **off)


if __name__ == "__main__":
    main()
