"""Programs for `remx profile`, each with one large avoidable cost."""

import os
import sys
import time

os.environ["OMP_NUM_THREADS"] = "3"

import mxnet as mx
from mxnet import autograd, gluon, nd

import remx

HOSTILE = '<img src=x onerror="alert(1)">\x1b[2J\n&'


class Slow(gluon.HybridBlock):
    """Its Python takes long."""

    def hybrid_forward(self, F, x):
        time.sleep(0.04)
        return F.exp(x)


def train(net, batches):
    net.initialize()
    trainer = gluon.Trainer(net.collect_params(), "sgd")
    for batch in batches:
        with autograd.record():
            loss = net(batch)
        loss.backward()
        trainer.step(1)


def eager():
    net = gluon.nn.HybridSequential(prefix="net_")
    net.add(gluon.nn.Dense(5, prefix="dense_"), Slow())
    train(net, [nd.ones((2, 3))] * 7)
    print(__name__, sys.argv[1:], remx.function("remx.thread_count")())
    os.chdir("/")
    sys.exit(5)


def loading():
    net = gluon.nn.HybridSequential()
    net.add(gluon.nn.Conv2D(8, 3, prefix="conv_"), gluon.nn.Activation("relu", prefix=HOSTILE))
    net.hybridize()
    images = gluon.data.SimpleDataset([nd.ones((8, 6, 6))] * 8)
    train(net, gluon.data.DataLoader(images.transform(lambda it: time.sleep(0.04) or it), 2))


def planning():
    rebuilt, varied = Slow(prefix="rebuilt_"), gluon.nn.Activation("relu", prefix="varied_")
    varied.hybridize()
    for _ in range(7):
        rebuilt.hybridize()
        rebuilt(nd.ones(2))
    for length in range(1, 10):
        varied(nd.ones(length))
    for _ in range(6):
        mx.sym.var("x").exp().eval(x=nd.ones(2))
    rows = nd.eye(3).tostype("csr")
    nd.exp(rows), nd.dot(rows, nd.ones((3, 1)))


globals()[sys.argv[1]]()
