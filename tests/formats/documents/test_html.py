"""What a model reads of a page, and what comes back around its translation."""

import random
import re
from pathlib import Path

import pytest
from turbohtml import Element, parse

from aan_plugin.errors import InputError
from aan_plugin.formats.documents.html import HtmlDocument
from aan_plugin.text.pipeline.masks import CLOSER, WORD, Masked

CASES = Path(__file__).parents[2] / "cases" / "meaning"


def shown(html):
    """Each segment, with its spans in braces."""
    return [
        "".join(item if isinstance(item, str) else f"{{{item.text}}}" for item in segment.items())
        for segment in HtmlDocument(html).segments
    ]


def translated(html, translate):
    document = HtmlDocument(html)
    return document.write([Masked(translate(segment.text), segment.spans) for segment in document.segments])


def tree(node):
    return [(child.tag, dict(child.attrs), tree(child)) for child in node.children if isinstance(child, Element)]


ROWS = {
    "entities.html": [
        ["The price is 10 000 euros for Mr. Brown."],
        ['Salt & pepper cost €5 – that’s "cheap".'],
        ["The government published the information yesterday."],
    ],
    "inline_tags.html": [
        ["The flat has 75 {m<sup>2</sup>} and the tank holds {10<sup>6</sup>} drops."],
        ["Price", "Colour", "Weight"],
        ["Home", "Products", "Contact us", "Log in"],
    ],
    "links.html": [
        ['A man cooking burgers on a {<a href="u"><code>f6</code></a>} grill.'],
        ['It installs all modules listed as dependencies in {<a href="u"><code>package.json</code></a>}.'],
        ["The house is small.", "A man sleeps."],
        [],
        ["The house is small."],
        ["A {<my-tag>}dog{</my-tag>} runs."],
    ],
}


@pytest.mark.parametrize("name", ROWS)
def test_the_stored_cases_give_their_segments(name):
    assert [shown(line) for line in (CASES / name).read_text("utf-8").splitlines()] == ROWS[name]


@pytest.mark.parametrize(
    ("html", "segments"),
    [
        ("<p>One\n  two.\n  Three</p>four<br>five", ["One two.", "Three", "four", "five"]),
        ("Ask Mr.\r\nBrown, e.g.\r\ntoday.\r\nGo", ["Ask Mr. Brown, e.g. today.", "Go"]),
        (
            '<P>See <A HREF="a>b" download>this</A><img src=x>!',
            ['See {<A HREF="a>b" download>}this{</A>}{<img src=x>}!'],
        ),
        ("<p translate=no>a<p>b<table><tr><td class=notranslate>c<td>d</table>", ["b", "d"]),
        ("<td translate=no>a<td>b", ["b"]),
        ("<table translate=no>Moved out<tr><td>kept</table>", ["Moved out"]),
        ("<p><b translate=no>a<p>b</b> c", ["c"]),
        ("<html translate=NO><p>a<p translate=yes>b <i translate=no>c</i> d", ["b {<i translate=no>c</i>} d"]),
        ("A <b>big <i>black</b> dog</i> runs", ["A {<b>}big {<i>}black{</b>} dog{</i>} runs"]),
        ("<p>A <b>dog runs<p>See <code>ls", ["A {<b>}dog runs", "See"]),
        ("<title>A &lt; <b></title><select><option>One<option>Two</select>", ["A < <b>", "One", "Two"]),
        ("<!DOCTYPE html><style>a{}</style><pre>a</pre><template>b</template><!-- <p>c --><script>a<b", []),
        ("<textarea>a</textarea><kbd>b</kbd><samp>c</samp><var>d</var><math><mi>e</mi></math>", []),
        ("An <svg><title/><text>x</text></svg> icon", ["An {<svg><title/><text>x</text></svg>} icon"]),
        ("<noscript><p>Turn it on</p></noscript>", ["Turn it on"]),
        ("Run <code>a<br>b</code> <!-- c --> now", ["Run {<code>a<br>b</code>} {<!-- c -->} now"]),
        ("One<span><br></span>Two", ["One", "Two"]),
        ("\ufeff<p>a\0b &#1;c</p>d <a href='", ["ab c", "d"]),
        ("<p> <b><a href=x><i class=icon></i> The house</a></b> </p>", ["The house"]),
        ("<h2>Usage<a href=#u>¶</a></h2>", ["Usage"]),
        ("<b>Black</b> <i>dog</i>", ["{<b>}Black{</b>} {<i>}dog{</i>}"]),
        ("<span>The house</span> <span>is small.</span>", ["{<span>}The house{</span>} {<span>}is small.{</span>}"]),
        ("We met <a>President</a> <a>Lee</a>.", ["We met {<a>}President{</a>} {<a>}Lee{</a>}."]),
        ("<span><a>home</a> | <a>help</a></span> &middot; <b>News</b>", ["home", "help", "News"]),
        ("Go to <a>Home</a> | <a>Help</a>", ["Go to {<a>}Home{</a>}", "Help"]),
        ("Add C<sub>6</sub>H<sub>12</sub>O now", ["Add {C<sub>6</sub>H<sub>12</sub>O} now"]),
        ("Take <i>x</i><sup>2</sup> or &pi;<sup>2</sup>", ["Take {<i>x</i><sup>2</sup>} or {&pi;<sup>2</sup>}"]),
        ("Lee's<sup>1</sup> 75&nbsp;m<sup>2</sup>", ["Lee's{<sup>1</sup>} 75 {m<sup>2</sup>}"]),
        ("<sub>The small print</sub>", ["The small print"]),
    ],
)
def test_only_the_prose_goes_to_the_model(html, segments):
    assert shown(html) == segments


def test_a_superscript_is_part_of_a_quantity_or_a_footnote():
    (segment,) = HtmlDocument("The 1<sup>st</sup> dog<sup>2</sup> of 1990<sup><a>3</a></sup> ran.").segments
    assert segment.text == f"The {WORD} dog{CLOSER} of 1990{CLOSER} ran."
    assert [(span.tag, span.reads_as) for span in segment.spans] == [(False, "347"), (False, ""), (False, "")]


def test_all_but_the_prose_comes_back_as_it_was():
    page = "\ufeff<P  title='a &amp; b' hidden>\r\n {}\r\n {}<img src='" + "x" * 100_000 + "'>&nbsp;</P ><!--a-->\r\n"
    assert translated(page.format("One.", "T&#119;o &amp; a"), str.upper) == page.format("ONE.", "TWO &amp; A")


def test_what_the_model_writes_is_text():
    assert translated("<b>a</b>", lambda _: "</b><i>&lt;") == "<b>&lt;/b&gt;&lt;i&gt;&amp;lt;</b>"


@pytest.mark.slow
def test_any_page_keeps_its_text_and_its_tree():
    elements = "p div li b i a span sup sub code table tr td title script svg select option noscript template x-y"
    bits = [form.format(name) for name in elements.split() for form in ("<{}>", "</{}>")]
    bits += ["dog", "The house.", "H", "2", " ", "\r\n", " | ", "&amp;", "&", "<", ">", "\0", "<br>", "<img a>"] * 3
    bits += ["<b translate=no>", "<p translate=yes>", "<!--", "-->", '<a x="', '"', "</>", "&nbsp;"]
    rng = random.Random(0)

    def hostile(text):
        return re.sub("[^\x01-\x04 ]+", lambda _: rng.choice(["<", "&", "</p>", "<script>", "\"'", "-->", "b"]), text)

    for _ in range(4000):
        html = "".join(rng.choices(bits, k=rng.randrange(20)))
        assert translated(html, str) == html
        assert tree(parse(translated(html, hostile))) == tree(parse(html)), html


def test_deep_nesting_is_refused():
    assert shown("<div>" * 400 + "a") == ["a"]
    with pytest.raises(InputError, match="more than 500 deep"):
        HtmlDocument("<div>" * 5000 + "a")


def test_tags_that_would_be_copied_into_every_block_are_refused():
    left_open = "<b><i><u><s><em><tt><big><font><small><strong>" * 3
    with pytest.raises(InputError, match="1,000,000 copies"):
        HtmlDocument(f"<p>{left_open}" + "<p>a" * 40_000)


def test_a_cell_with_only_an_amount_is_a_segment():
    assert shown("<table><tr><td>1,250</td><td>7</td><td>-</td></tr></table>") == ["1,250"]
