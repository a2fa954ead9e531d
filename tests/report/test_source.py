import pytest

from nntheory import report


@pytest.mark.parametrize(
    ("source", "who", "basis", "opening"),
    [
        (report.paper("§2"), "paper", "paper", "The paper"),
        (report.paper("§2", basis="code"), "paper", "code", "The authors' code"),
        (report.reviews("§2"), "reviews", "human review", "As summarised in reviews"),
        (report.reviews("§2", basis="rebuttal"), "reviews", "rebuttal", "The authors' rebuttal"),
        (report.Source("§2", "ours"), "ours", "ours", "Ours"),
    ],
)
def test_a_source_keeps_who_and_names_its_text(source, who, basis, opening):
    assert (source.who, source.basis) == (who, basis)
    assert str(source).startswith(opening)


@pytest.mark.parametrize("basis", ["model review", "summary"])
def test_a_models_text_is_named_as_one(basis):
    assert "written by a language model" in str(report.reviews("§2", basis=basis))


def test_a_basis_must_suit_who_makes_the_claim():
    with pytest.raises(ValueError, match="one of paper, code, not 'summary'"):
        report.paper("§2", basis="summary")
