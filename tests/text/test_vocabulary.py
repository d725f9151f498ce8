"""A dictionary reads the same whether or not its rows are all plain."""

import pytest

from aan_plugin import InputError
from aan_plugin.text.vocabulary import EOS, SPECIALS, Vocabulary


def load(tmp_path, text):
    (tmp_path / "dict.txt").write_text(text, "utf-8")
    return Vocabulary.load(tmp_path / "dict.txt")


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("a 3\n\xa0 2\nb\tc 1\n7 0\n", [("a", 3), ("\xa0", 2), ("b\tc", 1), ("7", 0)]),
        ("\ufeffa 3\r\nb 2\r\n\r\n", [("a", 3), ("b", 2)]),
        ("a 1 3\nb 1 2\n", [("a 1", 3), ("b 1", 2)]),
        ("a -3 \n  2\n", [("a", -3), (" ", 2)]),
        ("a 3\na 2 #fairseq:overwrite\n", [("a", 3), ("a", 2)]),
    ],
)
def test_rows_keep_their_pieces_and_counts(tmp_path, text, rows):
    vocabulary = load(tmp_path, text)
    assert list(zip(vocabulary.symbols, vocabulary.counts, strict=True)) == [(s, 1) for s in SPECIALS] + rows
    assert vocabulary.count(rows[-1][0]) == rows[-1][1] and vocabulary.count("absent") == 0


@pytest.mark.parametrize("row", ["a 1", "<unk> 1", "b", "b x", "\nb 1", "b\n1"])
def test_a_bad_row_is_named(tmp_path, row):
    with pytest.raises(InputError, match="line 2"):
        load(tmp_path, f"a 5\n{row}\nc 1\n")


def test_only_whole_fillers_are_silent(tmp_path):
    pieces = ["madeupword0000", "xmadeupword0001", "madeupword00020"]
    vocabulary = load(tmp_path, "".join(f"{piece} 0\n" for piece in pieces))
    assert vocabulary.decode([4, 5, 6, EOS]) == pieces[1:]


@pytest.mark.parametrize(
    "odd", ["", " ", "a b", "a 1", "\n", "a\r", "\x85", "\ufeffa", '"\\n"', "\ud800", "x #aan:quoted"]
)
def test_any_piece_survives_saving_even_twice(odd, tmp_path):
    for pieces in ([odd], [odd, "plain", odd]):
        Vocabulary((piece, 1) for piece in pieces).save(tmp_path / "dict.txt")
        assert Vocabulary.load(tmp_path / "dict.txt").symbols[4:] == pieces


def test_a_badly_quoted_piece_is_refused(tmp_path):
    (tmp_path / "dict.txt").write_text('a 1\n"\\x" 1 #aan:quoted\n')
    with pytest.raises(InputError, match="line 2: expected a piece in JSON's quotes"):
        Vocabulary.load(tmp_path / "dict.txt")
