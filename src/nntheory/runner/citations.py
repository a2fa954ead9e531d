"""Citations for a page or a notebook that stands alone, away from the book's bibliography."""

import html
from collections.abc import Mapping
from functools import cache

from pybtex.database import Entry, parse_string
from pybtex.richtext import Text

from nntheory.runner.notebooks import book_root


def citation_html(keys: str, *, anchor: str = "") -> str:
    """Authors and year for each comma-separated key, linked to the work or to `anchor` + key.

    A key that `book/refs.bib` lacks is shown as it is.
    """
    entries = _entries()

    def cite(key: str) -> str:
        if key not in entries:
            return html.escape(key)
        names = _surnames(entries[key])
        authors = f"{names[0]} et al." if len(names) > 2 else " and ".join(names)
        label = ", ".join(filter(None, [authors, _field(entries[key], "year")]))
        return _link(label, anchor + key if anchor else _address(entries[key]))

    return f"[{'; '.join(cite(key.strip()) for key in keys.split(','))}]"


def references(keys: str) -> dict[str, str]:
    """The full reference, as HTML, of each comma-separated key that `book/refs.bib` has."""
    entries, found = _entries(), {}
    for key in (key for key in map(str.strip, keys.split(",")) if key in entries):
        entry = entries[key]
        title = _link(_field(entry, "title"), _address(entry))
        venue = ("booktitle", "journal", "institution", "howpublished", "year")
        parts = [", ".join(_surnames(entry)), title, *(_field(entry, name) for name in venue)]
        found[key] = ". ".join(filter(None, parts)) + "."
    return found


def _entries() -> Mapping[str, Entry]:
    path = book_root() / "book/refs.bib"
    return _parsed(path.read_text("utf-8")) if path.exists() else {}


@cache
def _parsed(bibliography: str) -> Mapping[str, Entry]:
    return dict(parse_string(bibliography, "bibtex").entries)


def _link(label: str, address: str) -> str:
    return f'<a href="{html.escape(address)}">{label}</a>' if address else label


def _address(entry: Entry) -> str:
    address = entry.fields.get("url", "")
    return address if address.startswith(("https:", "http:")) else ""


def _surnames(entry: Entry) -> list[str]:
    return [_plain(" ".join(author.last_names)) for author in entry.persons.get("author", ())]


def _field(entry: Entry, name: str) -> str:
    return _plain(entry.fields.get(name, ""))


def _plain(latex: str) -> str:
    return html.escape(str(Text.from_latex(latex)))
