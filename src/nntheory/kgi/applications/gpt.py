"""A GPT-2-style language model, trained from scratch on the characters of a text."""

import copy
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from nntheory.core.arguments import require_counts
from nntheory.core.devices import resolve_device
from nntheory.data import read_text
from nntheory.kgi._initialize import initialize_
from nntheory.kgi.applications._task import Split, Task
from nntheory.kgi.applications._transformer import Transformer

_SCORED_AT_ONCE = 2048  # characters; this bounds the memory that scoring takes


def load_text(path: str | os.PathLike[str] = "") -> str:
    """Return a file's text or, without a path, Book I, Part I of Isaac Newton's Opticks.

    That is the fourth edition (1730), which is in the public domain, as transcribed by Suzanne
    Lybarger, Steve Harris, Josephine Paolucci and the Online Distributed Proofreading Team.

    >>> load_text().splitlines()[0]
    'THE FIRST BOOK OF OPTICKS'
    """
    return read_text(path or Path(__file__).with_name("opticks.txt"))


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
    ) -> None:
        require_counts(context=context, width=width, layers=layers, heads=heads)
        require_counts(batch_size=batch_size)
        if width % heads:
            raise ValueError(f"width must be a multiple of heads, and {width} is not of {heads}")
        tenth = len(text) // 10
        if tenth <= context:
            raise ValueError(
                f"a context of {context} needs {10 * (context + 1):,} characters, and the text has "
                f"{len(text):,}; give a longer text or a shorter context"
            )
        self.device, self.context, self.batch_size = resolve_device(device), context, batch_size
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
        windows = self.tokens["train"].unfold(0, self.context + 1, 1)
        while True:
            batch = windows[torch.randint(len(windows), (self.batch_size,))]
            yield cross_entropy(model(batch[:, :-1]).flatten(0, 1), batch[:, 1:].flatten())

    def decay(self, step: int, steps: int) -> float:
        return 1 - step / steps

    def score(self, model: nn.Module, split: Split) -> dict[str, float]:
        stride = self.context * (8 if split == "train" else 1)
        windows = self.tokens[split].unfold(0, self.context + 1, stride)
        surprises, hits = [], []
        for batch in windows.split(max(1, _SCORED_AT_ONCE // self.context)):
            logits, targets = model(batch[:, :-1]).flatten(0, 1), batch[:, 1:].flatten()
            surprises.append(cross_entropy(logits, targets, reduction="none"))
            hits.append(logits.argmax(1) == targets)
        perplexity = torch.cat(surprises).double().mean().exp()
        counts = self.tokens["train"].bincount(minlength=len(self.alphabet)) + 1
        blind = (counts.sum() / counts)[windows[:, 1:]].log().mean().exp()
        return {
            "error": perplexity.item(),
            "unlearnt": (perplexity / blind).item(),
            "accuracy": torch.cat(hits).double().mean().item(),
        }

    def spoiled(self) -> Self:
        """Return the task with every split shuffled. Only a model that peeks could learn that."""
        generator = torch.Generator().manual_seed(0)
        task = copy.copy(self)
        task.tokens = {
            split: tokens[torch.randperm(len(tokens), generator=generator)]
            for split, tokens in self.tokens.items()
        }
        return task

    @torch.no_grad()
    def write(self, model: nn.Module, length: int, seed: int = 0) -> tuple[str, str]:
        """Return the opening of the test text, and `length` characters sampled to follow it."""
        generator = torch.Generator().manual_seed(seed)
        prompt = min(self.context, 60)
        tokens = self.tokens["test"][:prompt]
        for _ in range(length):
            logits = model(tokens[None, -self.context :])[0, -1].nan_to_num().cpu()
            drawn = torch.multinomial(logits.softmax(0), 1, generator=generator)
            tokens = torch.cat([tokens, drawn.to(tokens)])
        text = "".join(self.alphabet[token] for token in tokens.tolist())
        return text[:prompt], text[prompt:]
