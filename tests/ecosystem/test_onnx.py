"""A model-zoo network that `mx.onnx` exports gives the same results in ONNX Runtime."""

import mxnet as mx
import numpy as np
import pytest

from ecosystem.workload import prepared, random_images
from support import STOCK


def export(name, folder):
    net = prepared(mx.gluon.model_zoo.vision.get_model(name, prefix="net_"))
    images = random_images(2, 224)
    scores = net(images).asnumpy()
    net.export(f"{folder}/net")
    saved = f"{folder}/net-symbol.json", f"{folder}/net-0000.params"
    file = mx.onnx.export_model(*saved, [images.shape], [np.float32], f"{folder}/net.onnx")
    return file, images.asnumpy(), scores


@pytest.mark.parametrize("name", ["resnet18_v1", "mobilenetv2_0.5", "squeezenet1.1"])
def test_export_runs_in_onnx_runtime(name, tmp_path_factory):
    import onnxruntime

    onnxruntime.set_default_logger_severity(3)

    def run(file):
        return onnxruntime.InferenceSession(file).run(None, {"data": images})[0]

    file, images, scores = export(name, tmp_path_factory.mktemp("remx"))
    stock_file, _, stock_scores = STOCK.call(export, name, tmp_path_factory.mktemp("stock"))
    exported = run(file)
    np.testing.assert_array_equal(exported, run(stock_file))
    for expected in (scores, stock_scores):
        np.testing.assert_allclose(exported, expected, rtol=0, atol=1e-4 * abs(expected).max())
