"""insightface 0.1.5 finds, aligns and describes faces, with small networks of its own layout."""

from unittest import mock

import insightface
import mxnet as mx
import numpy as np


def save(name, symbol, side):
    module = mx.mod.Module(symbol, label_names=None)
    module.bind([("data", (1, 3, side, side))])
    module.init_params(mx.init.Normal(0.01))
    module.save_checkpoint(name, 0)


def head(stride):
    """Scores, boxes and landmarks for two anchors at each place."""
    features = mx.sym.Pooling(data, kernel=(stride, stride), stride=(stride, stride))
    scores, boxes, marks = (
        mx.sym.Convolution(features, kernel=(1, 1), num_filter=count) for count in (4, 8, 20)
    )
    scores = mx.sym.SoftmaxActivation(scores.reshape((0, 2, -1, 0)), mode="channel")
    return [scores.reshape((0, 4, -1, 0)), boxes, 10 * marks]


mx.random.seed(0)
data = mx.sym.var("data") / 128
save("retinaface_r50_v1", mx.sym.Group([*head(32), *head(16), *head(8)]), 64)
save("arcface_r100_v1", mx.sym.FullyConnected(data, num_hidden=16, name="fc1"), 112)
save("genderage_v1", mx.sym.FullyConnected(data, num_hidden=202, name="fc1"), 112)

# The store would download the published models in place of these.
store = "insightface.model_zoo.model_store.get_model_file"
with mock.patch(store, lambda name, root: f"{name}-0000.params"):
    analysis = insightface.app.FaceAnalysis()
analysis.prepare(ctx_id=-1)
picture = np.random.RandomState(0).randint(0, 255, (64, 96, 3)).astype("uint8")
faces = analysis.get(picture, det_thresh=0.4, max_num=2)
assert len(faces) == 2
for face in faces:
    assert face.landmark.shape == (5, 2) and 0 <= face.age <= 100
    assert abs(np.linalg.norm(face.normed_embedding) - 1) < 1e-5
