"""What the five applications' pages quote: the authors' logs, and our own records.

The authors' figures are from their repository, github.com/kuangdai/mlp_kgi (MIT licence), as
submitted (commit 6819f96) and as revised after the reviews (ce9f496). The differences are our
summary of the revision's logs: KGI minus the baseline, paired by seed, with a 95% t interval.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Logged(NamedTuple):
    """One score of the authors' runs, as a mean over seeds."""

    version: str
    score: str
    baseline: str
    kgi: str
    difference: str | None = None


# Each application's first row is its headline score, with all ten seeds.
LOGS = {
    "classification": (
        Logged("revision", "accuracy", "47.42%", "47.71%", "+0.28 [−0.01, 0.57] points"),
        Logged(
            "revision, with BatchNorm", "accuracy", "51.10%", "51.21%", "+0.11 [−0.29, 0.51] points"
        ),
        Logged("submission, half as long", "accuracy", "46.65%", "47.53%"),
    ),
    "spectra": (
        Logged("revision", "answers within 0.005", "81.8%", "84.9%", "+3.1 [−1.2, 7.4] points"),
        Logged("submission, best seven seeds", "answers within 0.01", "88.51%", "90.06%"),
    ),
    "deeponet": (
        Logged("revision", "relative error", "9.13%", "7.47%", "−1.7 [−3.6, 0.3] points"),
        Logged("submission, half as long", "relative error", "17.88%", "10.45%"),
    ),
    "vae": (Logged("submission and revision", "JEMMIG", "0.61", "0.71", "+0.10 [−0.04, 0.24]"),),
    "gpt": (
        Logged("both", "accuracy", "20.24%", "20.51%", "+0.27 [−0.02, 0.55] points"),
        Logged("both", "perplexity", "8,592", "9,312", "+720 [53, 1,386]"),
        Logged("both, best five seeds", "accuracy", "20.56%", "20.89%"),
    ),
}


def logged_rows(application: str) -> list[dict[str, object]]:
    """Return the authors' figures as the rows of a table."""
    titles = "Version", "Score", "Baseline", "KGI", "Difference, all ten seeds"
    return [dict(zip(titles, row, strict=True)) for row in LOGS[application]]


def logged_difference(application: str, row: int = 0) -> str:
    """Return what KGI changes in the authors' logs, with every seed kept.

    >>> logged_difference("vae")
    '+0.10 [−0.04, 0.24] in JEMMIG'
    """
    logged = LOGS[application][row]
    return f"{logged.difference} in {logged.score}"


def settings(template: str, parameters: Mapping[str, Any]) -> str:
    """Fill `template` with a record's parameters.

    >>> settings("widths {hidden} and {steps:,} steps", {"hidden": [8, 4], "steps": 1000})
    'widths 8-4 and 1,000 steps'
    """
    lists = {key: "-".join(map(str, v)) for key, v in parameters.items() if isinstance(v, list)}
    return template.format_map({**parameters, **lists})


def in_words(check: Mapping[str, Any], better: str = "better", worse: str = "worse") -> str:
    """Return a recorded comparison's measurement and outcome, for a sentence.

    >>> in_words({"verdict": "fails", "text": {"measured": "1.3 [1.1, 1.5]"}}, "faster", "slower")
    '1.3 [1.1, 1.5] (slower)'
    """
    outcome = {"holds": better, "fails": worse}.get(check["verdict"], "undecided")
    return f"{check['text']['measured']} ({outcome})"
