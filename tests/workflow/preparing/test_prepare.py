import gzip
import json
import lzma
from pathlib import Path

import pytest
from fairseq.data import Dictionary, data_utils

from aan_plugin.text.lines import read_lines
from aan_plugin.text.subwords import find_subword_model, load_codec
from aan_plugin.workflow.demo.corpus import generate
from aan_plugin.workflow.preparing import prepare as preparing
from aan_plugin.workflow.preparing.corpus import read_pairs
from tests.helpers import CASES, aan, write_pairs

PAIRS = generate(120)


def prepare(train, output, *flags, valid=None):
    return aan("prepare", "-s", "en", "-t", "de", "--train", train, "--valid", valid or train, "-o", output, *flags)


def record(folder):
    return json.loads((folder / "prepare.json").read_text())


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def sgm(lines, documents=(0, 1)):
    half = len(lines) // 2
    parts = [[f'<seg id="{i}">{line}</seg>' for i, line in enumerate(part, 1)] for part in (lines[:half], lines[half:])]
    return "".join(
        f'<doc sysid="ref" docid="d{d}">\n<p>\n' + "\n".join(parts[d]) + "\n</p>\n</doc>\n" for d in documents
    )


@pytest.mark.parametrize("flags", [[], ["--subwords", "bpe", "--separate-vocabularies"]])
def test_fairseq_reads_back_the_text(tmp_path, flags):
    data = tmp_path / "data"
    assert prepare(write_pairs(tmp_path / "x", PAIRS), data, *flags) == 0
    for lang, lines in zip(("en", "de"), zip(*PAIRS, strict=True), strict=True):
        words, codec = Dictionary.load(str(data / f"dict.{lang}.txt")), load_codec(find_subword_model(data), lang)
        for split in ("train", "valid"):
            dataset = data_utils.load_indexed_dataset(str(data / f"{split}.en-de.{lang}"), words)
            assert [codec.decode(words.string(dataset[i]).split()) for i in range(len(dataset))] == list(lines)
            assert dataset[0][-1] == words.eos()
    assert ((data / "dict.en.txt").read_bytes() == (data / "dict.de.txt").read_bytes()) == (not flags)


@pytest.mark.slow
def test_every_form_of_the_same_text_gives_the_same_bytes(tmp_path, monkeypatch):
    english, german = (list(side) for side in zip(*PAIRS, strict=True))
    (tmp_path / "packed.en.gz").write_bytes(gzip.compress("\r\n".join(english).encode("utf-16")))
    (tmp_path / "packed.de.xz").write_bytes(
        lzma.compress("\n".join(german).replace("ö", "o\u0308").encode("utf-8-sig"))
    )
    (tmp_path / "table.tsv").write_text("".join(f"{en}\t{de}\tCC-BY\n" for en, de in PAIRS))
    (tmp_path / "wmt-src.en.sgm").write_text(sgm(english))
    (tmp_path / "wmt-ref.de.sgm").write_text(sgm(german, documents=(1, 0)))
    assert prepare(write_pairs(tmp_path / "plain", PAIRS), tmp_path / "expected") == 0
    monkeypatch.setattr(preparing, "_CHUNK_PAIRS", 7)
    for prefix, workers in (("packed", 2), ("table", 1), ("table.tsv", 1), ("wmt", 1)):
        assert prepare(tmp_path / prefix, tmp_path / "out", "--workers", workers) == 0
        assert contents(tmp_path / "out") == contents(tmp_path / "expected")


def test_a_stray_carriage_return_shifts_no_pair(tmp_path):
    assert prepare(CASES / "corpus" / "stray_cr", tmp_path) == 0
    for lang in ("en", "de"):
        raw = (CASES / "corpus" / f"stray_cr.{lang}").read_bytes().decode()
        assert read_lines(tmp_path / f"train.{lang}") == [" ".join(line.split()) for line in raw.split("\n")[:3]]


def test_unequal_files_are_refused_and_nothing_is_written(tmp_path, capsys):
    assert prepare(CASES / "corpus" / "unequal", tmp_path / "out") == 2
    message = capsys.readouterr().err
    assert "unequal.en has 3 lines" in message
    assert "unequal.de has 2" in message
    assert not list(tmp_path.iterdir())


def test_an_empty_side_drops_a_training_pair_but_no_test_pair(tmp_path):
    assert prepare(CASES / "corpus" / "empty_side", tmp_path, "--test", CASES / "corpus" / "empty_side") == 0
    assert record(tmp_path)["pairs"] == {"train": 2, "valid": 3, "test": 3}
    assert record(tmp_path)["dropped"]["empty"] == 1


def test_cleaning_counts_each_reason_and_overlap_is_reported(tmp_path, capsys):
    bad = [("dog " * 99, "Hund " * 99), ("x" * 9000, "y"), ("dog", "Hund " * 30), ("", "Hund")]
    train = write_pairs(tmp_path / "train", [*PAIRS[:50], *bad, *PAIRS[50:100]])
    assert prepare(train, tmp_path / "out", "--max-length", 60, valid=write_pairs(tmp_path / "valid", PAIRS[97:])) == 0
    assert record(tmp_path / "out")["dropped"] == {"empty": 1, "too_long": 2, "ratio": 1}
    assert list(read_pairs(str(tmp_path / "out" / "train"), "en", "de")) == PAIRS[:100]
    assert "3 of the 23 valid sentences" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("files", "flags", "message"),
    [
        ({}, [], "there is no"),
        ({"x.tsv": b"a\tb\nc\td\te\n"}, [], "x.tsv, line 2"),
        ({"x.en": b"caf\xe9\n", "x.de": b"a\n"}, [], "x.en, line 1"),
        ({"x.en": b"\n", "x.de": b"a\n"}, [], "no training pair is left"),
        ({"x.en": b"abcdefgh\n", "x.de": b"ijklmnop\n"}, ["--vocab-size", 6], "--vocab-size 6"),
        ({"x.en": b"a\n", "x.de": b"a\n", "out/notes.txt": b""}, [], "notes.txt"),
    ],
)
def test_bad_input_is_named(tmp_path, capsys, files, flags, message):
    for name, content in files.items():
        Path(tmp_path, name).parent.mkdir(exist_ok=True)
        Path(tmp_path, name).write_bytes(content)
    assert prepare(tmp_path / "x", tmp_path / "out", *flags) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out" / "prepare.json").exists()


def test_wmts_own_sgml_reads_as_the_plain_test_set(shared):
    found, plain = (
        list(read_pairs(f"{shared}/data/{p}", "en", "de")) for p in ("sgm/newstest2014-deen", "newstest2014/test")
    )
    assert len(found) == 3003
    assert found == plain


@pytest.mark.parametrize(
    ("pair", "limit", "cure"),
    [
        (("dog", "Hund " * 30), [], ["--max-ratio", "inf"]),
        (("dog " * 99, "Hund " * 99), ["--max-length", 60], ["--max-length", 999]),
    ],
)
def test_a_limit_that_would_drop_most_pairs_is_named_and_nothing_is_written(tmp_path, capsys, pair, limit, cure):
    train = write_pairs(tmp_path / "x", PAIRS[:20] + [pair] * 21)
    assert prepare(train, tmp_path / "out", *limit) == 2
    assert f"raise {cure[0]}" in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["x.de", "x.en"]
    assert prepare(train, tmp_path / "out", *cure) == 0
    assert record(tmp_path / "out")["pairs"]["train"] == 41
    assert prepare(write_pairs(train, PAIRS[:20] + [pair] * 20), tmp_path / "half", *limit) == 0


def test_copies_and_duplicates_are_counted_and_kept(tmp_path, capsys):
    assert prepare(CASES / "corpus" / "copied_pairs.tsv", tmp_path) == 0
    assert "3 have a target that copies the source, and 1 duplicate" in capsys.readouterr().err
    found = record(tmp_path)
    assert (found["copies"], found["duplicates"], found["pairs"]["train"]) == (3, 1, 5)


def test_each_splits_share_of_unknown_pieces_is_reported(tmp_path, capsys):
    train = write_pairs(tmp_path / "train", [(en.lower(), de) for en, de in PAIRS])
    valid = write_pairs(tmp_path / "valid", PAIRS[:9])
    assert prepare(train, tmp_path / "out", "--train-tokenized", valid=valid) == 0
    words, shares = Dictionary.load(str(tmp_path / "out" / "dict.en.txt")), []
    for lang in ("en", "de"):
        dataset = data_utils.load_indexed_dataset(str(tmp_path / "out" / f"valid.en-de.{lang}"), words)
        ids = [number for i in range(len(dataset)) for number in dataset[i][:-1].tolist()]
        shares.append(ids.count(words.unk()) / len(ids))
    assert record(tmp_path / "out")["unknown"] == {"train": [0, 0], "valid": pytest.approx(shares, abs=1e-6)}
    log = capsys.readouterr().err
    assert f"many unknown pieces in valid: {shares[0]:.2%} of en, {shares[1]:.2%} of de; with --train-tokenized" in log
    assert "unknown pieces in train: 0.00% of en" in log and log.count("many unknown") == 1
