"""Loads timm's ResNet-18 from Hugging Face into Gluon's, and classifies a picture.

pip install huggingface_hub
remx run examples/huggingface_resnet.py picture.jpg
"""

import argparse
import re
from typing import Any

import mxnet as mx
from mxnet.gluon.data.vision import transforms
from mxnet.gluon.model_zoo import vision

REPOSITORY = "timm/resnet18.a1_in1k"
BATCH_NORM_NAMES = {"weight": "gamma", "bias": "beta"}
# Both libraries store a convolution's and a dense layer's weights alike, so only the names differ.
LAYERS = {
    "conv1": "features.0",
    "bn1": "features.1",
    "fc": "output",
}
BLOCK_LAYERS = {
    "conv1": "body.0",
    "bn1": "body.1",
    "conv2": "body.3",
    "bn2": "body.4",
    "downsample.0": "downsample.0",
    "downsample.1": "downsample.1",
}


def gluon_name(name: str) -> str:
    layer, _, parameter = name.rpartition(".")
    if "bn" in layer or layer.endswith("downsample.1"):
        parameter = BATCH_NORM_NAMES.get(parameter, parameter)
    if inner := re.fullmatch(r"layer(\d)\.(\d)\.(.*)", layer):
        stage, block, layer = inner.groups()
        return f"features.{int(stage) + 3}.{block}.{BLOCK_LAYERS[layer]}.{parameter}"
    return f"{LAYERS[layer]}.{parameter}"


def download_weights() -> str:
    from huggingface_hub import hf_hub_download

    return str(hf_hub_download(REPOSITORY, "model.safetensors"))


def load_network(weights: str) -> Any:
    net = vision.resnet18_v1(pretrained=False)
    full_names = {key: value.name for key, value in net._collect_params_with_prefix().items()}
    arrays = {
        full_names[gluon_name(name)]: array
        for name, array in mx.nd.load(weights).items()
        if not name.endswith("num_batches_tracked")
    }
    net.collect_params().load_dict(arrays)
    net.hybridize()
    return net


def main() -> None:
    parser = argparse.ArgumentParser(description=f"Classifies a picture with {REPOSITORY}.")
    parser.add_argument("picture", nargs="?", help="without one, it classifies noise")
    parser.add_argument("--weights", help="a local copy of model.safetensors")
    options = parser.parse_args()
    net = load_network(options.weights or download_weights())
    prepare = transforms.Compose(
        [
            transforms.Resize(235, keep_ratio=True, interpolation=2),
            transforms.CenterCrop(224),
            transforms.ToTensor(),
            transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
        ]
    )
    if options.picture:
        picture = mx.image.imread(options.picture)
    else:
        picture = mx.nd.random.uniform(0, 256, (256, 256, 3)).astype("uint8")
    probabilities = net(prepare(picture).expand_dims(0)).softmax()[0].asnumpy()
    for index in probabilities.argsort()[::-1][:5]:
        print(f"ImageNet class {index}: {probabilities[index]:.3f}")


if __name__ == "__main__":
    main()
