"""Whole networks train with no copy through the CPU."""

import mxnet as mx
from checking import expect, options
from mxnet import gluon, nd
from mxnet.gluon import nn

GPU = mx.gpu()
# One of each family.
ZOO = """alexnet densenet121 inceptionv3 mobilenet0.25 mobilenetv2_0.25 resnet18_v2 resnet50_v1
    squeezenet1.1 vgg11_bn"""


def train(net, inputs, classes, optimizer="sgd", hybridized=(False, True)):
    net.initialize(mx.init.Constant(0.001), GPU)
    trainer = gluon.Trainer(net.collect_params(), optimizer, {"learning_rate": 0.001})
    for is_hybrid in hybridized:
        net.hybridize(is_hybrid)
        with mx.autograd.record():
            scores = net(*inputs).reshape(-1, classes)
            loss = gluon.loss.SoftmaxCrossEntropyLoss()(scores, nd.zeros(len(scores), GPU))
        loss.backward()
        gradients = [p.grad() for p in net.collect_params().values() if p.grad_req != "null"]
        gluon.utils.clip_global_norm(gradients, 1, check_isfinite=False)
        trainer.step(2)
        predicted = net(*inputs).argmax(-1)
        nd.waitall()
        expect(predicted.context == GPU, net.name)


@options(seconds=300)
def check_the_model_zoo():
    for name in ZOO.split():
        side = {"inceptionv3": 299, "vgg11_bn": 32, "alexnet": 64}.get(name, 224)
        net = gluon.model_zoo.vision.get_model(name, classes=10)
        train(net, [nd.ones((2, 3, side, side), GPU)], 10, hybridized=[True])


def check_an_lstm():
    net = nn.HybridSequential()
    net.add(nn.Embedding(50, 8), gluon.rnn.LSTM(8, 2, dropout=0.2), nn.Dense(50, flatten=False))
    train(net, [nd.ones((6, 2), GPU)], 50, "adam")


class Bert(gluon.HybridBlock):
    """One layer, of the operators that GluonNLP's BERT calls."""

    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(50, 16), nn.Embedding(12, 16)
        self.project, self.widen = (nn.Dense(n, flatten=False) for n in (48, 16))
        self.norm, self.gelu, self.drop = nn.LayerNorm(), nn.GELU(), nn.Dropout(0.1)
        self.pool = nn.Dense(3, "tanh")

    def hybrid_forward(self, F, tokens, lengths):
        x = self.words(tokens).transpose((1, 0, 2))
        steps = F.contrib.arange_like(x, axis=0)
        x = self.drop(F.broadcast_add(x, self.places(steps).expand_dims(1)))
        mask = F.broadcast_add(lengths.reshape((-1, 1)), F.zeros_like(steps).reshape((1, -1)))
        mask = mask.astype("int32").expand_dims(1).broadcast_axes(1, 2).reshape((-3, 0))
        projections = self.project(x)
        scores = F.contrib.interleaved_matmul_selfatt_qk(projections, heads=2)
        weights = self.drop(F.softmax(scores, length=mask, use_length=True))
        mixed = F.contrib.interleaved_matmul_selfatt_valatt(projections, weights, heads=2)
        x = F.SequenceMask(self.norm(x + self.gelu(self.widen(mixed))), lengths, True)
        return self.pool(x.transpose((1, 0, 2)).slice((0, 0, 0), (None, 1, None)))


def check_bert():
    train(Bert(), [nd.ones((2, 12), GPU), nd.array([12, 7], GPU)], 3, "adam")


def check_a_module():
    data = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=3)
    module = mx.mod.Module(mx.sym.SoftmaxOutput(data, name="softmax"), context=GPU)
    module.fit(mx.io.NDArrayIter(nd.ones((8, 4)), nd.zeros(8), 4), num_epoch=2)
    expect(module.get_outputs()[0].context == GPU)
