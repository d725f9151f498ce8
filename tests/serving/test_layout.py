import random

import pytest

from aan_plugin.serving.layout import HtmlLayout, text_layout
from aan_plugin.text.pipeline.masks import Masked
from aan_plugin.text.pipeline.spans import mask_spans


@pytest.mark.parametrize(
    ("html", "passages"),
    [
        ("<p>One\n  two.\n  Three</p>four<br>five", ["One\n  two.", "Three", "four", "five"]),
        ('<P>See <A HREF="a>b">this</A><img src=x>!', ["See <x0x0>this</x0x1><x0x2/>!"]),
        ("<a>Home</a>\n<a>Help</a>", ["<x0x0>Home</x0x1>", "<x0x2>Help</x0x3>"]),
        ("Run <code>ls <b>-l</b></code> now", ["Run {x0x0} now"]),
        ('<div translate="no">a<div>b</div>c</div>d<p class="x notranslate">e</p>', ["d"]),
        ("<!DOCTYPE html><style>p > a {}</style><pre>a\nb</pre><!-- <p>c --><script>a<b", []),
        ("1 < 2 {x0x0} <b>", ["1 < 2 {x0x0} <x1x0>"]),
    ],
)
def test_only_the_prose_of_a_page_goes_to_the_model(html, passages):
    assert HtmlLayout(html).passages == passages


def test_every_alias_is_a_span_that_is_carried_over():
    (passage,) = HtmlLayout("<b odd>a</b> <img odd> <code>b</code>").passages
    assert [span.text for span in mask_spans(Masked(passage)).spans] == ["<x0x0>", "</x0x1>", "<x0x2/>", "{x0x3}"]


def test_a_translation_cannot_add_markup():
    assert HtmlLayout("<b>a</b>").filled(["<x0x0><i>1 < 2</x0x1>"]) == "<b>&lt;i>1 < 2</b>"


@pytest.mark.parametrize("layout_of", [text_layout, HtmlLayout])
def test_passages_and_frame_make_up_the_whole_text(layout_of):
    bits = ["a", "B.", " ", "\n", "\r\n", "\xa0", "<p>", "</p>", "<b>", "</b>", "<code>", "</code>", "<!--", "-->"]
    bits += ['<a x="', '"', ">", "< ", "&amp;", "<script>", "</script>", "<br/>", "{x0x0}"]
    rng = random.Random(0)
    for _ in range(2000):
        text = "".join(rng.choices(bits, k=rng.randrange(12)))
        layout = layout_of(text)
        assert layout.filled(layout.passages) == text
