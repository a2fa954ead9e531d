"""Citations for a page that stands alone, and so has no bibliography to point to."""

import html

from pybtex.database import Entry, parse_file
from pybtex.richtext import Text

from nntheory.runner.notebooks import book_root


def citation_html(keys: str) -> str:
    """Authors and year for each comma-separated key, with the work's title and its address.

    A key that `book/refs.bib` lacks is shown as it is.
    """
    path = book_root() / "book/refs.bib"
    entries = parse_file(path, encoding="utf-8").entries if path.exists() else {}
    cited = (
        _cite(entries[key]) if key in entries else html.escape(key)
        for key in map(str.strip, keys.split(","))
    )
    return f"[{'; '.join(cited)}]"


def _cite(entry: Entry) -> str:
    names = [_plain(" ".join(author.last_names)) for author in entry.persons.get("author", ())]
    authors = f"{names[0]} et al." if len(names) > 2 else " and ".join(names)
    label = ", ".join(filter(None, [authors, _plain(entry.fields.get("year", ""))]))
    address = entry.fields.get("url", "")
    link = f' href="{html.escape(address)}"' if address.startswith(("https:", "http:")) else ""
    return f'<a{link} title="{_plain(entry.fields.get("title", ""))}">{label}</a>'


def _plain(latex: str) -> str:
    return html.escape(str(Text.from_latex(latex)))
