import numpy as np
import pytest

from nntheory.data import read_table

BODY = "0.5,0.6,0.1,1\n0.3,0.2,0.7,0\n"


@pytest.mark.parametrize(
    "first", ["2019,2020,2021,2022", "2021,2015,2010,1990", "400,410,420,430", "412.5,443,490,555"]
)
@pytest.mark.parametrize("title", ["", "Spectra\n\n", "# by us\n"])
def test_years_and_wavelengths_need_a_word_from_the_user(write, title, first):
    file = write(f"{title}{first}\n{BODY}")
    with pytest.raises(ValueError, match="may be a header or data; set `header`"):
        read_table(file)
    for header in ("yes", True):
        table = read_table(file, header=header)
        assert (table.y.tolist(), [*table.inputs, table.target]) == ([1, 0], first.split(","))
    for header in ("no", False):
        assert read_table(file, header=header).rows == 3


def test_a_word_above_numbers_settles_it(write):
    table = read_table(write("400,410,420,class\n" + BODY))
    assert (table.inputs, table.y.tolist()) == (("400", "410", "420"), [1, 0])


@pytest.mark.parametrize(
    "content",
    [
        "400,410,420,class\n0.5,0.6,0.1,cat\n0.3,0.2,0.7,dog\n",
        "country,2019,2020\nChad,2500,1700\nPeru,1500,900\n",
        "a,7,y\n1,2,3\n4,5,6\n",
    ],
)
def test_any_other_header_with_numbers_gets_a_message_that_names_header(write, content):
    with pytest.raises(ValueError, match="`header`"):
        read_table(write(content))


def test_two_numbers_are_years_only_if_they_are_a_round_step_apart(write):
    assert read_table(write("1902,1820\n594,453\n")).rows == 2
    with pytest.raises(ValueError, match="`header`"):
        read_table(write("2010,2020\n594,453\n"))


def test_a_slighter_doubt_is_a_warning(write):
    table = read_table(write("5,10,15,20\n" + BODY))
    assert table.rows == 3
    assert "`header`" in table.warnings[0]


def test_words_are_not_dropped_when_there_is_said_to_be_no_header(write):
    with pytest.raises(ValueError, match="row 1, column 1"):
        read_table(write("a,b,c,y\n" + BODY), header="no")


@pytest.mark.parametrize("scale", [1, 300, 1e6])
def test_random_samples_are_never_taken_for_a_header(write, scale):
    random = np.random.default_rng(0)
    for _ in range(50):
        whole = random.uniform(0, scale, size=(12, random.integers(2, 6))).round(2)
        assert read_table(write("\n".join(",".join(map(str, row)) for row in whole))).rows == 12
