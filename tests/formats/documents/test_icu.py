"""An ICU message keeps its syntax, and each of its branches is translated in its sentence."""

import random
from itertools import product
from pathlib import Path

import pytest
from pyicumessageformat import Parser

from aan_plugin.errors import InputError
from aan_plugin.formats.documents.icu import MAX_NESTING
from aan_plugin.formats.documents.lines import LineDocument
from aan_plugin.text.pipeline.masks import MASK, Masked
from aan_plugin.text.pipeline.spans import mask_spans

PLURALS = (Path(__file__).parents[2] / "cases" / "meaning" / "plurals.en").read_text().splitlines()


def translated(line, translations):
    """Each `_` in a translation is the segment's next span."""
    document = LineDocument(line)
    written = []
    for segment in document.segments:
        masks = iter(span.mask for span in segment.spans)
        text = translations[MASK.sub("_", segment.text)]
        written.append(Masked("".join(next(masks) if sign == "_" else sign for sign in text), segment.spans))
    return document.write(written)


def in_capitals(line):
    document = LineDocument(line)
    return document.write([Masked(masked.text.upper(), masked.spans) for masked in map(mask_spans, document.segments)])


def formatted(nodes, values):
    texts = []
    for node in nodes:
        if isinstance(node, str):
            texts.append(node)
        elif "options" in node:
            texts.append(formatted(node["options"][values[node["name"]]], values))
        else:
            texts.append(f"<{node['name'].upper()}>")
    return "".join(texts)


@pytest.mark.parametrize(
    ("line", "translations", "expected"),
    [
        (
            PLURALS[0],
            {"You have _ new message": "Sie haben _ Nachricht", "You have _ new messages": "Sie haben _ Nachrichten"},
            "{count, plural, one {Sie haben # Nachricht} other {Sie haben # Nachrichten}}",
        ),
        (
            PLURALS[1],
            {
                "No files in the folder": "Im Ordner keine Dateien.",
                "_ file in the folder": "Im Ordner _ Datei.",
                "_ files in the folder": "Im Ordner _ Dateien.",
            },
            "Im Ordner {n, plural, =0 {keine Dateien} one {# Datei} other {# Dateien}}.",
        ),
        (
            PLURALS[2],
            {
                "He sent you a gift.": "Er hat etwas geschickt.",
                "She sent you a gift.": "Sie hat etwas geschickt.",
                "They sent you a gift.": "Sie haben etwas geschickt.",
            },
            "{gender, select, male {Er hat} female {Sie hat} other {Sie haben}} etwas geschickt.",
        ),
        (
            "{n} file{n,plural,one{} other{s}}",
            {"_ file": "_ Datei", "_ files": "_ Dateien"},
            "{n} {n,plural,one{Datei} other{Dateien}}",
        ),
        (
            "{n, plural, other {# dogs}}",
            {"_ dogs": "l'_ {a} #1 d'eau"},
            "{n, plural, other {l''# '{a}' '#'1 d'eau}}",
        ),
        (
            "<b>{n, plural, one {A dog} other {Dogs}}</b> ran",
            {"_A dog_ ran": "_Ein Hund_ lief", "_Dogs_ ran": "_Hunde_ liefen"},
            "{n, plural, one {<b>Ein Hund</b> lief} other {<b>Hunde</b> liefen}}",
        ),
    ],
)
def test_each_branch_is_translated_in_its_sentence(line, translations, expected):
    assert translated(line, translations) == expected


@pytest.mark.parametrize(
    "template",
    [
        "{n, plural, offset:1 =0 {[nobody]} one {{name} [and] # [other]} other {{name} [and] # [others]}} [came].",
        "{n, selectordinal, one {#st} other {#th}} [place at] {when, time, short}",
        "{n, plural, one {{g, select, male {[he]} other {[she]}} [has] # [cat]} other {[none]}}",
        "{a, plural, one {# [cat]} other {# [cats]}} [and] {b, plural, one {# [dog]} other {# [dogs]}}",
        "<a href=\"{url}\">{n, plural, one {#px [dog]} other {#px [cat]}}</a> [it''s] '{'",
        "- {n, plural,\tone {[a]\t[b]}\tother {[c]}}\t[cell]",
    ],
)
def test_only_the_prose_changes(template):
    parts = template.replace("]", "[").split("[")
    expected = "".join(part.upper() if number % 2 else part for number, part in enumerate(parts))
    assert in_capitals("".join(parts)) == expected


def test_a_count_reads_as_a_number_that_suits_its_branch():
    segments = LineDocument("{n} {n, plural, =0 {a #} =1 {b #} one {c #} other {d #}}").segments
    assert [{span.reads_as for span in segment.spans} for segment in segments] == [{"0"}, {"1"}, {"1"}, {"47"}]


def test_many_branches_do_not_multiply_the_sentence():
    branches = " ".join(f"k{number} {{word {number}}}" for number in range(50))
    segments = LineDocument(f"A long sentence has {{x, select, {branches} other {{none}}}} in it.").segments
    assert sum("sentence" in segment.text for segment in segments) == 1


@pytest.mark.parametrize("line", ["{n, plural, one {a}", "{n, plural, offset:- other {a}}", "a, select, {b}"])
def test_what_does_not_parse_is_text(line):
    assert LineDocument(line).segments == [Masked(line)]


def test_nesting_has_a_limit():
    def nested(depth):
        return "{x, select, other {" * depth + "a" + "}}" * depth

    assert in_capitals(nested(MAX_NESTING)) == nested(MAX_NESTING).replace("{a}", "{A}")
    for depth in (MAX_NESTING + 1, 5000):
        with pytest.raises(InputError, match="nests more than 10"):
            LineDocument(nested(depth))


def test_a_message_says_the_translated_words_for_all_values():
    generator = random.Random(1)

    def message(depth, in_plural):
        pieces = ["dog", "cats", "it's", "a''b", "'{' ", "{name}", ".", *(["#", "'#' "] if in_plural else [])]
        parts = generator.choices(pieces, k=generator.randrange(4))
        for _ in range(generator.randrange(3) if depth else 0):
            name = generator.choice("ab")
            one, other = message(depth - 1, True), message(depth - 1, True)
            parts.insert(generator.randint(0, len(parts)), f"{{{name}, plural, one {{{one}}} other {{{other}}}}}")
        return " ".join(parts)

    for _ in range(300):
        line = f"{message(0, False)} {{a, plural, one {{{message(2, True)}}} other {{x}}}} {message(1, False)}"
        source, translation = Parser().parse(line), Parser().parse(in_capitals(line))
        for a, b in product(["one", "other"], repeat=2):
            values = {"a": a, "b": b}
            assert formatted(translation, values).split() == formatted(source, values).upper().split(), line


@pytest.mark.parametrize(
    ("translation", "expected"),
    [
        ("Ihr 24. Tag", "Ihr {n, selectordinal, one {#} other {#}}. Tag"),
        ("Ihr 24th Tag", "Ihr {n, selectordinal, one {#st} other {#th}} Tag"),
        ("Ihr letzter Tag", "Der {n, selectordinal, one {#st} other {#th}} Tag"),
    ],
)
def test_an_ordinal_is_read_as_one_and_keeps_its_count(translation, expected):
    line = "Your {n, selectordinal, one {#st} other {#th}} day"
    assert translated(line, {"Your 24th day": translation, "Your _ day": "Der _ Tag"}) == expected
