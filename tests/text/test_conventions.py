"""What is told from a dictionary, and how text is then written for the model."""

import io
import itertools
import random
from collections import Counter

import pytest
import sentencepiece

from aan_plugin.text import moses
from aan_plugin.text.conventions import Conventions
from aan_plugin.text.subwords import MosesBPE, SentencePiece, load_codec
from aan_plugin.text.vocabulary import UNK, Vocabulary
from aan_plugin.workflow.demo.corpus import generate
from aan_plugin.workflow.preparing.learning import learn_bpe

WORDS = ["".join(letters) for letters in itertools.product("bdgklmst", "aeiou", ("n", "rt"))]


def corpus():
    rng = random.Random(0)
    forms = ('{} {} {}, "{} {}".', "{} {}'s {} {} {}.", "{} {} Zurich {} {} {}.")
    return [rng.choice(forms).format(rng.choice(WORDS).title(), *rng.choices(WORDS, k=4)) for _ in range(400)]


def learn_spm(lines, size, kind="bpe", **options):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=model,
        vocab_size=size,
        model_type=kind,
        hard_vocab_limit=False,
        minloglevel=2,
        num_threads=1,
        **options,
    )
    return model.getvalue()


def train_subwords(path, lines, size=500):
    """Returns the function that cut the training text, and the dictionary."""
    if path.name == "bpe.codes":
        path.write_bytes(learn_bpe(Counter(" ".join(lines).split()), size))
        cut = MosesBPE(path, "en").segment
    else:
        path.write_bytes(learn_spm(lines, size))
        cut = SentencePiece(path).segment
    return cut, Vocabulary.from_counts(Counter(piece for line in lines for piece in cut(line)))


@pytest.mark.parametrize("name", ["bpe.codes", "spm.model"])
@pytest.mark.parametrize("case", ["kept", "lower", "true"])
@pytest.mark.parametrize("tokenizer", ["none", "moses", "moses-no-escape"])
def test_each_pipeline_is_recognised_and_repeated(name, case, tokenizer, tmp_path):
    import sacremoses

    tokenize, raw = sacremoses.MosesTokenizer("en").tokenize, corpus()
    lines = raw if tokenizer == "none" else [tokenize(x, escape=tokenizer == "moses", return_str=True) for x in raw]
    lines = [{"kept": line, "lower": line.lower(), "true": line[0].lower() + line[1:]}[case] for line in lines]
    cut, vocabulary = train_subwords(tmp_path / name, lines)
    found = Conventions.infer(vocabulary.usage, name == "bpe.codes", Counter(cut(line)[0] for line in lines))
    assert found == Conventions(case, tokenizer)
    codec = load_codec(tmp_path / name, "en", vocabulary, found)
    for text, line in zip(raw[:30], lines, strict=False):
        assert codec.encode(text) == cut(line)
        assert codec.encode(text.replace("'", "’").replace(' "', " “").replace('"', "”")) == cut(line)
        assert codec.decode(cut(line)) == (text.lower() if case == "lower" else text)
    if case == "true":
        assert codec.encode("Zurich ban") == cut("Zurich ban")


@pytest.mark.parametrize(
    ("pieces", "case"),
    [
        ("猫 在 雪地 。", "kept"),
        ("القط في الثلج", "kept"),
        ("კატა თოვლში არის", "kept"),
        ("the cat <0xF0> <BT> [MASK] ##AT##-##AT##", "lower"),
        ("кот на снегу", "lower"),
        ("the cat Paris", "kept"),
        ("1 2 3", "kept"),
    ],
)
def test_caseless_scripts_and_markers_are_no_evidence(pieces, case):
    assert Conventions.infer(dict.fromkeys(pieces.split(), 9), is_bpe=True) == Conventions(case, "moses")


@pytest.mark.parametrize(("capitals", "size", "case"), [(2, 2000, "true"), (30, 2000, "kept"), (2, 200, "kept")])
def test_a_large_dictionary_alone_shows_truecasing(capitals, size, case):
    counts = dict.fromkeys(WORDS, 100) | {word.title(): capitals for word in WORDS[:9]}
    counts |= {f"Name{number}": 1 for number in range(size)}
    assert Conventions.infer(counts, is_bpe=True).case == case


def test_fragments_in_lower_case_are_not_truecased():
    assert Conventions.infer({"open": 90, "File": 60, ".": 5}, True, {"open": 90, "File": 10}).case == "kept"


@pytest.mark.parametrize("counts", [[1] * 4, [100] * 4, [0] * 4, [-1, -2, -3, -4], [4, 5, 6, 7]])
def test_a_dictionary_without_real_counts_has_each_piece_once(counts):
    usage = Vocabulary(zip(["▁.", "▁,", "▁The", "▁the"], counts, strict=True)).usage
    assert usage == dict.fromkeys(["▁.", "▁,", "▁The", "▁the"], 1)
    assert Conventions.infer(usage, is_bpe=False) == Conventions()


def test_a_mark_that_the_model_has_seen_is_kept(tmp_path):
    cut, vocabulary = train_subwords(tmp_path / "spm.model", ['“It’s "so", isn\'t it”'] * 9)
    assert load_codec(tmp_path / "spm.model", "en", vocabulary, Conventions()).encode("“It’s»") == cut('“It’s"')


@pytest.mark.parametrize("name", ["bpe.codes", "spm.model"])
def test_a_larger_model_cuts_as_the_dictionarys_own_did(name, tmp_path):
    lines = [moses.tokenize(pair[1], "de") for pair in generate(200)]
    cut, vocabulary = train_subwords(tmp_path / name, lines, 100)
    cut_longer, _ = train_subwords(tmp_path / name, lines, 400)
    codec = load_codec(tmp_path / name, "de", vocabulary)
    assert UNK in vocabulary.encode(cut_longer(lines[0]))
    assert [codec.segment(line) for line in lines] == [cut(line) for line in lines]


@pytest.mark.parametrize("kind", ["bpe", "unigram"])
def test_missing_pieces_are_split_and_bytes_left_whole(kind, tmp_path):
    lines, rng = [pair[1] for pair in generate(200)], random.Random(1)
    (tmp_path / "spm.model").write_bytes(learn_spm(lines, 600, kind, byte_fallback=True, character_coverage=1))
    plain = SentencePiece(tmp_path / "spm.model")
    pieces = map(plain.processor.id_to_piece, range(len(plain.processor)))
    vocabulary = Vocabulary.from_counts({piece: 1 for piece in pieces if len(piece) == 1 or rng.random() < 0.5})
    codec = load_codec(tmp_path / "spm.model", "de", vocabulary)
    for line in lines:
        assert UNK not in vocabulary.encode(codec.encode(line))
        assert codec.decode(codec.encode(line + "😀")) == line + "😀"


@pytest.mark.parametrize("codes", ["#version: 0.2\ni n</w>\nl in</w>\n", "n </w>\ni n</w>\nl in</w>\n"])
def test_a_word_is_respelt_where_undoing_merges_is_not_enough(codes, tmp_path):
    (tmp_path / "codes").write_text(codes)
    codec = MosesBPE(tmp_path / "codes", "en", Vocabulary.from_counts(dict.fromkeys(["l@@", "in", "ab@@"], 2)))
    assert codec.encode("lin ablin жжlin") == ["l@@", "in", "ab@@", "l@@", "in", "жж@@", "l@@", "in"]


def test_a_few_latin_openings_do_not_make_a_script_without_case_truecased():
    counts = {"▁개가": 990, "▁달린다": 1000, "▁iPhone": 10, "▁www": 5, ".": 1000}
    assert Conventions.infer(counts, False, openings={"▁개가": 990, "▁iPhone": 10}).case == "kept"
