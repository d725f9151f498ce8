"""A link to a heading of the same file still works once the heading is translated."""

import re

import pytest

from aan_plugin.formats.documents import markdown_blocks
from aan_plugin.formats.documents.markdown import MarkdownDocument
from tests.formats.documents.scripted import translated


def changed(text, change=lambda text: text.replace("Use", "Nutzung")):
    return translated(MarkdownDocument(text, "en", "de"), change)


def ids(text):
    return re.findall(r'<a id="([^"]*)"></a>', text)


@pytest.mark.parametrize(
    ("heading", "expected"),
    [
        ("## Use ##", '## <a id="use"></a>Nutzung ##'),
        ("> Use\r\n> ---", '> <a id="use"></a>Nutzung\r\n> ---'),
        ("# _Use_", '# <a id="use"></a>_Nutzung_'),
        ('<h2 align="center">Use</h2>', '<h2 align="center"><a id="use"></a>Nutzung</h2>'),
        ("<h2>\nUse\n</h2>", '<h2><a id="use"></a>\nNutzung\n</h2>'),
    ],
)
def test_the_heading_gets_its_old_anchor_and_the_link_stays(heading, expected):
    assert changed(f"[Use](#use)\n\n{heading}\n") == f"[Nutzung](#use)\n\n{expected}\n"


@pytest.mark.parametrize(
    "link",
    ["[a](<#use> 'b')", "[a]: #use", "[a](#Use)", "[a](#%75se)", "a <a href='#use'>b</a>", "<p><a href=#use>a</a></p>"],
)
def test_each_kind_of_link_counts(link):
    assert changed(f"# Use\n\n{link}\n") == f'# <a id="use"></a>Nutzung\n\n{link}\n'


@pytest.mark.parametrize(
    ("heading", "fragment", "slug"),
    [
        ("Use `a_b()` & **[c](d)**, 2.0!", "use-a_b--c-20", "use-a_b--c-20"),
        ("Use Größe", "use-gr%C3%B6%C3%9Fe", "use-größe"),
        ("Use हिन्दी", "use-हिन्दी", "use-हिन्दी"),
        ("🚀 Use <b>it</b>![logo](a)", "-use-it", "-use-it"),
        ("Use $n$ {.wide}", "use-n-wide", "use-n-wide"),
        ('Use "&gt;\\<b x=&quot;y', "use-b-xy", "use-b-xy"),
    ],
)
def test_the_slug_is_githubs_and_holds_no_markup(heading, fragment, slug):
    assert ids(changed(f"# {heading}\n\n[a](#{fragment})")) == [slug]


def test_repeats_are_numbered():
    written = changed("# Use\n# Use 1\n# Use\n# Use\n[a](#use-2) [b](#use-1)")
    assert written.splitlines()[:4] == [
        "# Nutzung",
        '# <a id="use-1"></a>Nutzung 1',
        '# <a id="use-2"></a>Nutzung',
        "# Nutzung",
    ]


def test_a_heading_that_stays_may_lose_its_number():
    written = changed("# Use!\n# use\n[a](#use-1)")
    assert written == '# Nutzung!\n# <a id="use-1"></a>use\n[a](#use-1)'


@pytest.mark.parametrize(
    "text",
    [
        "# Use\n[a](#other) [b](other.md#use) [c](#) `[d](#use)`\n\n    [e](#use)",
        "# Use {#use}\n[a](#use) [b](#use-use)",
        "# Same\n[Use](#same)",
        '<a name="use"></a>\n\n# Use\n[a](#use)',
        '<h1 id="use">Use</h1>\n\n[a](#use)',
    ],
)
def test_no_other_heading_gets_one(text):
    assert changed(text) == text.replace("Use", "Nutzung")


@pytest.mark.parametrize("change", [str, str.upper])
def test_the_same_slug_needs_none(change):
    assert changed("# Use\n[1](#use)", change) == f"# {change('Use')}\n[1](#use)"


def test_anchors_do_not_pile_up():
    german = changed("# Use\n[a](#use)")
    assert changed(german, lambda text: text.replace("Nutzung", "Emploi")) == '# <a id="use"></a>Emploi\n[a](#use)'
    assert changed(changed(german, lambda text: text.replace("Nutzung", "Use"))) == german


def test_a_translation_may_outgrow_the_limit_of_a_paragraph(monkeypatch):
    monkeypatch.setattr(markdown_blocks, "MAX_PARAGRAPH", 12)
    assert ids(changed("# Use\n[Use](#use)")) == ["use"]
