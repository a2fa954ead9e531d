import pytest

from nntheory.data import read_table


def labelled(labels):
    return "a\tkind\n" + "".join(f"{i}.5\t{label}\n" for i, label in enumerate(labels.split()))


def test_three_names_become_indices_in_alphabetical_order(write):
    table = read_table(write(labelled("owl Cat dog cat dog OWL")))
    assert (table.y.tolist(), table.class_count, table.warnings) == ([2, 0, 1, 0, 1, 2], 3, ())
    assert "3 classes (Cat as 0, dog as 1, owl as 2)" in table.description


@pytest.mark.parametrize(
    ("labels", "classes"),
    [("owl cat dog cat owl", "OWL, cat"), ("8 3 5 3 8", "8,3"), ("8 3 5 3 8", [8, 3.0])],
)
def test_two_classes_can_be_picked_in_any_order(write, labels, classes):
    table = read_table(write(labelled(labels)), classes=classes, binary=True)
    assert (table.x.tolist(), table.y.tolist()) == ([[0.5], [1.5], [3.5], [4.5]], [-1, 1, 1, -1])
    assert (table.rows, table.class_count) == (4, 2)
    assert table.description.endswith("Set aside: 1 row of other classes.")


def test_a_class_of_one_row_may_be_a_slip(write):
    [warning] = read_table(write(labelled("cat dog cat dog dgo"))).warnings
    assert "row 6, column 2 ('kind'): no other row has the class 'dgo'" in warning


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ("cat dog cat dog dgo", {"binary": True}, "row 6.*'dgo' is a third class.*`classes`"),
        ("cat dog owl", {"classes": "cat,eel"}, "'eel', which is not in.*cat, dog, owl"),
        ("cat dog owl", {"classes": "cat"}, "two or more different"),
        ("cat dog owl", {"classes": "cat,CAT"}, "two or more different"),
        ("cat dog owl", {"classes": "cat,dog,owl", "binary": True}, "must name two different"),
        ("5% 7% 5% 9%", {}, "neither numbers nor a few classes"),
        (" ".join(f"{mass}kg" for mass in range(12)), {}, "neither numbers nor a few classes"),
    ],
)
def test_what_is_no_set_of_classes_is_refused(write, labels, options, message):
    with pytest.raises(ValueError, match=message):
        read_table(write(labelled(labels)), **options)
