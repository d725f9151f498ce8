"""A model that writes trees is recognised, and keeps its tokens. The sample text is model-written."""

import random
from collections import Counter

import pytest

from aan_plugin.conversion.exporting.trees import are_trees
from aan_plugin.formats.folder import Defaults, ModelFolder
from tests.helpers import aan, train, write_pairs

NOUNS = ("dog", "cat", "horse", "Anna", "farmer", "river")
VERBS = ("run", "sleep", "sing", "wait")


def parsed_sentences(count):
    rng = random.Random(0)
    for _ in range(count):
        noun, verb = rng.choice(NOUNS), rng.choice(VERBS)
        tree = f"(S (NP DT NN )NP , (VP VBZ RB (VP {verb} )VP )VP . )S"
        yield f"The {noun} , does n't {verb} .", tree


@pytest.fixture(scope="module", params=[(), ("--subwords", "bpe", "--train-tokenized")], ids=["sentencepiece", "bpe"])
def export(request, tmp_path_factory):
    root = tmp_path_factory.mktemp("parser")
    corpus = write_pairs(root / "text", list(parsed_sentences(60)), ("en", "tree"))
    flags = "--train", corpus, "--valid", corpus, "--max-ratio", 100, "--workers", 1, *request.param
    assert aan("prepare", "-s", "en", "-t", "tree", *flags, "-o", root / "data") == 0
    checkpoint = train(root / "data", root / "run", updates=1)

    def run(*flags):
        assert aan("export", checkpoint, "--data", root / "data", *flags, "-o", root / "model") == 0
        return ModelFolder.open(root / "model")

    return run


def test_a_parser_keeps_its_lines_and_tokens_whole(export, capsys):
    folder = export()
    assert "taken not to translate, since it writes bracketed trees" in capsys.readouterr().err
    assert (folder.translates, folder.split) == (False, "none")
    assert folder.defaults == Defaults(max_len_a=8, max_len_b=300)
    codecs = folder.load_codecs(folder.load_vocabularies())
    for pair in parsed_sentences(5):
        for codec, line in zip(codecs, pair, strict=True):
            assert codec.decode(codec.encode(line)) == line


def test_flags_come_before_what_is_inferred(export, capsys):
    folder = export("--translates", "--min-len", 5, "--max-len-a", 1, "--tokenizer", "auto,moses")
    assert "taken not to translate" not in capsys.readouterr().err
    assert (folder.translates, folder.split) == (True, "sentences")
    assert folder.defaults == Defaults(min_len=5, max_len_a=1, max_len_b=300)
    assert folder.text[1].conventions.tokenizer == "moses"
    assert export("--split", "sentences").split == "sentences"


@pytest.mark.parametrize(
    ("pieces", "is_bpe", "expected"),
    [
        ("▁( S ▁( NN ▁dogs ) ▁( VB ▁run ))", False, True),
        ("[IN:GET_WEATHER rain in [SL:PLACE Oslo ] ]", True, True),
        ("( S ( NN dogs ) ( VB run ) )", True, True),
        ("(NP (VP " + " ".join(f"word{number}" for number in range(100)), True, True),
        ("▁bS ▁bNP ▁NN ▁eNP ▁bVP ▁VB ▁eVP ▁. ▁eS", False, True),
        ("The dog ( a pug ) ran down to the river , and then it swam home .", True, False),
        ("▁( 笑 ) " + "我 们 今 天 去 " * 10, False, False),
        ("", False, False),
    ],
)
def test_trees_are_told_from_prose(pieces, is_bpe, expected):
    assert are_trees(Counter(pieces.split()), is_bpe) == expected
