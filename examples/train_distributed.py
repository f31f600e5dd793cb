"""Trains a classifier on several workers, each on its own shard of the data.

    remx launch -n 2 remx run examples/train_distributed.py

With `--store local` one process trains on the joined batches, and reaches the same weights.
"""

import argparse

import mxnet as mx
from mxnet import autograd, gluon

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--store", default="dist_sync", help="dist_sync, dist_async or local")
parser.add_argument("--batch", type=int, default=64, help="for all workers together")
parser.add_argument("--epochs", type=int, default=3)
parser.add_argument("--save", help="a file for the weights")
args = parser.parse_args()

store = mx.kv.create(args.store)
if args.batch % store.num_workers:
    parser.error(f"{store.num_workers} workers cannot share a batch of {args.batch}")

# Made-up data, the same in every worker: the class is the largest of four hidden scores.
mx.random.seed(0)
points = mx.nd.random.normal(shape=(16 * args.batch, 20))
labels = mx.nd.dot(points, mx.nd.random.normal(shape=(20, 4))).argmax(axis=1)

# The shards are of one size, because every worker must take the same number of steps.
own = slice(store.rank, None, store.num_workers)
shard = gluon.data.ArrayDataset(points[own], labels[own])
batches = gluon.data.DataLoader(shard, args.batch // store.num_workers)

net = gluon.nn.HybridSequential()
net.add(gluon.nn.Dense(32, activation="tanh"), gluon.nn.Dense(4))
net.initialize(mx.init.Xavier())
net.hybridize()
loss = gluon.loss.SoftmaxCrossEntropyLoss()
settings = {"learning_rate": 0.2, "momentum": 0.9}
trainer = gluon.Trainer(net.collect_params(), "sgd", settings, kvstore=store)

for epoch in range(args.epochs):
    for data, label in batches:
        with autograd.record():
            losses = loss(net(data), label)
        losses.backward()
        # The store sums the gradients of all workers.
        trainer.step(args.batch)
    if store.rank == 0:
        accuracy = (net(points).argmax(axis=1) == labels).mean().asscalar()
        print(f"epoch {epoch}: accuracy {accuracy:.3f}")
        if args.save:
            net.save_parameters(args.save)
