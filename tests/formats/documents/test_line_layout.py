"""A line's indent, tabs, marks and rules never reach the model, and come back as they were."""

import random
from pathlib import Path

import pytest

from aan_plugin.formats.documents.lines import LineDocument, TextDocument
from aan_plugin.text.pipeline.masks import Masked

MEANING = Path(__file__).parents[2] / "cases" / "meaning"


def with_segments_marked(document):
    return document.write([Masked(f"|{segment.text}|", segment.spans) for segment in document.segments])


@pytest.mark.parametrize(
    ("name", "marked"),
    [
        ("list_marks.en", ["1. |A dog runs.|", "- |A man rides a bicycle.|", "======== |Results| ========"]),
        (
            "whitespace.en",
            ["    |The window is open.|", "\t|The door is closed.|", "|Red|\t|Green|\t|Blue|", "|12|\t|34|\t|56|"],
        ),
    ],
)
def test_the_sample_files_keep_their_layout(name, marked):
    lines = (MEANING / name).read_text().splitlines()
    assert [with_segments_marked(LineDocument(line)) for line in lines] == marked


@pytest.mark.parametrize(
    "marked",
    [
        *(f"{mark} |A dog runs.|" for mark in ["1)", "a)", "(iv)", "IV.", "b.", "B.", "1.2", "1.2.3", "*", "•", "###"]),
        "  > > 2. - [x] |Done|",
        ">|Quoted|",
        "a)\t|One|\t\t - |Two| \t",
        "*** |News| ***",
        "**|News|**",
        "== |News| ==",
        "===|News|===",
        "|News| -----",
        "-=-=-=-=-",
        "|A. Smith said so.|",
        "|-5 degrees is cold.|",
        "|>5 kg is heavy.|",
        "|1990. That was the year.|",
        "|1.5 million came.|",
        "|2.5 GB are free.|",
        "|1.2.3 is out.|",
        "|p. 5 has it.|",
        "|# of items|",
        "|--continue goes on|",
        "|__init__|",
        "|**Bold** and **more**|",
        "- |Learn C++|",
        "|He said --|",
    ],
)
def test_exactly_the_marked_prose_is_translated(marked):
    assert with_segments_marked(LineDocument(marked.replace("|", ""), "en")) == marked


@pytest.mark.parametrize("lang", ["de", "DE", "de_DE", "deu_Latn"])
@pytest.mark.parametrize("marked", ["|3. Oktober ist frei.|", "|z. B. so|", "3. |Ein Hund rennt.|"])
def test_an_ordinal_is_no_mark(marked, lang):
    assert with_segments_marked(LineDocument(marked.replace("|", ""), lang)) == marked


@pytest.mark.parametrize(
    ("line", "marked"), [("\ufeff- a\rb\u2028c\nd  \r", "- |a b c d|"), ("   ", ""), ("", ""), ("\t\t\r", "")]
)
def test_a_line_stays_one_line(line, marked):
    assert with_segments_marked(LineDocument(line)) == marked


def test_a_text_keeps_its_breaks_and_the_space_around_its_lines():
    marked = " |a|  \r\n\n \t\n- |b|\u2028|c|\r"
    assert with_segments_marked(TextDocument(marked.replace("|", ""))) == marked


def test_an_identity_translator_gives_the_text_back():
    generator = random.Random(1)
    pieces = [
        "1.",
        "a)",
        "-",
        "*",
        "**",
        "===",
        ">",
        "#",
        "[ ]",
        "•",
        "dog",
        "A.",
        "5",
        "{",
        "}",
        "{n,plural,other{#}}",
    ]
    for _ in range(2000):
        words = [generator.choice(pieces) + generator.choice(["", " ", " ", "\t", " \t "]) for _ in range(6)]
        line = (generator.choice(["", "  ", "\t"]) + "".join(words)).rstrip(" ")
        for document, text in [(LineDocument(line), line), (TextDocument(f"{line} \r\n{line}"), f"{line} \r\n{line}")]:
            assert document.write(document.segments) == text
