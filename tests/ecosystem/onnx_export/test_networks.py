"""Whole networks export, and ONNX Runtime and OpenVINO agree with remx within 1e-4."""

import importlib.util
import re

import mxnet as mx
import numpy as np
import pytest
from mxnet import gluon

from ecosystem.onnx_export.harness import in_onnx_runtime, in_openvino
from ecosystem.onnx_export.networks import assert_alive, by_place, check_block, images

QUICK = pytest.mark.quick


@pytest.fixture
def runtimes(request):
    is_wanted = not request.node.get_closest_marker("quick") and importlib.util.find_spec(
        "openvino"
    )
    return [in_onnx_runtime, in_openvino] if is_wanted else [in_onnx_runtime]


def zoo_names():
    with pytest.raises(ValueError, match="Available options") as refusal:
        gluon.model_zoo.vision.get_model("")
    return re.findall(r"\t(\S+)", str(refusal.value))


@pytest.mark.parametrize("name", zoo_names())
def test_gluon_zoo(name, tmp_path, runtimes):
    net = gluon.model_zoo.vision.get_model(name, pretrained=False)
    side = 299 if "inception" in name else 224
    trials = [[images(1, side)], [images(1, side, seed=2) * 3]]
    gain = 1.3 if "mobilenet" in name and "v2" not in name else 1
    [first], [second] = check_block(net, trials, tmp_path, None, runtimes, gain)
    assert_alive(first, second)


@QUICK
def test_classifier_takes_any_batch_and_size(tmp_path):
    net = gluon.model_zoo.vision.get_model("mobilenetv2_0.25", pretrained=False)
    check_block(net, [[images(1, 64)], [images(3, 45, 70)]], tmp_path, [("N", 3, None, None)])


def gluoncv_model(name, **options):
    import gluoncv

    return gluoncv.model_zoo.get_model(name, pretrained=False, pretrained_base=False, **options)


@pytest.mark.parametrize("is_dynamic", [False, True])
@pytest.mark.parametrize(
    "name",
    [
        "ssd_300_mobilenet0.25_voc",
        "ssd_512_resnet50_v1_voc",
        "yolo3_mobilenet0.25_voc",
        "yolo3_darknet53_coco",
        "center_net_resnet18_v1b_dcnv2_voc",
    ],
)
def test_detector(name, is_dynamic, tmp_path, runtimes):
    trials = [[images(1, 160)], [images(2, 128, 192) if is_dynamic else images(1, 160, seed=2)]]
    declared = [(None, 3, None, None)] if is_dynamic else None
    net, gain = gluoncv_model(name), 0.88 if "darknet" in name else 1
    for classes, scores, _ in check_block(
        net, trials, tmp_path, declared, runtimes, gain, by_place
    ):
        assert (classes >= 0).sum() > 10 and len(np.unique(scores)) > 10


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("psp_resnet50_ade", {"crop_size": 128}),
        ("deeplab_resnet50_ade", {"crop_size": 128}),
        ("simple_pose_resnet18_v1b", {}),
    ],
)
def test_other_vision_model(name, options, tmp_path):
    [outputs] = check_block(gluoncv_model(name, **options), [[images(1, 128)]], tmp_path)
    assert all(np.ptp(output) > 0 for output in outputs)


@pytest.mark.parametrize(
    "name", ["faster_rcnn_resnet50_v1b_voc", "mask_rcnn_fpn_resnet18_v1b_coco"]
)
def test_two_stage_detector(name, tmp_path):
    net = gluoncv_model(name)
    # Among a thousand detections, some scores are closer than the rounding errors.
    net.set_nms(0.3, nms_topk=200, post_nms=20)
    net._rcnn_max_dets = 20
    [[classes, *_]] = check_block(net, [[images(1, 96)]], tmp_path, gain=0.8)
    assert (classes >= 0).sum() > 10


def sentences(batch, steps, dtype="float32"):
    rng = np.random.default_rng(steps)
    lengths = [steps, *rng.integers(1, steps, batch - 1)]
    return rng.integers(50, size=(batch, steps)).astype(dtype), np.array(lengths, dtype)


class Tagger(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.embedding = gluon.nn.Embedding(50, 8)
        self.lstm = gluon.rnn.LSTM(
            6, 2, "NTC", bidirectional=True, input_size=8, use_sequence_length=True
        )
        self.dense = gluon.nn.Dense(5, flatten=False)

    def hybrid_forward(self, F, tokens, lengths):
        first = self.lstm.begin_state(0, F.zeros)
        steps, last = self.lstm(self.embedding(tokens), first, lengths)
        return self.dense(steps), F.SequenceLast(steps, lengths, True, axis=1), *last


@pytest.mark.parametrize("is_dynamic", [False, True])
def test_lstm_with_lengths(is_dynamic, tmp_path, runtimes):
    trials = [sentences(3, 7), *([sentences(1, 2), sentences(5, 11)] if is_dynamic else [])]
    declared = [("N", "T"), ("N",)] if is_dynamic else None
    outputs = check_block(Tagger(), trials, tmp_path, declared, runtimes)
    assert_alive(*outputs[0][1][:2])


@pytest.mark.parametrize("is_dynamic", [False, True])
@pytest.mark.parametrize("is_small", [True, False])
def test_bert(is_small, is_dynamic, tmp_path, runtimes):
    import gluonnlp

    layers, units, heads = (2, 32, 4) if is_small else (12, 768, 12)
    encoder = gluonnlp.model.BERTEncoder(
        num_layers=layers, units=units, hidden_size=4 * units, num_heads=heads, max_length=512
    )
    net = gluonnlp.model.BERTModel(encoder, 50, 2, units, units, use_decoder=False)
    trials = [sentences(2, 16), *([sentences(3, 9)] if is_dynamic else [])]
    trials = [(tokens, tokens % 2, lengths) for tokens, lengths in trials]
    declared = [("N", "T"), ("N", "T"), ("N",)] if is_dynamic else None
    outputs = check_block(net, trials, tmp_path, declared, runtimes)
    assert_alive(*outputs[0][1])


class Attention(gluon.HybridBlock):
    """In `mx.np`, with an output that is a scalar."""

    def __init__(self):
        super().__init__()
        self.features = gluon.nn.HybridSequential()
        self.features.add(gluon.nn.Conv2D(8, 3), gluon.nn.BatchNorm(), gluon.nn.MaxPool2D())
        self.norm, self.dense = gluon.nn.LayerNorm(), gluon.nn.Dense(4, "relu")
        self.scale = self.params.get("gamma", shape=(1,))

    def hybrid_forward(self, F, batch, scale):
        pixels = self.norm(F.np.swapaxes(F.npx.reshape(self.features(batch), (-2, -2, -5)), 1, 2))
        weights = F.npx.softmax(F.np.einsum("nsc,ntc->nst", pixels, pixels) * scale)
        mixed = F.np.matmul(weights, pixels)
        return self.dense(mixed.mean(axis=1) / mixed.std(axis=1)), mixed.sum()


@QUICK
def test_block_in_numpy_mode(tmp_path, runtimes):
    with mx.np_shape(), mx.util.np_array():
        trials = [[images(1, 10)], [images(3, 13, 8)]]
        check_block(Attention(), trials, tmp_path, [(None, 3, None, None)], runtimes)
