"""GluonNLP's BERT, and its Transformer with both kinds of beam search."""

import gluonnlp as nlp
import mxnet as mx

from ecosystem.workload import Workload, prepared, random_whole, sgd_step

WORDS = 500


def bert():
    """Pre-training, on two layers of BERT-base's shape at a third of its width."""
    encoder = nlp.model.BERTEncoder(
        num_layers=2, units=256, hidden_size=1024, max_length=64, num_heads=4
    )
    net = nlp.model.BERTModel(encoder, WORDS, token_type_vocab_size=2, units=256, embed_size=256)
    net = prepared(net)
    words, segments = random_whole(WORDS, 4, 32), random_whole(2, 4, 32)
    lengths, masked = mx.nd.array([32, 20, 9, 27]), random_whole(9, 4, 5)
    hidden_words, follows = random_whole(WORDS, 4, 5, seed=3), mx.nd.array([0, 1, 1, 0])
    loss = mx.gluon.loss.SoftmaxCELoss()

    def infer():
        names = ("sequence", "pooled", "next sentence", "masked words")
        outputs = net(words, segments, lengths, masked)
        return {name: output.asnumpy() for name, output in zip(names, outputs, strict=True)}

    def losses():
        *_, next_sentence, masked_words = net(words, segments, lengths, masked)
        return [loss(next_sentence, follows), loss(masked_words, hidden_words)]

    return Workload(net, infer, sgd_step(net, losses, 1e-3))


def transformer():
    vocabulary = nlp.Vocab(nlp.data.count_tokens([str(word) for word in range(WORDS - 4)]))
    parts = nlp.model.transformer.get_transformer_encoder_decoder(
        num_layers=2, num_heads=4, units=128, hidden_size=512
    )
    net = prepared(nlp.model.translation.NMTModel(vocabulary, vocabulary, *parts, embed_size=128))
    source, target = random_whole(WORDS, 4, 16), random_whole(WORDS, 4, 13, seed=3)
    source_lengths, target_lengths = mx.nd.array([16, 7, 12, 10]), mx.nd.array([12, 5, 12, 9])
    smooth, loss = nlp.loss.LabelSmoothing(units=WORDS), nlp.loss.MaskedSoftmaxCELoss(False)

    def next_word(words, states):
        scores, states, _ = net.decode_step(words, states)
        return scores.log_softmax(), states

    search = nlp.model.BeamSearchSampler(4, next_word, vocabulary["<eos>"], max_length=12)

    def infer():
        encoded, _ = net.encode(source, valid_length=source_lengths)
        states = net.decoder.init_state_from_encoder(encoded, source_lengths)
        words, scores, lengths = search(mx.nd.full(4, vocabulary["<bos>"]), states)
        return {"words": words.asnumpy(), "scores": scores.asnumpy(), "lengths": lengths.asnumpy()}

    def losses():
        scores, _ = net(source, target[:, :-1], source_lengths, target_lengths)
        return [loss(scores, smooth(target[:, 1:]), target_lengths)]

    return Workload(net, infer, sgd_step(net, losses, 1e-3))


class _LanguageModel(mx.gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        with self.name_scope():
            self.embedding = mx.gluon.nn.Embedding(WORDS, 64)
            self.lstm = mx.gluon.rnn.LSTM(64, input_size=64)
            self.decoder = mx.gluon.nn.Dense(WORDS, in_units=64)

    def hybrid_forward(self, F, words, states):
        output, states = self.lstm(self.embedding(words.expand_dims(0)), states)
        return self.decoder(output.squeeze(0)).log_softmax(), states

    def state_info(self, *args, **kwargs):
        return self.lstm.state_info(*args, **kwargs)


def hybrid_beam_search():
    """The whole search is one `while_loop` in a graph."""
    net, starts, following = prepared(_LanguageModel()), random_whole(WORDS, 2), mx.nd.array([5, 9])
    states, loss = net.lstm.begin_state(2), mx.gluon.loss.SoftmaxCELoss(from_logits=True)
    search = nlp.model.HybridBeamSearchSampler(2, 4, net, 0, max_length=12, vocab_size=WORDS)
    # Stock cannot infer the types in this graph, so it searches eagerly.
    search.hybridize(hasattr(mx.base._LIB, "RemxVersion"))

    def infer():
        words, scores, lengths = search(starts, states)
        return {"words": words.asnumpy(), "scores": scores.asnumpy(), "lengths": lengths.asnumpy()}

    return Workload(net, infer, sgd_step(net, lambda: [loss(net(starts, states)[0], following)], 1))
