"""The transformers in Gluon. `torch_transformers.py` mirrors them layer for layer."""

from __future__ import annotations

from typing import Any

from mxnet.gluon import HybridBlock, nn

from workloads import (
    BERT_DROPOUT,
    BERT_HEADS,
    BERT_HIDDEN,
    BERT_VOCABULARY,
    BERT_WIDTH,
    DECODER_HEADS,
    DECODER_LAYERS,
    DECODER_VOCABULARY,
    DECODER_WIDTH,
    POSITIONS,
)


class EncoderLayer(HybridBlock):
    """A BERT layer on (time, batch, width), with the operators GluonNLP uses."""

    def __init__(self) -> None:
        super().__init__()
        self.qkv = nn.Dense(3 * BERT_WIDTH, flatten=False)
        self.project = nn.Dense(BERT_WIDTH, flatten=False)
        self.attention_norm = nn.LayerNorm()
        self.expand = nn.Dense(BERT_HIDDEN, flatten=False)
        self.contract = nn.Dense(BERT_WIDTH, flatten=False)
        self.output_norm = nn.LayerNorm()

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        qkv = self.qkv(x)
        scores = F.contrib.interleaved_matmul_selfatt_qk(qkv, heads=BERT_HEADS)
        context = F.contrib.interleaved_matmul_selfatt_valatt(
            qkv, F.softmax(scores), heads=BERT_HEADS
        )
        x = self.attention_norm(x + self.project(context))
        hidden = F.LeakyReLU(self.expand(x), act_type="gelu")
        return self.output_norm(x + self.contract(hidden))


class PaddedBert(HybridBlock):
    """GluonNLP's BERT, which gives each token's state or, with `classes`, a sentence's logits."""

    def __init__(self, layers: int, classes: int = 0) -> None:
        from gluonnlp.model import BERTEncoder, BERTModel

        super().__init__()
        encoder = BERTEncoder(
            num_layers=layers,
            units=BERT_WIDTH,
            hidden_size=BERT_HIDDEN,
            max_length=POSITIONS,
            num_heads=BERT_HEADS,
            dropout=BERT_DROPOUT,
        )
        self.bert = BERTModel(
            encoder,
            vocab_size=BERT_VOCABULARY,
            token_type_vocab_size=2,
            units=BERT_WIDTH,
            embed_size=BERT_WIDTH,
            use_pooler=bool(classes),
            use_decoder=False,
            use_classifier=False,
        )
        self.classify = nn.Dense(classes) if classes else None

    def hybrid_forward(self, F: Any, tokens: Any, segments: Any, lengths: Any) -> Any:
        outputs = self.bert(tokens, segments, lengths)
        return outputs if self.classify is None else self.classify(outputs[1])


class DecoderLayer(HybridBlock):
    """A GPT layer on (batch, time, width), in `mx.np`."""

    def __init__(self) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(in_channels=DECODER_WIDTH)
        self.qkv = nn.Dense(3 * DECODER_WIDTH, flatten=False, in_units=DECODER_WIDTH)
        self.project = nn.Dense(DECODER_WIDTH, flatten=False, in_units=DECODER_WIDTH)
        self.hidden_norm = nn.LayerNorm(in_channels=DECODER_WIDTH)
        self.expand = nn.Dense(4 * DECODER_WIDTH, flatten=False, in_units=DECODER_WIDTH)
        self.contract = nn.Dense(DECODER_WIDTH, flatten=False, in_units=4 * DECODER_WIDTH)

    def hybrid_forward(self, F: Any, x: Any, is_visible: Any, past: list[Any]) -> Any:
        parts = F.np.split(self.qkv(self.attention_norm(x)), 3, axis=-1)
        query, key, value = (
            F.np.swapaxes(F.npx.reshape(parts[i], (-2, -2, DECODER_HEADS, -1)), 1, 2)
            for i in range(3)
        )
        if past:
            key = F.np.concatenate([past[0], key], axis=2)
            value = F.np.concatenate([past[1], value], axis=2)
        scale = (DECODER_WIDTH / DECODER_HEADS) ** -0.5
        scores = F.np.matmul(query, F.np.swapaxes(key, 2, 3)) * scale
        if is_visible is not None:
            # With a number for a branch, stock's gradient is wrong.
            scores = F.np.where(is_visible, scores, F.np.ones_like(scores) * -1e18)
        context = F.np.matmul(F.npx.softmax(scores, axis=-1), value)
        x = x + self.project(F.npx.reshape(F.np.swapaxes(context, 1, 2), (-2, -2, -1)))
        hidden = F.npx.leaky_relu(self.expand(self.hidden_norm(x)), act_type="gelu")
        return x + self.contract(hidden), key, value


class Decoder(HybridBlock):
    """A row of logits for each token. Given each layer's past keys and values, it extends them."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(DECODER_VOCABULARY, DECODER_WIDTH)
        self.place = nn.Embedding(POSITIONS, DECODER_WIDTH)
        self.layers = nn.HybridSequential()
        self.layers.add(*(DecoderLayer() for _ in range(DECODER_LAYERS)))
        self.norm = nn.LayerNorm(in_channels=DECODER_WIDTH)
        self.decode = nn.Dense(DECODER_VOCABULARY, in_units=DECODER_WIDTH)

    def hybrid_forward(self, F: Any, tokens: Any, positions: Any, *past: Any) -> Any:
        x = self.embed(tokens) + self.place(positions)
        steps = F.npx.arange_like(tokens, axis=1)
        is_visible = None if past else F.np.expand_dims(steps, 1) >= F.np.expand_dims(steps, 0)
        present = []
        for index, layer in enumerate(self.layers):
            x, *extended = layer(x, is_visible, list(past[2 * index : 2 * index + 2]))
            present += extended
        logits = self.decode(F.np.reshape(self.norm(x), (-1, DECODER_WIDTH)))
        return [logits, *present] if past else logits
