"""What is protected from translation, and what only looks as if it were."""

import pytest

from aan_plugin.text.pipeline.masks import Masked
from aan_plugin.text.pipeline.spans import garbled_numbers, mask_spans


@pytest.mark.parametrize(
    "marked",
    [
        "See |https://example.com/a?b=1&c=2|, (|http://a.org/x_(y)|) or |www.example.org|.",
        "Buy at |example.com| or |example.de/shop|!",
        "访问|https://example.com/a|了解，写信给|anna@example.org|吧",
        "Write to <|anna.b+c@mail.example.org|>.",
        "|{name}| |{0}| |{}| |{x:>3}| |{{ user.name }}| |${x}| |%{x}| |{% if a %}|",
        "|%s||%s| |%d||%%| |%.2f| |%1$d| |%(name)s| |%@| file|%d|",
        r"|%.2f|MB in |%02d|h|\r\n|Done|\n|",
        '|<a href="x?a>b" download>|a|</a>| |<br/>| |<x id="1"/>| |<0>| |<!-- note -->| |<s>|b|</s>|',
        "Tom |&amp;| Jerry|&#8230;||&nbsp;|",
        "|👨‍👩‍👧||👍🏽||🇩🇪||🇫🇷| |1️⃣| |❤️| |©️|",
        "5% says it is 100%sure, or 20%-ish.",
        "If a < b and c > d, or x<y and y>z, then <3.",
        "R&D; and/or AT&T at 5 km/h, i.e. in main.py {as it were} @home ©",
        "Type </s> or <pad> or <unk>.",
    ],
)
def test_exactly_the_marked_spans_are_found(marked):
    line = marked.replace("|", "")
    masked = mask_spans(Masked(line))
    assert [span.text for span in masked.spans] == marked.split("|")[1::2]
    assert masked.restored() == line


def test_an_entity_in_a_word_is_read_as_its_character():
    line = "It&#39;s M&uuml;ller&rsquo;s &#39;caf&eacute;&#39; <a title='&eacute;'>"
    assert mask_spans(Masked(line)).restored() == "It's Müller’s &#39;café&#39; <a title='&eacute;'>"


@pytest.mark.parametrize(
    ("source", "translation", "garbled"),
    [
        ("It cost $1,234.56 in 2024.", "Es kostete 2024 1.234,56 $.", []),
        ("It cost $1,234.56 in 2024.", "Es kostete 2023 1.234 $.", ["$1,234.56", "2024"]),
        ("12 of 10,000 came at 5:30 in the 1990s.", "Zwölf von zehntausend kamen um halb sechs.", []),
        ("125 dogs", "12 Hunde und 5 Katzen", ["125"]),
        ("125,000 in 2024", "٢٠٢٤ 12.5万", []),
    ],
)
def test_only_a_long_number_whose_digits_are_missing_is_garbled(source, translation, garbled):
    assert [span.text for _, span in garbled_numbers(source, translation)] == garbled
