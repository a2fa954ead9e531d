"""A check as a reader sees it. These functions take a check as `results.json` holds it."""

from collections.abc import Mapping
from html import escape
from typing import Any

from nntheory.report._text import inline_html

__all__ = ["VERDICTS", "badge", "card", "inline_html"]

# Each verdict has a mark as well as a colour, for readers who cannot tell the colours apart.
VERDICTS = {"holds": "✓", "fails": "✗", "inconclusive": "?", "not applicable": "–"}
_COLOURS = dict(zip(VERDICTS, ("#00694b", "#b23c00", "#735c00", "#57606a"), strict=True))


def badge(verdict: str) -> str:
    """The verdict as a coloured label."""
    mark = f'<span aria-hidden="true">{VERDICTS[verdict]}</span>'
    return f'<span class="verdict {verdict.replace(" ", "-")}">{mark}&nbsp;{verdict}</span>'


def card(check: Mapping[str, Any], link: str = "", *, code: str = "", recorded: str = "") -> str:
    """The claim, its source, the measurement against the bar, the control and the verdict.

    A card that is shown away from its chapter takes a `link` back to it. `code` is markup that
    leads to the lines that computed the check. A record's card names its run in the markup
    `recorded`, and has an anchor of its own, so that it can stand beside the default run's.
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
    if recorded:
        rows["Run"] = recorded
    if code:
        rows["Code"] = code
    details = "".join(f"<dt>{name}</dt><dd>{value}</dd>" for name, value in rows.items())
    identifier = escape(check["id"])
    anchor = f"recorded-{identifier}" if recorded else identifier
    look = check["verdict"].replace(" ", "-") + " ours" * (check["source"]["who"] == "ours")
    return (
        f'<div class="check-card {look}" id="{anchor}">'
        f'<p class="check-claim">{badge(check["verdict"])} {inline_html(check["claim"])}</p>'
        f"<dl>{details}</dl>"
        f'<p class="check-foot">{inline_html(text["reason"])} '
        f"{check['evidence'].capitalize()} evidence. "
        f'<a href="{escape(link) or "#" + anchor}">{identifier}</a></p></div>'
    )


def styled_card(check: Mapping[str, Any]) -> str:
    """The card with its colours inline, which is all that JupyterLab allows a stored output."""
    colour = _COLOURS[check["verdict"]]
    styles = {
        '<div class="check-card': f"border-left: 5px solid {colour}; padding: 4px 12px",
        '<span class="verdict': f"background-color: {colour}; color: #ffffff; padding: 2px 8px",
    }
    markup = card(check)
    for opening, style in styles.items():
        markup = markup.replace(opening, opening.replace(" ", f' style="{style}" '), 1)
    return markup
