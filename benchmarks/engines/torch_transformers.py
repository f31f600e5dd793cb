"""The models of `mxnet_transformers.py` in PyTorch, with their parameters in the same order."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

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

_BERT_EPSILON = 1e-12


class EncoderLayer(nn.Module):
    """A BERT layer on (time, batch, width)."""

    def __init__(self) -> None:
        super().__init__()
        self.qkv = nn.Linear(BERT_WIDTH, 3 * BERT_WIDTH)
        self.project = nn.Linear(BERT_WIDTH, BERT_WIDTH)
        self.attention_norm = nn.LayerNorm(BERT_WIDTH)
        self.expand = nn.Linear(BERT_WIDTH, BERT_HIDDEN)
        self.contract = nn.Linear(BERT_HIDDEN, BERT_WIDTH)
        self.output_norm = nn.LayerNorm(BERT_WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        qkv = self.qkv(x).unflatten(2, (BERT_HEADS, 3, -1))
        query, key, value = qkv.permute(3, 1, 2, 0, 4).unbind()
        context = functional.scaled_dot_product_attention(query, key, value)
        context = context.permute(2, 0, 1, 3).flatten(2)
        x = self.attention_norm(x + self.project(context))
        return self.output_norm(x + self.contract(functional.gelu(self.expand(x))))


def _split_heads(x: Tensor, heads: int) -> Tensor:
    return x.unflatten(2, (heads, -1)).transpose(1, 2)


class PaddedLayer(nn.Module):
    """A BERT layer on (batch, time, width)."""

    def __init__(self) -> None:
        super().__init__()
        self.qkv = nn.ModuleList(nn.Linear(BERT_WIDTH, BERT_WIDTH) for _ in range(3))
        self.project = nn.Linear(BERT_WIDTH, BERT_WIDTH)
        self.expand = nn.Linear(BERT_WIDTH, BERT_HIDDEN)
        self.contract = nn.Linear(BERT_HIDDEN, BERT_WIDTH)
        self.output_norm = nn.LayerNorm(BERT_WIDTH, _BERT_EPSILON)
        self.attention_norm = nn.LayerNorm(BERT_WIDTH, _BERT_EPSILON)
        self.drop = nn.Dropout(BERT_DROPOUT)

    def forward(self, x: Tensor, is_token: Tensor) -> Tensor:
        query, key, value = (_split_heads(layer(x), BERT_HEADS) for layer in self.qkv)
        context = functional.scaled_dot_product_attention(
            query, key, value, is_token[:, None, None], BERT_DROPOUT if self.training else 0
        )
        x = self.attention_norm(x + self.drop(self.project(context.transpose(1, 2).flatten(2))))
        return self.output_norm(x + self.drop(self.contract(functional.gelu(self.expand(x)))))


class PaddedBert(nn.Module):
    """Each token's state or, with `classes`, a sentence's logits."""

    def __init__(self, layers: int, classes: int = 0) -> None:
        super().__init__()
        self.place = nn.Embedding(POSITIONS, BERT_WIDTH)
        self.drop = nn.Dropout(BERT_DROPOUT)
        self.norm = nn.LayerNorm(BERT_WIDTH, _BERT_EPSILON)
        self.layers = nn.ModuleList(PaddedLayer() for _ in range(layers))
        self.embed = nn.Embedding(BERT_VOCABULARY, BERT_WIDTH)
        self.segment = nn.Embedding(2, BERT_WIDTH)
        self.classify = None
        if classes:
            pool = nn.Linear(BERT_WIDTH, BERT_WIDTH)
            self.classify = nn.Sequential(pool, nn.Tanh(), nn.Linear(BERT_WIDTH, classes))

    def forward(self, tokens: Tensor, segments: Tensor, lengths: Tensor) -> Tensor:
        steps = torch.arange(tokens.shape[1])
        is_token = steps < lengths[:, None]
        x = self.norm(self.drop(self.embed(tokens) + self.segment(segments) + self.place(steps)))
        for layer in self.layers:
            x = layer(x, is_token)
        return x * is_token[..., None] if self.classify is None else self.classify(x[:, 0])


class DecoderLayer(nn.Module):
    """A GPT layer on (batch, time, width)."""

    def __init__(self) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(DECODER_WIDTH)
        self.qkv = nn.Linear(DECODER_WIDTH, 3 * DECODER_WIDTH)
        self.project = nn.Linear(DECODER_WIDTH, DECODER_WIDTH)
        self.hidden_norm = nn.LayerNorm(DECODER_WIDTH)
        self.expand = nn.Linear(DECODER_WIDTH, 4 * DECODER_WIDTH)
        self.contract = nn.Linear(4 * DECODER_WIDTH, DECODER_WIDTH)

    def forward(self, x: Tensor, past: tuple[Tensor, ...]) -> tuple[Tensor, Tensor, Tensor]:
        parts = self.qkv(self.attention_norm(x)).split(DECODER_WIDTH, -1)
        query, key, value = (_split_heads(part, DECODER_HEADS) for part in parts)
        if past:
            key, value = torch.cat([past[0], key], 2), torch.cat([past[1], value], 2)
        context = functional.scaled_dot_product_attention(query, key, value, is_causal=not past)
        x = x + self.project(context.transpose(1, 2).flatten(2))
        return x + self.contract(functional.gelu(self.expand(self.hidden_norm(x)))), key, value


class Decoder(nn.Module):
    """A row of logits for each token. Given each layer's past keys and values, it extends them."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(DECODER_VOCABULARY, DECODER_WIDTH)
        self.place = nn.Embedding(POSITIONS, DECODER_WIDTH)
        self.layers = nn.ModuleList(DecoderLayer() for _ in range(DECODER_LAYERS))
        self.norm = nn.LayerNorm(DECODER_WIDTH)
        self.decode = nn.Linear(DECODER_WIDTH, DECODER_VOCABULARY)

    def forward(self, tokens: Tensor, positions: Tensor, *past: Tensor) -> Tensor | list[Tensor]:
        x = self.embed(tokens) + self.place(positions)
        present = []
        for index, layer in enumerate(self.layers):
            x, *extended = layer(x, past[2 * index : 2 * index + 2])
            present += extended
        logits = self.decode(self.norm(x).flatten(0, 1))
        return [logits, *present] if past else logits
