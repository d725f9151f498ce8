"""What a model cannot say is in its translation exactly once, whatever the model does."""

import json
import logging
import random
import re

import numpy as np
import pytest

from aan_plugin import Translator
from aan_plugin.engine.engine import Engine
from aan_plugin.engine.search import Hypothesis
from aan_plugin.text.lines import read_lines
from aan_plugin.text.pipeline.alphabet import Alphabet
from aan_plugin.text.pipeline.masks import Masked
from aan_plugin.text.pipeline.placeholders import NAMES
from aan_plugin.text.pipeline.spans import mask_spans
from aan_plugin.text.reserved import RESERVED
from aan_plugin.text.subwords import SentencePiece
from aan_plugin.text.vocabulary import EOS, UNK, Vocabulary
from aan_plugin.workflow.demo.corpus import generate
from tests.helpers import CASES, aan

SENTENCES = [pair.en for pair in generate(20, seed=5)]
SPANS = {
    "unknown.en": [["🐕"], ["🌧"], ["東京"], ["€"]],
    "verbatim.en": [
        ["https://example.com/a?b=1&c=2"],
        ["anna@example.org"],
        ["$1.234,56", "17", "2024"],
        ["<b>", "</b>", '<a href="x.html">', "</a>"],
        ["{name}", "{count}"],
        ["%s", "%d"],
        ["12345"],
    ],
}
TAG = re.compile(r"<[^>]+>")


@pytest.fixture(scope="module")
def translator(model):
    return Translator.load(model, "cpu")


@pytest.fixture
def behave(monkeypatch):
    """Makes the model write `rewrite(source ids)`, and returns the list of the sources that it is given."""

    def install(rewrite):
        def search(_, requests, options, __):
            seen.extend(request.source for request in requests)
            rows = [[[*rewrite(request.source[:-1]), EOS] for _ in range(options.nbest)] for request in requests]
            return [[Hypothesis(np.array(ids), -1.0, np.zeros(len(ids)), False) for ids in row] for row in rows]

        seen = []
        monkeypatch.setattr(Engine, "search", search)
        return seen

    return install


def assert_carried(source, spans, translation):
    assert [translation.count(span) for span in spans] == [1] * len(spans), translation
    assert TAG.findall(translation) == TAG.findall(source)
    assert not re.search("⁇|<unk>|[\0-\x1f]|  ", translation)


@pytest.mark.parametrize("name", SPANS)
def test_each_span_of_the_cases_is_in_every_translation_once(translator, name):
    lines = read_lines(CASES / "documents" / name)
    found = translator.nbest(lines, 4)
    for line, spans, translations in zip(lines, SPANS[name], found, strict=True):
        for translation in translations:
            assert_carried(line, spans, translation.text)


@pytest.mark.parametrize("habit", ["copies", "drops", "repeats", "reverses", "babbles", "is silent"])
def test_spans_survive_a_model_that(translator, behave, habit):
    rng = random.Random(habit)
    habits = {
        "copies": list,
        "drops": lambda ids: [i for i in ids if rng.random() < 0.7],
        "repeats": lambda ids: ids + ids,
        "reverses": lambda ids: ids[::-1],
        "babbles": lambda ids: [rng.choice([UNK, rng.randrange(4, 290)]) for _ in ids],
        "is silent": lambda _: [],
    }
    behave(habits[habit])
    words = ["https://a.org/x?y=1", "b@c.org", "{name}", "{{n}}", "${v}", "%(k)s", "東京", "Привет", "4711"]
    marks = ["<b>", "</b>", "<br/>", '<a href="x. Y">', "</a>", "<p>", "👍🏽", "🇩🇪", "&amp;", RESERVED[0]]
    for _ in range(25):
        spans = rng.sample(words + marks, rng.randint(1, 9))
        tokens = " ".join(rng.sample(SENTENCES, rng.randint(1, 3))).split()
        for span in spans:
            tokens.insert(rng.randint(0, len(tokens)), span)
        glued = [
            not {left, right} & {*words} and {left, right} & {*marks}
            for left, right in zip(tokens, [*tokens[1:], ""], strict=True)
        ]
        line = "".join(
            token + rng.choice(["", " "] if glue else [" "]) for token, glue in zip(tokens, glued, strict=True)
        )
        (found,) = translator.nbest([f"%s {line} %d"], 3, split=rng.choice(["sentences", "none"]))
        for text, *_ in found:
            assert_carried(line, [*spans, "%s", "%d"], text)
            assert text.index("%s") < text.index("%d")
            assert habit == "babbles" or not any(name in text for name in NAMES)


@pytest.mark.parametrize(
    "line",
    [
        "A dog sees {name}, and %s.",
        "<b>A dog sees a cat.</b> 🐕",
        "<p>A dog sees a cat.</p><p><i>A cat sees a dog</i>.</p>",
        "Does a dog see Dvořák?",
        "🐕 A dog sees 5 €.",
        r"A dog sees a cat.<br>A cat sees a dog.\nA dog sees a &quot;cat&quot;.\n",
    ],
)
def test_a_model_that_copies_gives_the_line_back(translator, behave, line):
    behave(list)
    assert translator.translate([line]) == [line]


def test_a_lowercase_word_loses_its_unknown_accent_and_is_translated(translator, behave):
    behave(list)
    assert translator.translate(["A naïve dog."]) == ["A naive dog."]


def test_spans_survive_in_a_sentence_too_long_for_the_model(translator, behave):
    behave(list)
    line = " ".join(f"<i id={number}>a dog {{n{number}}}" for number in range(400))
    assert_carried(line, [span.text for span in mask_spans(Masked(line)).spans], translator.translate([line])[0])


def test_a_line_that_passes_is_searched_once_and_a_line_of_spans_never(translator, behave, monkeypatch):
    seen = behave(lambda ids: [*ids[-2::-1], ids[-1]])
    monkeypatch.setattr(Engine, "score", None)
    only_spans = ["🌧 🌧", "<b>{x}</b>: https://a.org", "12345", "Привет, мир"]
    assert translator.translate([*SENTENCES, *only_spans])[len(SENTENCES) :] == only_spans
    assert len(seen) == len(SENTENCES)


def test_byte_pieces_that_training_seldom_saw_are_unknown(model, monkeypatch):
    monkeypatch.setattr(SentencePiece, "encode", lambda _, text: [f"<0x{byte:02X}>" for byte in text.encode()])
    vocabulary = Vocabulary([("<0xC3>", 5000), ("<0xA9>", 5000), ("<0xA8>", 2)])
    alphabet = Alphabet(SentencePiece(model / "spm.model"), vocabulary)
    assert (alphabet.knows("é"), alphabet.knows("è")) == (True, False)


def test_what_was_carried_is_counted_and_marked_and_carrying_can_be_turned_off(model, capsys):
    def run(*flags):
        assert aan("translate", model, "-i", CASES / "documents/unknown.en", "--device", "cpu", "--jsonl", *flags) == 0
        out, err = capsys.readouterr()
        return [json.loads(line) for line in out.splitlines()], err

    records, err = run()
    assert [record["carried"] for record in records] == [["🐕"], ["🌧"], ["東京"], ["5 €"]]
    assert "carried over untranslated: 4, in 4 of the lines" in err
    assert "unknown to the model" not in err
    records, err = run("--no-carry")
    assert not any(record["carried"] or "🐕" in record["text"] for record in records)
    assert "carried" not in err


@pytest.mark.parametrize("carry", [True, False])
def test_input_in_another_script_is_warned_of(translator, caplog, carry):
    with caplog.at_level(logging.WARNING):
        translator.translate(["Собака бежит по пляжу.", SENTENCES[0]], carry=carry)
    assert "unknown to the model" in caplog.text


def test_a_trained_model_puts_tags_around_the_right_word(translator):
    words = {"dog": "Hund", "cat": "Katze", "horse": "Pferd", "teacher": "Lehrer", "woman": "Frau"}
    cases = [(line, word) for line, _ in generate(400, seed=7) for word in words if f" {word} " in line]
    found = translator.translate([line.replace(f" {word} ", f" <b>{word}</b> ", 1) for line, word in cases])
    judged = [
        (text, words[word])
        for text, (_, word) in zip(found, cases, strict=True)
        if re.search(rf"\b{words[word]}\b", text)
    ]
    assert len(judged) > 100
    assert sum(f"<b>{word}</b>" in text for text, word in judged) > 0.8 * len(judged)
