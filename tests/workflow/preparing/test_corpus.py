import csv
import random

import pytest

from aan_plugin import InputError
from aan_plugin.text.lines import read_lines
from aan_plugin.workflow.demo.corpus import generate
from aan_plugin.workflow.preparing.corpus import read_pairs
from tests.helpers import CASES, aan, write_pairs
from tests.text.test_segments import XML
from tests.workflow.preparing.test_prepare import prepare

PAIRS = [("A dog runs.", "Ein Hund rennt."), ("Yes, he does.", "Ja, das tut er."), ("It is 5.", "Es ist 5.")]


def pairs_of(path, text=None, **options):
    if text is not None:
        path.write_bytes(text.encode())
    return list(read_pairs(str(path), "en", "de", **options))


def test_a_score_column_is_refused_until_others_are_named(tmp_path, capsys):
    table = CASES / "corpus" / "score_first.tsv"
    assert prepare(table, tmp_path / "data") == 2
    message = capsys.readouterr().err
    assert "column 1" in message
    assert "--columns 2,3" in message
    assert prepare(table, tmp_path / "data", "--columns", "2,3") == 0
    assert read_lines(tmp_path / "data" / "train.en")[0] == "The pilot buys a ladder."
    assert read_lines(tmp_path / "data" / "train.de")[0] == "Der Pilot kauft eine Leiter."


@pytest.mark.parametrize(
    ("row", "column"),
    [
        ("doc-{i}\t{en}\t{de}", 1),
        ("{en}\t0,{i}\t{de}", 2),
        ("http://example.org/\t{en}\t{de}", 1),
        ("news\t{en}\t{de}", 1),
    ],
)
def test_ids_addresses_and_labels_are_not_sentences(tmp_path, row, column):
    text = "".join(row.format(i=i, en=en, de=de) + "\n" for i, (en, de) in enumerate(PAIRS * 3))
    with pytest.raises(InputError, match=f"column {column} .*--columns"):
        pairs_of(tmp_path / "x.tsv", text)


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_whatever_a_spreadsheet_writes_reads_back(tmp_path, quoting):
    draw, parts = random.Random(0), ['"', '"go"', "dog", "a,", "\t", "\n", " "]
    for _ in range(200):
        rows = [[f'{"".join(draw.choices(parts, k=3))}so it "is"' for _ in "st"] for _ in range(3)]
        with open(tmp_path / "x.tsv", "w", newline="", encoding="utf-8-sig") as file:
            csv.writer(file, "excel-tab", quoting=quoting).writerows([*PAIRS, *rows])
        assert pairs_of(tmp_path / "x.tsv") == [tuple(" ".join(cell.split()) for cell in row) for row in PAIRS + rows]


@pytest.mark.parametrize(
    "text",
    [
        '"A dog runs."\t"Ein Hund rennt."\n"Yes, he does."\t"Ja, das tut er."\n',
        'A dog runs.\tEin Hund rennt.\n"Yes, he does."\t"Ja, das tut er."\n',
        'A dog runs.\t"Ein Hund\nrennt."\nYes, he does.\tJa, das tut er.\n',
        "EN\tDE\nA dog runs.\tEin Hund rennt.\nYes, he does.\tJa, das tut er.\n",
    ],
    ids=["all quoted", "commas quoted", "line break", "header"],
)
def test_a_tables_wrapping_is_not_text(tmp_path, text):
    (tmp_path / "x.TSV").write_text(text)
    assert pairs_of(tmp_path / "x") == pairs_of(tmp_path / "x.TSV") == PAIRS[:2]


@pytest.mark.parametrize(
    ("header", "row", "columns"),
    [
        ("", "menu.open\t{0}\t{1}", (2, 3)),
        ("note\tsource\ttarget\n", "a caption\t{0}\t{1}", (2, 3)),
        ("en\tfr\tde\n", "{0}\tUn chien court.\t{1}", (1, 3)),
        ("target\tsource\n", "{1}\t{0}", (2, 1)),
    ],
    ids=["keys", "notes", "a third language", "reversed"],
)
def test_a_table_that_shows_its_text_to_be_in_other_columns_is_refused(tmp_path, header, row, columns):
    table = header + "".join(row.format(*pair) + "\n" for pair in PAIRS)
    with pytest.raises(InputError, match="--columns {},{}".format(*columns)):
        pairs_of(tmp_path / "x.tsv", table)
    assert pairs_of(tmp_path / "x.tsv", columns=columns) == PAIRS


@pytest.mark.parametrize(
    "quoted",
    [[('"Go."', '"Geh."')], [('"Go', 'Geh"')], [("Go", '"Geh'), ("now", 'jetzt"')], [('"Go," I said', '"Geh"')]],
)
def test_quotations_in_a_plain_table_are_text(tmp_path, quoted):
    assert pairs_of(tmp_path / "x.tsv", "".join(f"{en}\t{de}\n" for en, de in PAIRS + quoted)) == PAIRS + quoted


def test_only_blank_lines_may_follow_the_other_files_end(tmp_path):
    (tmp_path / "x.en").write_text("a\nb\n")
    (tmp_path / "x.de").write_text("c\nd\n\n \n")
    assert pairs_of(tmp_path / "x") == [("a", "c"), ("b", "d")]
    (tmp_path / "x.de").write_text("c\nd\n\ne\n")
    with pytest.raises(InputError, match=r"has 2 lines but .* has 4"):
        pairs_of(tmp_path / "x")


def test_wmts_xml_gives_pairs_in_either_direction(tmp_path):
    expected = [("Salt & pepper.", "Salz & Pfeffer."), ("A <b> dog!", "Ein Köter!")]
    assert pairs_of(tmp_path / "x.xml", XML) == expected
    assert list(read_pairs(str(tmp_path / "x"), "de", "en")) == [pair[::-1] for pair in expected]
    with pytest.raises(InputError, match="references in de, not in fr"):
        list(read_pairs(str(tmp_path / "x"), "en", "fr"))


def test_several_held_out_sets_are_joined_in_order(tmp_path):
    pairs = generate(46)
    parts = {"train": pairs[:40], "a": pairs[40:42], "b": pairs[42:]}
    train, a, b = (write_pairs(tmp_path / name, part) for name, part in parts.items())
    held_out = "--valid", a, "--valid", b, "--test", b, a
    assert aan("prepare", "-s", "en", "-t", "de", "--train", train, *held_out, "-o", tmp_path / "data") == 0
    for split, expected in (("valid", pairs[40:]), ("test", pairs[42:] + pairs[40:42])):
        assert (tmp_path / "data" / f"{split}.de").read_text("utf-8").splitlines() == [pair[1] for pair in expected]
