"""A Module with buckets trains an LSTM language model as it does on stock."""

import mxnet as mx
import numpy as np
import pytest

from support import STOCK, assert_close

WORDS, HIDDEN, BATCH, BUCKETS = 12, 16, 8, (3, 5, 8)


def make_cell(fused):
    cell = mx.rnn.FusedRNNCell(HIDDEN, num_layers=2, mode="lstm", prefix="lstm_")
    return cell if fused else cell.unfuse()


def batches(rng):
    """Sentences that count upwards, so that the next word can be learnt."""
    for length in rng.choice(BUCKETS, 60).tolist():
        words = (rng.integers(WORDS, size=(BATCH, 1)) + np.arange(length + 1)) % WORDS
        yield mx.io.DataBatch(
            [mx.nd.array(words[:, :-1])],
            [mx.nd.array(words[:, 1:])],
            bucket_key=length,
            provide_data=[("data", (BATCH, length))],
            provide_label=[("label", (BATCH, length))],
        )


def train(fused):
    cell, rng = make_cell(fused), np.random.default_rng(0)

    def network(length):
        cell.reset()
        words = mx.sym.Embedding(mx.sym.var("data"), input_dim=WORDS, output_dim=6, name="embed")
        states, _ = cell.unroll(length, words, merge_outputs=True)
        scores = mx.sym.FullyConnected(states.reshape((-1, HIDDEN)), num_hidden=WORDS, name="out")
        return mx.sym.SoftmaxOutput(scores, mx.sym.var("label").reshape(-1)), ["data"], ["label"]

    module, longest = mx.mod.BucketingModule(network, max(BUCKETS)), (BATCH, max(BUCKETS))
    module.bind([("data", longest)], [("label", longest)])
    module.init_params()
    shapes = {name: array.shape for name, array in sorted(module.get_params()[0].items())}
    module.set_params({k: mx.nd.array(rng.uniform(-0.5, 0.5, v)) for k, v in shapes.items()}, {})
    module.init_optimizer(optimizer_params={"learning_rate": 0.1, "momentum": 0.8})
    perplexities = []
    for batch in batches(rng):
        module.forward_backward(batch)
        module.update()
        metric = mx.metric.Perplexity(None)
        module.update_metric(metric, batch.label)
        perplexities.append(metric.get()[1])
    return np.float32(perplexities), {k: v.asnumpy() for k, v in module.get_params()[0].items()}


@pytest.mark.parametrize("fused", [True, False], ids=["fused", "unfused"])
def test_training_follows_stock(fused):
    (perplexities, weights), (expected, expected_weights) = train(fused), STOCK.call(train, fused)
    assert perplexities[0] > 10 and perplexities[-1] < 1.5
    assert_close(perplexities, expected, rtol=1e-3)
    assert weights.keys() == expected_weights.keys()
    for name, weight in weights.items():
        assert_close(weight, expected_weights[name], name, atol=1e-3)
