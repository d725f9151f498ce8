"""The tags, comments and entities of a plain line, and what only looks like them."""

import random

import pytest

from aan_plugin.text.pipeline.masks import BREAK, CLOSER, MASK, OPENER, WORD, Masked
from aan_plugin.text.pipeline.tags import find_tags, spell_entities


def spans_of(line):
    return [span for _, span in find_tags(line)]


@pytest.mark.parametrize(
    "marked",
    [
        '|<a href="x?a>b" title="a<b" download>|a|</a>| |<br/>| |<x id="1"/>| |<0>|b|</0>| |<!-- <b> -->| |<s>|b|</s>|',
        "The |<video muted>|house|</video>| is |<my-tag odd>|small|</my-tag>|, |<input required>|.",
        f'|<img src="{"x" * 20000}">| here',
        "If a < b and c > d, or x<y and y>z, then <3 you>.",
        "Type </s> or <pad> or <unk>.",
        "Write to <anna@example.org>, <https://example.com/pay> or <%s>.",
        "75 |m<sup>2</sup>| hold |10<sup>6</sup>| of |H<sub>2</sub>O| and |C<sub>6</sub>H<sub>12</sub>O<sub>6</sub>|.",
        "A dog|<sup>1</sup>| ran.|<sup>2</sup>| In 1990|<sup>[3]</sup>| |<sub>|small print|</sub>|",
        'Run |<code>ls <b>-l</b> &amp;</code>| at |<span translate="no">Red House</span>|.',
        "|<code>|a \x01 b|</code>| <a title='\x01'> <!-- \x02 -->",
        "Tom |&amp;| Jerry|&#8230;||&nbsp;| R&D; AT&T",
    ],
    ids=lambda marked: marked[:30],
)
def test_exactly_the_marked_spans_are_found(marked):
    assert [span.text for span in spans_of(marked.replace("|", ""))] == marked.split("|")[1::2]


@pytest.mark.parametrize(
    ("line", "kinds"),
    [
        ("<b>a</b>", [(OPENER, True, False), (CLOSER, True, False)]),
        ("<p>a<br>b<br>C", [(BREAK, True, False), (OPENER, True, True), (BREAK, True, True)]),
        ("<img src=a><x/><!-- a -->", [(OPENER, True, True)] * 3),
        ("<link>a</link> in <dir>", [(OPENER, True, False), (CLOSER, True, False), (OPENER, True, False)]),
        ("x<sup>2</sup> house<sup>2</sup>", [(WORD, False, False), (CLOSER, False, False)]),
    ],
)
def test_each_span_has_its_kind(line, kinds):
    assert [(span.mask, span.tag, span.lone) for span in spans_of(line)] == kinds


def test_signs_and_quantities_have_a_reading():
    assert [span.reads_as for span in spans_of("&amp; &euro;5&nbsp;10<sup>6</sup>")] == ["&", "€", "", "347"]


def test_an_entity_in_a_word_is_read_as_its_character():
    line = "It&#39;s M&uuml;l&shy;ler&rsquo;s &#39;caf&eacute;&#39; <a title='&eacute;'>"
    spelt = spell_entities(Masked(line).hide(find_tags(line)))
    assert spelt.restored() == "It's Müller’s &#39;café&#39; <a title='&eacute;'>"


def test_spans_are_slices_in_order_that_hold_no_mask():
    bits = ["<", ">", "<a ", "</a>", "x=", '"', "'", " ", "H", "2", "<sub>", "</sub>", "<code>", "</code>", "<!--"]
    bits += ["-->", "&amp;", "&pi;", "\x01", "/", "<0>", "</0>", "<sup>2</sup>"]
    rng = random.Random(0)
    for _ in range(5000):
        line, position = "".join(rng.choices(bits, k=rng.randrange(14))), 0
        for start, span in find_tags(line):
            assert start >= position and line.startswith(span.text, start) and not MASK.search(span.text)
            position = start + len(span.text)
