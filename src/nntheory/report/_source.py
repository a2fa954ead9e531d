"""Whose claim a check tests, and which text it was read in."""

from dataclasses import dataclass
from typing import Literal

# For each maker of a claim, the texts that we may know it from, with a card's opening words.
_BASES = {
    "paper": {"paper": "The paper", "code": "The authors' code or logs"},
    "reviews": {
        "human review": "As summarised in reviews",
        "rebuttal": "The authors' rebuttal",
        "model review": "As stated in a review written by a language model",
        "summary": "As stated in a summary written by a language model",
    },
    "ours": {"ours": "Ours"},
}


@dataclass(frozen=True)
class Source:
    """Where a claim stands, who makes it, and the kind of text that we took it from."""

    where: str
    who: Literal["paper", "reviews", "ours"]
    basis: str = ""

    def __post_init__(self) -> None:
        if self.who not in _BASES:
            raise ValueError(f"who must be one of {', '.join(_BASES)}, not {self.who!r}")
        bases = list(_BASES[self.who])
        object.__setattr__(self, "basis", self.basis or bases[0])
        if self.basis not in bases:
            raise ValueError(f"basis must be one of {', '.join(bases)}, not {self.basis!r}")

    def __str__(self) -> str:
        return f"{_BASES[self.who][self.basis]}: {self.where}"


def paper(where: str, *, basis: str = "paper") -> Source:
    """A claim read in the "paper", or in its authors' "code" or logs."""
    return Source(where, "paper", basis)


def reviews(where: str, *, basis: str = "human review") -> Source:
    """A claim known only at second hand, or from the authors' "rebuttal".

    The other bases are a "human review", and a "model review" or "summary" by a language model.
    """
    return Source(where, "reviews", basis)


def ours(where: str) -> Source:
    """A claim that this book makes."""
    return Source(where, "ours")
