import random
import string

import numpy as np
import pytest

from aan_plugin.formats import datasets
from aan_plugin.text.lines import read_lines
from aan_plugin.text.reserved import RESERVED, trained_symbols
from aan_plugin.text.subwords import find_subword_model, load_codec
from aan_plugin.text.vocabulary import UNK, Vocabulary
from aan_plugin.workflow.demo.corpus import generate
from aan_plugin.workflow.preparing import placeholders
from aan_plugin.workflow.preparing import prepare as preparing
from tests.helpers import CASES, write_pairs
from tests.workflow.preparing.test_prepare import PAIRS, prepare, record

KINDS = ["sentencepiece", "bpe"]


def stored(data, split, lang):
    """Each sentence of a binary dataset, as text."""
    words, codec = Vocabulary.load(data / f"dict.{lang}.txt"), load_codec(find_subword_model(data), lang)
    ids, lengths = datasets.read_dataset(f"{data}/{split}.en-de.{lang}")
    assert UNK not in ids
    return [codec.decode(words.decode(line.tolist())) for line in np.split(ids, lengths.cumsum()[:-1])]


def test_a_piece_that_the_dictionary_lacks_is_split(tmp_path):
    train, valid = (CASES / "corpus" / f"unseen_piece.{split}" for split in ("train", "valid"))
    assert prepare(train, tmp_path / "data", "--subwords", "bpe", "--separate-vocabularies", valid=valid) == 0
    assert stored(tmp_path / "data", "valid", "en") == ["We sing Berlin."]
    assert prepare(valid, tmp_path / "like", "--like", tmp_path / "data") == 0
    assert stored(tmp_path / "like", "train", "en") == ["We sing Berlin."]


@pytest.mark.parametrize("size", [56, 10**10])
def test_any_character_can_be_spelt_at_any_vocabulary_size(tmp_path, size):
    valid = write_pairs(tmp_path / "valid", [("5 € 😀", "狗")])
    assert prepare(write_pairs(tmp_path / "x", PAIRS), tmp_path / "data", "--vocab-size", size, valid=valid) == 0
    assert stored(tmp_path / "data", "valid", "en") == ["5 € 😀"]
    words = Vocabulary.load(tmp_path / "data" / "dict.en.txt")
    assert set(RESERVED) <= set(words.symbols)
    assert trained_symbols(words, words) == []


def test_huge_numbers_mean_no_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(preparing, "_CHUNK_PAIRS", 7)
    monkeypatch.setattr(preparing, "available_cores", lambda: 1)
    monkeypatch.setattr("concurrent.futures.ProcessPoolExecutor", None)  # one core: no process may start
    huge = [word for flag in ("--vocab-size", "--max-length", "--max-ratio", "--workers") for word in (flag, 10**400)]
    assert prepare(write_pairs(tmp_path / "x", PAIRS), tmp_path / "data", "--subwords", "bpe", *huge) == 0
    assert record(tmp_path / "data")["pairs"]["train"] == len(PAIRS)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_junk_that_is_dropped_teaches_no_subwords(tmp_path, kind):
    draw = random.Random(0)

    def junk(words, letters):
        return " ".join("".join(draw.choices(string.ascii_letters, k=letters)) for _ in range(words))

    bad = [(junk(1, 3000), junk(1, 3000)), (junk(90, 9), junk(90, 9)), (junk(1, 200), "Ja.")] * 10
    for name, pairs in (("clean", PAIRS), ("noisy", PAIRS[:50] + bad + PAIRS[50:])):
        assert prepare(write_pairs(tmp_path / name, pairs), tmp_path / f"{name}-data", "--subwords", kind) == 0
    clean, noisy = (find_subword_model(tmp_path / f"{name}-data").read_bytes() for name in ("clean", "noisy"))
    assert clean == noisy
    assert record(tmp_path / "noisy-data")["pairs"]["train"] == len(PAIRS)


@pytest.mark.parametrize("kind", KINDS)
def test_a_few_training_pairs_get_the_same_placeholders_on_both_sides(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(placeholders, "FEWEST_PAIRS", 100)
    pairs = [(f"At {i} Anna says: {en}", f"Anna sagt um {i}: {de}") for i, (en, de) in enumerate(generate(400))]
    train, data = write_pairs(tmp_path / "x", pairs), tmp_path / "data"
    assert prepare(train, data, "--subwords", kind) == 0
    sides = stored(data, "train", "en"), stored(data, "train", "de")
    changed = [(i, *pair) for i, pair in enumerate(zip(*sides, strict=True)) if pair != pairs[i]]
    assert 60 < len(changed) == record(data)["stand_ins"] < 100
    for number, english, german in changed:
        assert sorted(c for c in english if c in RESERVED) == sorted(c for c in german if c in RESERVED) != []
        if "Anna" not in english and str(number) not in english and english.startswith("At"):
            assert english.split()[2] == german.split()[0]  # the name's symbol has moved with it
    assert read_lines(data / "train.en") == stored(data, "valid", "en") == [english for english, _ in pairs]
    assert prepare(train, data, "--subwords", kind, "--no-stand-ins") == 0
    assert stored(data, "train", "en") == [english for english, _ in pairs]


def test_a_placeholder_only_ever_replaces_a_word():
    for number in range(1000, 2000):
        assert placeholders.with_placeholders(f"Dog {number} runs.", "Ein Hund rennt.", share=1.0) is None
