import datetime

import openpyxl
import pytest

from nntheory.data import load_mask, read_table


@pytest.fixture
def workbook(tmp_path):
    def save(**sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return save


def test_a_sheet_is_read_like_a_csv_file(workbook):
    day = datetime.date(2024, 5, 1)
    rows = [["Survey"], [], [None, "day", "a", "b", "ill"]]
    rows += [[None, day, 1.234, "7", True], [None, day, -1e-20, 8, False]]
    table = read_table(workbook(Data=rows), ignore="day")
    assert (table.x.tolist(), table.y.tolist()) == ([[1.234, 7], [-1e-20, 8]], [1, -1])
    assert (table.inputs, table.warnings) == (("a", "b"), ())


def test_the_sheet_that_was_read_is_named_if_there_are_several(workbook):
    table = read_table(workbook(Notes=[["Read me"]], Train=[[5, 2]], Test=[[3, 4]]))
    assert table.y.tolist() == [2]
    assert "3 sheets, and only 'Train' was read" in table.warnings[0]


@pytest.mark.parametrize("damage", [None, "#DIV/0!", "=A3+1"])
def test_a_bad_cell_is_named_by_its_place_in_the_sheet(workbook, damage):
    with pytest.raises(ValueError, match=r"row 4, column 1 \('a'\)"):
        read_table(workbook(Data=[["a", "y"], [], [1, 2], [damage, 4]]))


def test_a_workbook_that_is_cut_short_or_empty_is_refused(workbook):
    file = workbook(Data=[])
    with pytest.raises(ValueError, match="no sheet with a row of numbers"):
        read_table(file)
    file.write_bytes(file.read_bytes()[:-30])
    with pytest.raises(ValueError, match="damaged workbook"):
        read_table(file)


@pytest.mark.parametrize("kind", [int, bool])
def test_a_mask_in_a_workbook(workbook, kind):
    mask = [[False, True, True], [True, False, False]]
    assert load_mask(workbook(Mask=[list(map(kind, row)) for row in mask])).tolist() == mask
