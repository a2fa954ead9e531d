"""A check as a reader sees it. These functions take a check as `results.json` holds it."""

from collections.abc import Mapping
from html import escape
from typing import Any

from nntheory.report._text import inline_html

__all__ = ["VERDICTS", "badge", "card", "inline_html"]

# Each verdict has a mark as well as a colour, for readers who cannot tell the colours apart.
VERDICTS = {"holds": "✓", "fails": "✗", "inconclusive": "?", "not applicable": "–"}


def badge(verdict: str) -> str:
    """The verdict as a coloured label."""
    mark = f'<span aria-hidden="true">{VERDICTS[verdict]}</span>'
    return f'<span class="verdict {verdict.replace(" ", "-")}">{mark}&nbsp;{verdict}</span>'


def card(check: Mapping[str, Any], link: str = "") -> str:
    """The claim, its source, the measurement against the bar, the control and the verdict.

    A card that is shown away from its chapter takes a `link` back to it.
    """
    text, control = check["text"], check["control"]
    outcome = "meets the bar" if control["meets_criterion"] else "does not meet the bar"
    rows = {
        "Source": inline_html(text["source"]),
        "Quantity": inline_html(check["quantity"]),
        "Measured": f"<b>{escape(text['measured'])}</b>",
        "Bar": escape(text["criterion"]),
        "Control": f"<b>{escape(text['control'])}</b> ({outcome}): {inline_html(control['name'])}",
    }
    if check["published"]:
        rows["Published"] = inline_html(check["published"])
    details = "".join(f"<dt>{name}</dt><dd>{value}</dd>" for name, value in rows.items())
    identifier = escape(check["id"])
    return (
        f'<div class="check-card {check["verdict"].replace(" ", "-")}" id="{identifier}">'
        f'<p class="check-claim">{badge(check["verdict"])} {inline_html(check["claim"])}</p>'
        f"<dl>{details}</dl>"
        f'<p class="check-foot">{inline_html(text["reason"])} '
        f"{check['evidence'].capitalize()} evidence. "
        f'<a href="{escape(link) or "#" + identifier}">{identifier}</a></p></div>'
    )
