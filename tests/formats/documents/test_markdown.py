"""What a model reads of a Markdown file, and that its translation changes nothing but the prose."""

import random
import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from mdit_py_plugins.footnote import footnote_plugin

from aan_plugin.errors import InputError
from aan_plugin.formats.documents.markdown import MarkdownDocument
from aan_plugin.text.pipeline.masks import MASK, Masked

CASE = Path(__file__).parents[2] / "cases" / "files" / "markdown.md"
GITHUB = {"tasklists": True, "alerts": True, "strikethrough_single_tilde": True}
PARSER = MarkdownIt("commonmark", GITHUB).enable(["table", "strikethrough"]).use(footnote_plugin, inline=False)


def shown(text):
    """Each segment, with its spans in braces."""
    return [
        "".join(item if isinstance(item, str) else f"{{{item.text}}}" for item in segment.items())
        for segment in MarkdownDocument(text, "en", "de").segments
    ]


def translated(text, translate):
    document = MarkdownDocument(text, "en", "de")
    return document.write([Masked(translate(segment.text), segment.spans) for segment in document.segments])


def structure(text):
    """The rendered tags and code. Descriptions and titles are prose, and <s> is <del>."""
    html = re.sub(r""" (?:alt|title)=("[^"]*"|'[^']*')""", "", PARSER.render(text)).replace("del>", "s>")
    return ["".join(found.split()) for found in re.findall(r"<code[^<]*|<[^>]*>", html)]


def test_the_stored_case_keeps_all_but_its_prose():
    text = CASE.read_text("utf-8")
    assert shown(text) == [
        "Run {`make install`} in the {**}main folder{**}, then read the {[}user guide{](docs/user-guide.md)}.",
        "Wash your hands",
        "Close the door",
        "This is {~~}wrong{~~} and {_}that{_} is {__}right{__}.",
    ]
    expected = text
    for prose in ("Run", " in the **main folder**, then read the [user guide]", "Wash your hands", "Close the door"):
        expected = expected.replace(prose, prose.upper())
    assert translated(text, str.upper) == expected[: expected.index("This is")] + text[text.index("This is") :].upper()


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("# a #\r\n\r\nb\r===\n", "# A #\r\n\r\nB\r===\n"),
        ("## a {#id}", "## A {#id}"),
        ("+++\nk = 'v'\n\nj = 1\n+++\na", "+++\nk = 'v'\n\nj = 1\n+++\nA"),
        ("- [x] a\n- [ ] b", "- [x] A\n- [ ] B"),
        ("> [!note]\n> a", "> [!note]\n> A"),
        ("a[^n]\n\n[^n]: b\n\n    c", "A[^n]\n\n[^n]: B\n\n    C"),
        ("| a | b \\| `c\\|` |\n|-|-|\n|| a | extra", "| A | B \\| `c\\|` |\n|-|-|\n|| A | extra"),
        ("> a  \r\n>  b\\\n> c", "> A  \r\n>  B\\\n> C"),
        ('a [![b *c*](d "e")](f) g <http://h>', 'A [![B *C*](d "e")](f) G <http://h>'),
        ("a <kbd>b</kbd> <img alt='c'> <i translate=no>d</i>", "A <kbd>b</kbd> <img alt='C'> <i translate=no>d</i>"),
        ("the <script> tag\n\nb", "THE <script> TAG\n\nB"),
        ("> <p title=a>\n>   b\n> </p>", '> <p title="A">\n>   B\n> </p>'),
        ("<div translate=no>\n\na\n\n</div>\n\nb", "<div translate=no>\n\na\n\n</div>\n\nB"),
        ("a $x_i$ costs $5 or $6\n\n$$\ny\n$$", "A $x_i$ COSTS $5 OR $6\n\n$$\ny\n$$"),
        (":::tip\na\n:::\n{% raw %}\nb", ":::tip\nA\n:::\n{% raw %}\nB"),
        ("One line.\nAnd a longer line.\nEnd.", "ONE LINE.\nAND A LONGER LINE.\nEND."),
    ],
)
def test_only_prose_changes(source, expected):
    assert translated(source, str.upper) == expected


def test_an_address_has_no_emphasis():
    assert shown("See https://a.org/__init__.py now") == ["See https://a.org/__init__.py now"]


def test_a_link_keeps_its_definition():
    source = "[guide]\n\nSee [guide][], ![guide] and [Python].\n\n[guide]: a\n[python]: b\n"
    expected = "[Buch][guide]\n\nSiehe [Buch][guide], ![Buch][guide] and [Python].\n\n[guide]: a\n[python]: b\n"
    assert translated(source, lambda text: text.replace("guide", "Buch").replace("See", "Siehe")) == expected


def test_a_paragraph_is_translated_whole_and_wrapped_inside_its_prefixes():
    source = "> 1. one two three\r\n>    four\r\n"
    assert shown(source) == ["one two three four"]
    written = translated(source, lambda _: "eins zwei drei vier fünf - sechs")
    assert written == "> 1. eins zwei\r\n>    drei vier\r\n>    fünf - sechs\r\n"


@pytest.mark.parametrize(
    ("source", "translation", "expected"),
    [
        ("a", "2 * 3 < 7, snake_case & [sic] C:\\dir | #1!", "2 * 3 < 7, snake_case & [sic] C:\\dir | #1!"),
        ("a", "*b* <i> `c` [d](e) &amp;", "\\*b\\* \\<i> \\`c\\` \\[d\\](e) \\&amp;"),
        ("a", "1. Mai", "1\\. Mai"),
        ("- a", "[x] b", "- \\[x] b"),
        ("# a", "1. b #", "# 1. b \\#"),
        ("|a|\n|-|", "b|c\\", "|b\\|c&#92;|\n|-|"),
        ("[a]: b\nc", '"d"', '[a]: b\n\\"d"'),
        ("a *b* c", "x\x02 y \x03z", "x *y* z"),
        ("a _b_ c", "x\x02y\x03z", "x*y*z"),
        ("a **b** c", "x\x02「y」\x03z", "x<strong>「y」</strong>z"),
        ("a [b](c)", "x!\x02y\x03", "x\\![y](c)"),
        ("a <!-- b --> c", "\x02x", "&#32;<!-- b -->x"),
        ("a `b` `c`", "x \x01\x01", "x `b` `c`"),
        ("a", "```` b", "\\```` b"),
        ("a\n---", "|b|", "&#124;b&#124;\n---"),
        ("- a", "", "- a"),
    ],
)
def test_the_output_stays_text_with_few_escapes(source, translation, expected):
    assert translated(source, lambda _: translation) == expected


def test_a_block_that_cannot_be_spelled_stays_and_its_changed_segments_are_named():
    document = MarkdownDocument("one\n\ntwo $x$ y<br>three<br>same\n\nfour\n\nfive", "en", "de")
    texts = ["eins", "zwei $\x01", "drei", "same", "", "fünf"]
    translations = [Masked(text, segment.spans) for text, segment in zip(texts, document.segments, strict=True)]
    assert document.write(translations) == "eins\n\ntwo $x$ y<br>three<br>same\n\nfour\n\nfünf"
    assert document.unwritable(translations) == [1, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\n\n" + ">" * 5000 + " b", "line 3: .* 30 deep"),
        ("a\r\r" + "- " * 31 + "b", "line 3: .* 30 deep"),
        ("\n" + "<div>" * 600 + "a", "line 2: .* 500 deep"),
        ("\n" + "word " * 50_000, "line 2: a paragraph"),
    ],
    ids=["quotes", "lists", "html", "paragraph"],
)
def test_a_limit_is_reported_with_its_line(text, message):
    with pytest.raises(InputError, match=message):
        MarkdownDocument(text, "", "")


INLINE = [
    "word",
    "two words",
    "A sentence.",
    "*em*",
    "**strong _both_**",
    "~~gone~~",
    "`code`",
    "``a`b``",
    "[link](u 't')",
    "[ref]",
    "[text][ref]",
    "[ref][]",
    "![alt](u)",
    "[![alt](u)](v)",
    "<http://a.b>",
    "<b>bold</b>",
    "<!-- c -->",
    "<br>",
    "note[^1]",
    "&amp;",
    "\\*",
    "2 * 3",
    "é",
    "(aside)",
    "5",
    "[x",
]
HOSTILE = [
    *"*_`~[]()<>!#-+=|\\&:\"'$.^",
    *("**", "__", "~~", "```", "~~~", "---", "===", "1.", "2)", "[ref]", "[^1]", "[^1]:", "[a]:", "[x]", "[!NOTE]"),
    *("](u)", "<b>", "<div>", "<!--", "-->", "<http://a.b>", "&amp;", "&#10;", ":-:", "wort", "字", *" " * 14),
]


def random_file(rng):
    def line():
        return " ".join(["word", *rng.choices(INLINE, k=rng.randint(0, 4))][:: rng.choice((1, 1, -1))])

    def block():
        return rng.choice(
            [
                [line()],
                [line() + rng.choice(("", "", "  ", "\\")), line(), line()],
                [f"## {line()}"],
                [line(), "---"],
                [f"|{line()}|{line()}|", "|-|:-:|", f"word {line()} | {line()}"],
                ["```", line(), "```"],
                ["<div>", "some <i>words</i>", "</div>"],
                ["<span>", "some</span> words"],
            ]
        )

    lines = []
    for _ in range(rng.randint(1, 4)):
        first, later = rng.choice([("", ""), ("", ""), ("> ", "> "), ("- ", "  "), ("> 1. ", ">    "), ("-\t", "\t")])
        lines += [(later if number else first) + text for number, text in enumerate(block())] + [""]
    end = rng.choice(("\n", "\r\n", "\r"))
    return end.join([*lines, "[ref]: u", "", "[^1]: A note."])


def test_any_file_comes_back_from_a_translator_that_changes_nothing():
    rng = random.Random(1)
    for _ in range(100):
        for text in (random_file(rng), "".join(rng.choices([*HOSTILE, *INLINE, *"\n\n\n\n\r\t\0"], k=40))):
            assert translated(text, str) == text


def test_hostile_translations_keep_the_structure():
    rng = random.Random(2)

    def noise():
        return "".join(rng.choices(HOSTILE, k=rng.randint(0, 5)))

    def hostile(text):
        new = "".join(noise() + mask for mask in MASK.findall(text)) + noise()
        return " ".join(new.split()) or "-"

    for _ in range(150):
        text = random_file(rng)
        written = translated(text, hostile)
        assert structure(written) == structure(text), (text, written)
        assert not any("word" in segment for segment in shown(written)), (text, written)
