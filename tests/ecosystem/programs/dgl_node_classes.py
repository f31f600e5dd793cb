"""DGL trains a graph convolution and a graph attention layer."""

import dgl
import mxnet as mx
import numpy as np
from dgl.nn.mxnet import GATConv, GraphConv

rng = np.random.RandomState(0)
graph = dgl.add_self_loop(dgl.graph(tuple(rng.randint(0, 30, (2, 120))), num_nodes=30))
features, labels = mx.nd.array(rng.randn(30, 5)), mx.nd.array(rng.randint(0, 2, 30))
net = mx.gluon.nn.Sequential()
net.add(GraphConv(5, 8), GATConv(8, 2, num_heads=1))
net.initialize()
trainer = mx.gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.05})
losses = []
for _ in range(50):
    with mx.autograd.record():
        scores = net[1](graph, net[0](graph, features).relu()).reshape(30, 2)
        loss = mx.gluon.loss.SoftmaxCELoss()(scores, labels).mean()
    loss.backward()
    trainer.step(1)
    losses.append(float(loss.asnumpy()))
assert losses[-1] < 0.8 * losses[0]
