"""The architecture and initialisation of GPT-2, at any size."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention


class Block(nn.Module):
    """Causal self-attention, then a perceptron; each reads a LayerNorm and adds to the stream."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm, self.perceptron_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attend, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.expand, self.contract = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.activation, self.dropout = nn.GELU("tanh"), nn.Dropout(dropout)

    def forward(self, stream: Tensor) -> Tensor:
        projected = self.attend(self.attention_norm(stream)).unflatten(2, (3, self.heads, -1))
        queries, keys, values = projected.permute(2, 0, 3, 1, 4)
        attended = scaled_dot_product_attention(
            queries, keys, values, dropout_p=self.dropout.p * self.training, is_causal=True
        )
        stream = stream + self.dropout(self.mix(attended.transpose(1, 2).flatten(2)))
        hidden = self.activation(self.expand(self.perceptron_norm(stream)))
        return stream + self.dropout(self.contract(hidden))


class Transformer(nn.Module):
    """Maps tokens (batch × length) to logits for the next ones, through the tied embedding."""

    def __init__(
        self, vocabulary: int, context: int, width: int, layers: int, heads: int, dropout: float
    ) -> None:
        super().__init__()
        self.tokens = nn.Parameter(0.02 * torch.randn(vocabulary, width))
        self.positions = nn.Parameter(0.02 * torch.randn(context, width))
        self.blocks = nn.Sequential(*(Block(width, heads, dropout) for _ in range(layers)))
        self.dropout, self.norm = nn.Dropout(dropout), nn.LayerNorm(width)
        for name, layer in self.named_modules():
            if isinstance(layer, nn.Linear):
                writes_to_stream = name.endswith(("mix", "contract"))
                shrink = math.sqrt(2 * layers) if writes_to_stream else 1
                nn.init.normal_(layer.weight, std=0.02 / shrink)
                nn.init.zeros_(layer.bias)

    def forward(self, tokens: Tensor) -> Tensor:
        stream = nn.functional.embedding(tokens, self.tokens) + self.positions[: tokens.shape[1]]
        return self.norm(self.blocks(self.dropout(stream))) @ self.tokens.T
