"""What a whole HTML file has beyond a fragment: labels, a language and an encoding."""

import random
from pathlib import Path

import pytest
from turbohtml import Element, parse

from aan_plugin.errors import InputError
from aan_plugin.formats.documents.html import HtmlDocument
from aan_plugin.formats.documents.html_page import HtmlPage
from aan_plugin.text.pipeline.masks import MASK, Masked

CASE = Path(__file__).parents[2] / "cases" / "files" / "structured.html"


def translated(html, translate=str.upper, source="", target=""):
    page = HtmlPage(html, source, target)
    return page.write([Masked(translate(segment.text), segment.spans) for segment in page.segments])


def tree(node):
    elements = [child for child in node.children if isinstance(child, Element)]
    return [(child.tag, sorted(child.attrs), child.attrs.get("href"), tree(child)) for child in elements]


def test_the_stored_case_keeps_all_but_its_prose():
    assert translated(CASE.read_text("utf-8"), source="en", target="de") == (
        "<!DOCTYPE html>\n<style>\nbody { color: black; background: white; }\n</style>\n"
        "<p>THE GARDEN IS OPEN EVERY DAY FROM SPRING TO AUTUMN.</p>\n<p>TYPE <code>open door</code> TO ENTER.</p>\n"
    )


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("<title>a &amp; b</title>", "<title>A &amp; B</title>"),
        ("<p>a <img ALT='b' src=c> <a title=d>e</a> f", "<p>A <img ALT='B' src=c> <a title=\"D\">E</a> F"),
        ("<code title='a'>b</code><iframe title='c'></iframe>", "<code title='A'>b</code><iframe title='C'></iframe>"),
        ("<p translate=no title=a><img alt=b><p title='c'>", "<p translate=no title=a><img alt=b><p title='C'>"),
        ("<p translate=no><img translate=yes alt='a'>", "<p translate=no><img translate=yes alt='A'>"),
        ("<img class=notranslate alt=a><img data-alt=b alt>", "<img class=notranslate alt=a><img data-alt=b alt>"),
        ("<link rel=stylesheet title=a><i id='title=b'>", "<link rel=stylesheet title=a><i id='title=b'>"),
    ],
)
def test_labels_are_translated_where_prose_is(html, expected):
    assert translated(html) == expected


def test_a_fragment_keeps_its_labels():
    assert HtmlDocument("<img alt='a dog'>").segments == []


def test_a_label_is_escaped_for_its_quotes():
    written = translated("<img alt='a' title=b>", lambda _: "\"'<&")
    assert written == "<img alt='\"&#39;&lt;&amp;' title=\"&quot;'&lt;&amp;\">"


@pytest.mark.parametrize(
    ("html", "source", "target", "expected"),
    [
        ("<html>", "en", "pt-BR", '<html lang="pt-BR">'),
        ("<html lang=en>", "en", "", "<html lang=en>"),
        ("<html lang xml:lang='en'><body lang='en'>", "", "de", "<html lang=\"de\" xml:lang='de'><body lang='de'>"),
        ("<html>", "en", "ar", '<html lang="ar" dir="rtl">'),
        ('<html dir="rtl" lang="he">', "", "en", '<html dir="ltr" lang="en">'),
        ("<meta charset=latin1>", "", "", "<meta charset=utf-8>"),
        ("<meta charset='UTF-8'>", "", "", "<meta charset='UTF-8'>"),
        ("<?xml version='1.0' encoding='cp1252'?>", "", "", "<?xml version='1.0' encoding='utf-8'?>"),
        (
            '<META content="text/html; charset=ISO-8859-1" HTTP-EQUIV=Content-Type>',
            "",
            "",
            '<META content="text/html; charset=utf-8" HTTP-EQUIV=Content-Type>',
        ),
    ],
)
def test_the_language_and_the_encoding_are_declared(html, source, target, expected):
    assert translated(html, source=source, target=target) == expected


def test_an_encoding_is_added_when_the_translation_needs_one():
    assert translated("<head></head>a", lambda _: "ä") == '<head><meta charset="utf-8"/></head>ä'
    assert translated("<head></head>a") == "<head></head>A"


@pytest.mark.parametrize(
    ("html", "message"),
    [
        ("a\r\nb\r<a href='c>d", "line 3: a tag or a comment"),
        ("\n<!-- a\n<p>b", "line 2: a tag or a comment"),
        ("\n\n" + "<div>" * 600 + "a", "line 3: .* 500 deep"),
    ],
    ids=["tag", "comment", "depth"],
)
def test_a_broken_page_is_reported_with_its_line(html, message):
    with pytest.raises(InputError, match=message):
        HtmlPage(html, "", "")


PIECES = [
    "Some words",
    "more. ",
    "\r\n",
    "&amp;",
    "<p>",
    "<div title='a b'>c</div>",
    "<img alt=d>",
    '<a href="u" title="e">f</a>',
    "<br>",
    "<code title=g>h</code>",
    "<b translate=no><img alt=i></b>",
    "<!-- j -->",
    "<script>k<l</script>",
    "<title>m</title>",
]
HOSTILE = [*"<>&\"'= /", "<b>", "</title>", "<!--", " onclick=", "&quot;", "wort"]


def random_pages(seed):
    rng = random.Random(seed)
    return ["<body>" + "".join(rng.choices(PIECES, k=12)) for _ in range(150)]


def test_any_page_comes_back_from_a_translator_that_changes_nothing():
    for html in random_pages(1):
        assert translated(html, str) == html


def test_hostile_translations_keep_the_structure():
    rng = random.Random(2)

    def hostile(text):
        return "".join("".join(rng.choices(HOSTILE, k=4)) + mask for mask in [*MASK.findall(text), ""])

    for html in random_pages(3):
        assert tree(parse(translated(html, hostile))) == tree(parse(html)), html
