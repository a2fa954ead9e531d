"""Prose that is true of its run, on a page and in a stored notebook."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nntheory.runner.errors import RunFailed
from nntheory.runner.notebooks import Notebook
from nntheory.runner.prose import GLUE_TYPE, page_prose, with_true_prose
from nntheory.runner.results import Run


def run_of(prose, *, verdict="holds", seed=0, **glued):
    outputs = [{"metadata": {"nntheory": {"check": {"id": "toy.a", "verdict": verdict}}}}]
    for name, text in glued.items():
        outputs.append({"data": {GLUE_TYPE: text}, "metadata": {"scrapbook": {"name": name}}})
    code = {"cell_type": "code", "source": "seed: int = 0  # seed; in [0, 9]", "outputs": outputs}
    cells = [
        {"cell_type": "markdown", "source": prose},
        code | {"metadata": {"tags": ["parameters"]}},
    ]
    return Run(Notebook("toy/one", {"cells": cells, "metadata": {}}), {"seed": seed}, {})


def page(prose, **facts):
    return page_prose(prose, run_of(prose, **facts))


def stored(prose, **facts):
    return with_true_prose(run_of(prose, **facts)).content["cells"][0]["source"]


@pytest.mark.parametrize(
    ("conditions", "facts", "shown"),
    [
        ("toy.a", {}, True),
        ("toy.a", {"verdict": "inconclusive"}, False),
        ("toy.a:not-applicable", {"verdict": "not applicable"}, True),
        ("toy.absent", {}, False),
        ("book", {}, True),
        ("book", {"seed": 1}, False),
        ("toy.a rises", {"rises": "no"}, False),
        ("toy.a !rises", {"rises": "no"}, True),
    ],
)
def test_conditions_choose_the_text(conditions, facts, shown):
    prose = f'<span data-if="{conditions}">A</span><span data-unless="{conditions}">B</span>'
    assert page(prose, **facts) == ("A" if shown else "B")


@pytest.mark.parametrize(
    "prose",
    [
        '<span data-if="risse">A</span>',
        '<span data-if="toy.a:fail">A</span>',
        '<span data-if="book">A',
        "{glue:text}`absent`",
    ],
)
def test_a_slip_in_the_prose_is_an_error(prose):
    with pytest.raises(RunFailed):
        page(prose, rises="yes")


def test_hidden_text_leaves_no_gap_and_needs_no_values():
    hidden = '<span data-if="book">{glue:text}`absent`</span>'
    assert page(f"One\n{hidden}\ntwo.", seed=1) == "One\ntwo."
    assert page(f"- one\n- {hidden}\n- two", seed=1) == "- one\n- two"
    assert page(f"{hidden} Two.", seed=1) == "Two."


def test_a_stored_notebook_has_numbers_and_boxes_that_jupyter_shows():
    prose = ":::{prf:theorem} Small\nIt is {glue:text}`gap`.\n:::"
    text = stored(prose, gap="*<b>0.5")
    assert "{" not in text and ":::" not in text and "<b>" not in text
    assert "**Theorem: Small**" in text and ">&#42;&#60;b&#62;0.5</span>" in text
    assert page(text, gap="7").split() == page(prose, gap="7").split()


def test_a_rerun_s_notebook_drops_what_is_not_true_of_it():
    prose = 'Always. <span data-if="book">It escapes.</span>'
    assert "escapes" in stored(prose) and "escapes" not in stored(stored(prose), seed=1)


def choices(tag, inside):
    gap = "\n\n" if tag == "div" else ""
    conditions = st.sampled_from(["toy.a", "book", "rises", "!rises toy.a"])
    return st.builds(
        lambda kind, when, text: f'{gap}<{tag} data-{kind}="{when}">{gap}{text}{gap}</{tag}>{gap}',
        st.sampled_from(["if", "unless"]),
        conditions,
        st.lists(inside, min_size=1, max_size=3).map(" ".join),
    )


WORDS = st.sampled_from(["one", "two", "{glue:text}`gap`"])
PROSE = st.recursive(
    st.recursive(WORDS, lambda inside: choices("span", inside), max_leaves=4),
    lambda inside: choices("div", inside),
    max_leaves=4,
)
FACTS = st.fixed_dictionaries(
    {
        "verdict": st.sampled_from(["holds", "fails"]),
        "rises": st.sampled_from(["yes", "no"]),
        "gap": st.sampled_from(["1", "2"]),
    }
)


@given(PROSE, FACTS, FACTS, st.integers(0, 1))
def test_storing_loses_no_branch_and_is_repeatable(prose, first, later, seed):
    kept = stored(prose, **first)
    assert stored(kept, **first) == kept
    assert page(kept, seed=seed, **later).split() == page(prose, seed=seed, **later).split()
