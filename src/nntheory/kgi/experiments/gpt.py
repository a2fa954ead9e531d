"""For the chapter "Training a small GPT": GPT-2 at any size, on the characters of a text."""

import copy
import math
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, scaled_dot_product_attention

from nntheory.core.arguments import as_count
from nntheory.core.devices import resolve_device
from nntheory.core.seeds import derive, torch_generator
from nntheory.data import read_text
from nntheory.kgi import initialize_
from nntheory.kgi.experiments.shared.tasks import Split, Task

_SCORED_AT_ONCE = 2048  # characters; this bounds the memory that scoring takes


def load_text(path: str | os.PathLike[str] = "") -> str:
    """Return a file's text or, without a path, Book I, Part I of Isaac Newton's Opticks.

    That is the fourth edition (1730), which is in the public domain, as transcribed by Suzanne
    Lybarger, Steve Harris, Josephine Paolucci and the Online Distributed Proofreading Team.

    >>> load_text().splitlines()[0]
    'THE FIRST BOOK OF OPTICKS'
    """
    return read_text(path or Path(__file__).with_name("opticks.txt"))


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
        """Return the stream (batch × length × width) with both terms added."""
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
        """Return logits: batch × length × vocabulary."""
        stream = nn.functional.embedding(tokens, self.tokens) + self.positions[: tokens.shape[1]]
        return self.norm(self.blocks(self.dropout(stream))) @ self.tokens.T


class LanguageModel(Task):
    """Predicting the next character; the error is the perplexity per character.

    The first eight tenths of the text are for training, the next for validation and the last for
    testing. The training score is taken on a tenth too, spread over the training part. The baseline
    is GPT-2's initialisation, and KGI is bias mode with bounds ±1, or [0, 1] after the GELU. The
    learning rate falls linearly to zero. "accuracy" is the share of characters guessed right, and
    "unlearnt" the perplexity over that of the training characters' frequencies.
    """

    clip = 1.0

    def __init__(
        self,
        text: str,
        *,
        context: int,
        width: int,
        layers: int,
        heads: int,
        batch_size: int,
        dropout: float = 0,
        device: str = "cpu",
        seed: int = 0,
    ) -> None:
        context, batch_size = as_count(context, "context"), as_count(batch_size, "batch_size")
        width, layers = as_count(width, "width"), as_count(layers, "layers")
        heads = as_count(heads, "heads")
        if width % heads:
            raise ValueError(f"width must be a multiple of heads, and {width} is not of {heads}")
        tenth = len(text) // 10
        if tenth <= context:
            raise ValueError(
                f"the text is too short: a tenth of it is held out for testing, so a context of "
                f"{context} needs {10 * (context + 1):,} characters, and the text has "
                f"{len(text):,}; give a longer text"
                + (f", or a context of at most {tenth - 1}" if tenth > 1 else "")
            )
        self.device, self.context, self.batch_size = resolve_device(device), context, batch_size
        self.seed = seed
        points = np.frombuffer(text.encode("utf-32-le"), dtype="<u4")
        alphabet, codes = np.unique(points, return_inverse=True)
        self.alphabet = "".join(map(chr, alphabet))
        tokens = torch.tensor(codes, device=self.device)
        self.tokens: dict[Split, Tensor] = {
            "train": tokens[: -2 * tenth],
            "validation": tokens[-2 * tenth : -tenth],
            "test": tokens[-tenth:],
        }
        self._new_model = partial(
            Transformer, len(alphabet), context, width, layers, heads, dropout
        )

    def build(self, method: str) -> nn.Module:
        """Return the transformer, initialised by `method`."""
        model = self._new_model()
        if method == "KGI":
            bounds = {
                name: (0, 1) if name.endswith("contract") else (-1, 1)
                for name, layer in model.named_modules()
                if isinstance(layer, nn.Linear)
            }
            initialize_(model, bounds=bounds, mode="bias")
        return model

    def losses(self, model: nn.Module) -> Iterator[Tensor]:
        """Yield the cross-entropy on stretches of the training text, drawn at random."""
        windows = self.tokens["train"].unfold(0, self.context + 1, 1)
        while True:
            batch = windows[torch.randint(len(windows), (self.batch_size,))]
            yield cross_entropy(model(batch[:, :-1]).flatten(0, 1), batch[:, 1:].flatten())

    def decay(self, step: int, steps: int) -> float:
        """Return a factor that falls linearly from 1."""
        return 1 - step / steps

    def score(self, model: nn.Module, split: Split) -> dict[str, float]:
        """Return the perplexity, over stretches of `context` characters."""
        stride = self.context * (8 if split == "train" else 1)
        windows = self.tokens[split].unfold(0, self.context + 1, stride)
        surprises, hits = [], []
        for batch in windows.split(max(1, _SCORED_AT_ONCE // self.context)):
            logits, targets = model(batch[:, :-1]).flatten(0, 1), batch[:, 1:].flatten()
            surprises.append(cross_entropy(logits, targets, reduction="none"))
            hits.append(logits.argmax(1) == targets)
        with np.errstate(over="ignore"):
            perplexity = float(np.exp(torch.cat(surprises).cpu().numpy().mean(dtype=float)))
        counts = self.tokens["train"].bincount(minlength=len(self.alphabet)) + 1
        blind = (counts.sum() / counts)[windows[:, 1:]].log().mean().exp()
        return {
            "error": perplexity,
            "unlearnt": perplexity / blind.item(),
            "accuracy": float(torch.cat(hits).cpu().numpy().mean()),
        }

    def spoiled(self) -> Self:
        """Return the task with every split shuffled. Only a model that peeks could learn that."""
        generator = torch_generator(derive(self.seed, "characters"))
        task = copy.copy(self)
        task.tokens = {
            split: tokens[torch.randperm(len(tokens), generator=generator)]
            for split, tokens in self.tokens.items()
        }
        return task

    @torch.no_grad()
    def write(self, model: nn.Module, length: int, seed: int = 0) -> tuple[str, str]:
        """Return the opening of the test text, and `length` characters sampled to follow it."""
        generator = torch_generator(seed)
        prompt = min(self.context, 60)
        tokens = self.tokens["test"][:prompt]
        for _ in range(as_count(length, "length", 0)):
            logits = model(tokens[None, -self.context :])[0, -1].nan_to_num().cpu()
            drawn = torch.multinomial(logits.softmax(0), 1, generator=generator)
            tokens = torch.cat([tokens, drawn.to(tokens)])
        text = "".join(self.alphabet[token] for token in tokens.tolist())
        return text[:prompt], text[prompt:]


def language_model(*, path: str, **options: Any) -> LanguageModel:
    """Return the task on `load_text(path)`, so that a `Blueprint` need not hold the text."""
    return LanguageModel(load_text(path), **options)
