"""The Markdown of the site's pages, made from runs that need no kernel."""

import json

import pytest
from bs4 import BeautifulSoup

from nntheory import report
from nntheory.report._measurement import as_measurement
from nntheory.runner.errors import RunFailed
from nntheory.runner.notebooks import Notebook
from nntheory.runner.page import _MARKDOWN
from nntheory.runner.records import Record
from nntheory.runner.results import Run
from nntheory.runner.site.contents import Chapter
from nntheory.runner.site.pages import Pages


def check(name="small", measured=0.5, source=None, claim="The rate $r$ is small."):
    return report.Check(
        id=f"toy.rate.{name}",
        claim=claim,
        source=source or report.paper("Theorem 1"),
        evidence="numerical",
        quantity="rate",
        measured=as_measurement(measured),
        criterion=report.at_most(1),
        control_name="a large rate",
        control=as_measurement(5),
    ).as_json()


@pytest.fixture
def pages(book):
    """Make the pages of one chapter. `recorded` are its record's checks, run with `departures`."""

    def make(*checks, recorded=None, current=True, departures=None, **settings):
        content = json.loads(book.add("toy/one").read_text())
        content["metadata"]["nntheory"] |= settings
        for cell in content["cells"]:
            cell["source"] = "".join(cell["source"])
        shown = [{"metadata": {"nntheory": {"check": c}}} for c in checks or [check()]]
        content["cells"][-1]["outputs"] = shown
        notebook = Notebook("toy/one", content)
        origin = {"started": "2026-01-02", "cpu_seconds": 3, "hardware": "a toy", "versions": {}}
        origin |= {"command": "nntheory run toy/one --preset paper" + " -p" * bool(departures)}
        values = notebook.resolve(departures, "paper")
        results = {"parameters": values, "checks": recorded, "provenance": origin}
        record = Record(results, current) if recorded else None
        run = Run(notebook, notebook.resolve(), origin | {"code": "0" * 16})
        return Pages([Chapter("Toy", run, record, None)], None, "main")

    return make


def read(pages, text):
    return BeautifulSoup(_MARKDOWN.render(pages.page("book/page.md", text)), "html.parser")


def row(pages, identifier="toy.rate.small"):
    keys = ("", "::verdict", "::recorded", "::recorded-verdict")
    cells = "|".join(f"{{glue:text}}`{identifier}{key}`" for key in keys)
    return read(pages, f"|a|b|c|d|\n|-|-|-|-|\n|{cells}|").select("td")


def test_a_table_quotes_both_runs(pages):
    cells = row(pages(recorded=[check(measured=3)]))
    assert [cell.text for cell in cells] == ["0.5", "✓\xa0holds", "3", "✗\xa0fails"]
    assert cells[1].a["href"] == "../notebooks/toy/one.html#toy.rate.small"
    assert cells[3].a["href"] == "../notebooks/toy/one.html#recorded-toy.rate.small"


def test_a_missing_record_is_named_and_a_stale_one_is_marked(pages):
    cards = "<!-- recorded-check: toy.rate.small -->"
    assert [cell.text for cell in row(pages())[2:]] == ["not recorded"] * 2
    assert "not recorded" in read(pages(), cards).text
    stale = pages(recorded=[check(measured=3)], current=False)
    assert ["other code" in cell.text for cell in row(stale)] == [False, False, True, True]
    assert "other code" in read(stale, cards).select_one(".check-card.fails").text


def test_both_cards_of_a_check_can_stand_on_one_page(pages):
    text = "<!-- check: toy.rate.small -->\n\n<!-- recorded-check: toy.rate.small -->"
    page = read(pages(recorded=[check(measured=3)]), text)
    cards = {card["id"]: card.b.text for card in page.select(".check-card")}
    assert cards == {"toy.rate.small": "0.5", "recorded-toy.rate.small": "3"}
    assert "--preset paper" in page.text


def test_an_unknown_id_fails_unless_a_record_is_still_to_be_made(pages, book):
    quote = "{glue:text}`toy.rate.large::recorded`"
    for text in (quote, quote.replace("recorded", "verdict")):
        with pytest.raises(RunFailed, match=r"book/page\.md asks for 'toy\.rate\.large'"):
            read(pages(), text)
    (book.root / "book/records").mkdir(parents=True)
    (book.root / "book/records/paper.yml").write_text("toy/one: {}")
    assert read(pages(), quote).text.strip() == "not recorded"
    assert read(pages(recorded=[check("large", 7)]), quote).text.strip() == "7"
    with pytest.raises(RunFailed):
        read(pages(recorded=[check()]), quote)


@pytest.mark.parametrize(
    ("settings", "is_at_scale"),
    [
        ({}, False),
        ({"paper_scale": True}, True),
        ({"paper_scale": True, "departures": {"steps": 20}}, False),
        ({"paper_scale": True, "departures": {"seed": 2}}, True),
        ({"paper_scale": True, "departures": {"label": "a"}}, False),
        ({"paper_scale": True, "departures": {"label": "a"}, "keeps_scale": ["label"]}, True),
        ({"paper_scale": True, "recorded": None}, False),
    ],
)
def test_only_a_run_at_the_papers_scale_is_called_so(pages, settings, is_at_scale):
    book = pages(**{"recorded": [check()], **settings})
    assert ("## At the paper's scale" in book.chapter(book.chapters[0])) == is_at_scale
    for text in ("scoreboard", "status", "recorded-check: toy.rate.small"):
        assert ("At the paper's scale" in read(book, f"<!-- {text} -->").text) == is_at_scale
