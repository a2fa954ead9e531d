"""A check: one claim, measured, and the verdict that follows."""

import math
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal, get_args

from nntheory.report._criteria import Criterion
from nntheory.report._display import show_card
from nntheory.report._measurement import Measurement, as_measurement, json_number
from nntheory.report._source import Source
from nntheory.report._text import format_measurement, format_number

Evidence = Literal["exact", "numerical", "statistical"]
Verdict = Literal["holds", "fails", "inconclusive", "not applicable"]


@dataclass(frozen=True, kw_only=True)
class Check:
    """One claim with its measurement, bar and control. `report.check` builds and shows one."""

    id: str
    claim: str
    source: Source
    evidence: Evidence
    quantity: str
    measured: Measurement
    criterion: Criterion
    control_name: str
    control: Measurement
    published: str | None = None
    broken_hypotheses: tuple[str, ...] = ()
    degenerate: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z0-9_]+(\.[a-z0-9_-]+)+", self.id):
            raise ValueError(f"check id {self.id!r} must look like embedding.trajectory.mlp-gd")
        if self.evidence not in get_args(Evidence):
            raise ValueError(f"evidence must be one of {get_args(Evidence)}, not {self.evidence!r}")
        if self.evidence == "statistical" and self.measured.interval is None:
            raise ValueError(f"{self.id} is statistical, so its measurement needs an interval")

    @property
    def verdict(self) -> Verdict:
        return self._decide()[0]

    @property
    def reason(self) -> str:
        """The verdict's cause, in a sentence."""
        return self._decide()[1]

    @property
    def control_meets_criterion(self) -> bool:
        defined = self.criterion.is_defined and not math.isnan(self.control.value)
        return defined and self.criterion.judge(self.control) == "meets"

    def _decide(self) -> tuple[Verdict, str]:
        if self.broken_hypotheses:
            names = "; ".join(self.broken_hypotheses)
            return "not applicable", f"This run breaks a hypothesis of the claim: {names}."
        if self.degenerate:
            return "inconclusive", f"This run cannot decide: {'; '.join(self.degenerate)}."
        if not (self.measured.is_finite and self.criterion.is_defined):
            return "inconclusive", "The measurement is not finite."
        outcome = self.criterion.judge(self.measured)
        if outcome == "straddles":
            return "inconclusive", "The interval straddles the bar."
        if outcome == "misses":
            return "fails", "The measurement misses the bar."
        if self.control_meets_criterion:
            return "inconclusive", "The control meets the bar too, so meeting it shows nothing."
        return "holds", "The measurement meets the bar, and the control does not."

    def _digits(self) -> int:
        """Enough digits that no number looks equal to a bar from which it differs."""
        numbers: list[Any] = [*self.measured.ends, *self.control.ends, self.criterion.low]
        bars = (self.criterion.low, self.criterion.high)
        pairs = [(x, bar) for x in numbers for bar in bars if abs(x - bar) > 0]
        for digits in range(3, 17):
            if all(format_number(x, digits) != format_number(bar, digits) for x, bar in pairs):
                return digits
        return 17

    def as_json(self) -> dict[str, Any]:
        """The check as `results.json` holds it."""
        digits = self._digits()
        return {
            "id": self.id,
            "claim": self.claim,
            "source": asdict(self.source),
            "evidence": self.evidence,
            "quantity": self.quantity,
            **self.measured.as_json(),
            "criterion": {
                "low": json_number(self.criterion.low),
                "high": json_number(self.criterion.high),
                "strict": self.criterion.strict,
            },
            "control": {
                "name": self.control_name,
                **self.control.as_json(),
                "meets_criterion": self.control_meets_criterion,
            },
            "published": self.published,
            "broken_hypotheses": list(self.broken_hypotheses),
            "degenerate": list(self.degenerate),
            "verdict": self.verdict,
            "text": {
                "source": str(self.source),
                "measured": format_measurement(self.measured, digits),
                "criterion": self.criterion.describe(digits),
                "control": format_measurement(self.control, digits),
                "reason": self.reason,
            },
        }


def check(
    id: str,
    *,
    claim: str,
    source: Source,
    evidence: Evidence,
    quantity: str,
    measured: Any,
    criterion: Criterion,
    control: tuple[str, Any],
    published: str | None = None,
    hypotheses: Mapping[str, Any] | None = None,
    degenerate: Mapping[str, Any] | None = None,
) -> None:
    """Compute a claim's verdict, show its card, and record it for `results.json`.

    `measured` is a number, or anything with `value`, `low` and `high`. `control` names a
    neighbouring case and gives the same measurement on it. `published` is the paper's own figure.
    `hypotheses` says of each hypothesis of the claim whether this run satisfies it.
    `degenerate` says of each mishap, such as "training diverged", whether it befell this run;
    one that did makes the verdict inconclusive.
    """
    control_name, control_measured = control
    record = Check(
        id=id,
        claim=claim,
        source=source,
        evidence=evidence,
        quantity=quantity,
        measured=as_measurement(measured),
        criterion=criterion,
        control_name=control_name,
        control=as_measurement(control_measured),
        published=published,
        broken_hypotheses=tuple(name for name, met in (hypotheses or {}).items() if not met),
        degenerate=tuple(name for name, befell in (degenerate or {}).items() if befell),
    ).as_json()
    show_card(record)
