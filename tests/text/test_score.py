import json

import pytest
import sacrebleu

from tests.helpers import aan

REFERENCE = ["Die E-Mail kam gestern an, sagte er.", "Ein Hund läuft durch den Park."]
OUTPUT = ["Die E-Mail kam heute an, sagte er.", "Ein Hund läuft durch den Park."]
PIECES = ["▁Die ▁E - Mail ▁kam ▁heute ▁an , ▁sagte ▁er .", "▁Ein ▁Hund ▁läuft ▁durch ▁den ▁Park ."]
TOKENS = ["Die E ##AT##-##AT## Ma@@ il kam heute an , sagte er .", "Ein Hund läuft durch den Park ."]


def log(lines, order=(1, 0)):
    rows = (f"S-{i}\tx\nH-{i}\t-1\t{lines[i]}\nD-{i}\t-1\t{lines[i]}\nH-{i}\t-2\tno\nD-{i}\t-2\tno\n" for i in order)
    return "2026-01-01 | INFO | loading\n" + "".join(rows)


def score(tmp_path, capsys, text, *flags, encoding="utf-8"):
    (tmp_path / "hyp").write_text(text, encoding)
    (tmp_path / "ref").write_text("\n".join(REFERENCE), encoding)
    status = aan("score", tmp_path / "hyp", tmp_path / "ref", "--lang", "de", "--json", *flags)
    printed = capsys.readouterr()
    return (status, printed.err) if status else json.loads(printed.out)


def test_every_form_of_one_output_gets_the_same_scores(tmp_path, capsys):
    expected = score(tmp_path, capsys, "\n".join(OUTPUT))
    assert expected["sacrebleu"] == round(sacrebleu.corpus_bleu(OUTPUT, [REFERENCE]).score, 2)
    assert expected["chrf"] == round(sacrebleu.corpus_chrf(OUTPUT, [REFERENCE]).score, 2)
    assert expected["compound_split_bleu"] > expected["tokenized_bleu"]
    assert score(tmp_path, capsys, "\r\n".join(OUTPUT), encoding="utf-16") == expected
    assert score(tmp_path, capsys, "\n".join(OUTPUT), "--encoding", "latin-1", encoding="latin-1") == expected
    assert score(tmp_path, capsys, log(PIECES)) == expected
    assert score(tmp_path, capsys, log(TOKENS), "--tokenized") == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (OUTPUT[0], "1 translations but"),
        (log(PIECES, [1]), "ids 0"),
        (log(PIECES * 2, [0, 1, 2]), "3 translations but"),
    ],
)
def test_unequal_counts_and_missing_ids_are_refused(tmp_path, capsys, text, message):
    status, error = score(tmp_path, capsys, text)
    assert status == 2
    assert message in error


@pytest.mark.parametrize(
    ("name", "split", "bleu"), [("newstest2014_filtered", "test", 26.23), ("newstest2013", "dev", 25.52)]
)
def test_the_authors_output_gets_their_figures(shared, capsys, name, split, bleu):
    files = shared / "data" / "authors_output" / f"{name}.tok.de", shared / "data" / name / f"{split}.de"
    assert aan("score", *files, "--lang", "de", "--tokenized", "--json") == 0
    assert json.loads(capsys.readouterr().out)["compound_split_bleu"] == pytest.approx(bleu, abs=0.03)
