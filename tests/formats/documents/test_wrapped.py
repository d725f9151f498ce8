"""A wrapped paragraph is translated whole, and other lines keep their breaks."""

import random
import textwrap

import pytest

from aan_plugin.formats.documents.wrapped import WrappedText
from aan_plugin.formats.documents.wrapping import wrap
from aan_plugin.text.pipeline.masks import WORD, Masked, Span
from tests.formats.documents.scripted import FILES, HOSTILE, LINE_ENDS, longer, saying, texts, translated, words

PROSE = "The water in our street will be turned off on Monday because the old pipes have to be replaced."


def test_the_case_is_two_segments_and_keeps_its_width():
    text = (FILES / "wrapped.txt").read_text()
    greeting, paragraph = text.split("\n\n")
    document = WrappedText(text, "en", "de")
    assert texts(document) == [greeting, " ".join(paragraph.split())]
    assert translated(document, longer) == f"{longer(greeting)}\n\n{textwrap.fill(longer(texts(document)[1]), 66)}\n"


@pytest.mark.parametrize(
    "text",
    [
        "Anna Berg\n12 Harbour Road\nLeeds\n",
        "Things to buy for the party at the weekend in the garden\n- milk\n- bread\n",
        "A heading that is long enough to be taken for a full line\n=====\nText\n",
        "# A heading that is long enough to be taken for a full line\nText\n",
        "The first sentence is long enough to fill up a line.\nThe second one is about as long as the first one.\n",
        "name      what it does when it is given to the program\nsize      how large it is\n",
        "Subject: The water in our street will be off on Monday\nFrom: Anna\n",
    ],
)
def test_lines_that_were_not_wrapped_stay(text):
    result = translated(WrappedText(text, "en", "de"), longer)
    assert result.replace(" AND SO ON", "") == text.upper()


@pytest.mark.parametrize(("first", "rest"), [("", ""), ("    ", ""), ("  - ", "    "), ("12. ", "    "), ("> ", "> ")])
@pytest.mark.parametrize("width", [32, 60])
def test_indents_and_marks_stay(first, rest, width):
    text = textwrap.fill(PROSE, width, initial_indent=first, subsequent_indent=rest)
    document = WrappedText(text, "en", "de")
    assert texts(document) == [PROSE]
    longest = max(map(len, text.splitlines()))
    expected = textwrap.fill(longer(PROSE), longest, initial_indent=first, subsequent_indent=rest)
    assert translated(document, longer) == expected


@pytest.mark.parametrize(
    ("text", "segment"),
    [
        ("It is the work of a very well-\nknown painter.", "It is the work of a very well-known painter."),
        ("古い水道管を交換するため、月曜日は\n断水します。", "古い水道管を交換するため、月曜日は断水します。"),
    ],
)
def test_a_break_inside_a_word_is_no_space(text, segment):
    assert texts(WrappedText(text, "", "de")) == [segment]


@pytest.mark.parametrize("output", [*HOSTILE, "one - two 1. three > four # five " * 9])
def test_the_models_output_stays_one_paragraph(output):
    result = translated(WrappedText(textwrap.fill(PROSE, 50), "en", "de"), saying(output))
    assert result and all(line.strip() for line in result.splitlines())
    assert not any(line.startswith(("- ", "1. ", ">", "# ")) for line in result.splitlines())


@pytest.mark.parametrize("seed", range(20))
def test_random_paragraphs_are_whole_and_keep_their_width(seed):
    draw = random.Random(seed)
    width, line_end = draw.randint(60, 100), draw.choice(LINE_ENDS)
    paragraphs = [words(draw, 30, 60).capitalize() + "." for _ in range(5)]
    indents = draw.choices([("", ""), ("  ", "  "), ("* ", "  "), ("> ", "> ")], k=5)
    blocks = (
        textwrap.fill(paragraph, width, initial_indent=first, subsequent_indent=rest)
        for paragraph, (first, rest) in zip(paragraphs, indents, strict=True)
    )
    text = ("\n\n".join(blocks) + "\n" * draw.randrange(3)).replace("\n", line_end)
    document = WrappedText(text, "en", "de")
    assert texts(document) == paragraphs
    assert translated(document, str) == text
    result = translated(document, longer)
    assert texts(WrappedText(result, "de", "en")) == list(map(longer, paragraphs))
    assert max(map(len, result.split(line_end))) <= width


@pytest.mark.parametrize(
    ("items", "lines"),
    [
        (["aa bb cc dd"], ["aa bb cc", "dd"]),
        (["a ", Span("b c d e f g", WORD), " h"], ["a", "b c d e f g", "h"]),
        (["aaa bbbb ? c"], ["aaa", "bbbb ? c"]),
        (["これはペン。ちょっと"], ["これはペ", "ン。", "ちょっと"]),
        ([""], []),
    ],
)
def test_lines_break_only_between_words(items, lines):
    assert [line.restored() for line in wrap(Masked.of(items), 8)] == lines
