import numpy as np
import pytest

from nntheory.data import load_mask

MASK = np.array([[0, 1, 1], [1, 0, 0]], dtype=bool)


@pytest.mark.parametrize(
    "content",
    [
        "011/100",
        "011\r\n100\r\n\r\n",
        "My mask\n011 / 100\n",
        "0 1 1\n1 0 0\n",
        "a,b,c\n0,1,1\n1,0,0\n",
        "0,0;1,0;1,0\n1,0;0,0;0,0\n",
        "FALSE\tTRUE\tTRUE\nTrue\tfalse\tfalse\n".encode("utf-16"),
    ],
)
def test_every_spelling_gives_the_same_mask(write, content):
    np.testing.assert_array_equal(load_mask(write(content)), MASK, strict=True)


@pytest.mark.parametrize(
    ("save", "name"), [(np.save, "m.npy"), (np.savez, "m.npz"), (np.savetxt, "m.txt")]
)
@pytest.mark.parametrize("dtype", [bool, int, float])
def test_masks_saved_by_numpy(tmp_path, save, name, dtype):
    save(tmp_path / name, MASK.astype(dtype))
    np.testing.assert_array_equal(load_mask(str(tmp_path / name)), MASK, strict=True)


@pytest.mark.parametrize("shape", [(1, 1), (1, 4), (4, 1), (2, 3), (3, 400)])
def test_a_mask_may_be_given_as_text(shape):
    mask = np.random.default_rng(0).random(shape) < 0.5
    text = "/".join("".join(str(int(entry)) for entry in row) for row in mask)
    np.testing.assert_array_equal(load_mask(text), mask, strict=True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("011/10/100", "row 2, column 3: the cell is empty"),
        ("011/120", "row 2, column 2: '2' is neither 0 nor 1"),
        ("0,1\n0.5,1\n", "row 2, column 1"),
        ("01 01\n00 01\n", "row 1, column 1: '01' is several entries"),
        ("O11\n100\n100\n", "row 1, column 1"),
        ("", "no row of numbers"),
    ],
)
def test_a_bad_entry_is_named(write, content, message):
    with pytest.raises(ValueError, match=message):
        load_mask(write(content))


@pytest.mark.parametrize(
    ("array", "message"), [([[0, 1], [2, 0]], "row 2, column 1"), ([0, 1], "one matrix")]
)
def test_a_bad_array_is_refused(tmp_path, array, message):
    np.save(tmp_path / "m.npy", array)
    with pytest.raises(ValueError, match=message):
        load_mask(tmp_path / "m.npy")
