"""The inputs of tests/cases/meaning, put to a model that makes the mistakes that t5-small makes on them."""

import html
import re

import pytest

from tests.helpers import CASES
from tests.text.pipeline.scripted import Scripted, rot13


def case(name):
    return (CASES / "meaning" / name).read_text("utf-8").splitlines()


def test_each_amount_has_its_value_in_the_targets_notation():
    mistakes = {
        "The bank lost 83,700,000,000 euros.": "Die Bank hat 83.700.000 Euro verloren.",
        "The bank lost 2,130,000 euros.": "Die Bank hat 2,130,000 Euro verloren.",
        "The bank lost 3,800,000,000 euros.": "Die Bank hat 3,8 Milliarden Euro verloren.",
        "The total is 1,168,000 euros.": "Die Summe beträgt 168.000 Euro.",
        "He was born in the mid-1990's.": "Er wurde Mitte der 70er Jahre geboren.",
        "He was born in the mid-1990s.": "Er wurde Mitte der 90er Jahre geboren.",
        "The bridge was built in the 1960's.": "Die Brücke wurde in den 70er Jahren gebaut.",
        "The bridge was built in the 1960s.": "Die Brücke wurde in den 70er Jahren gebaut.",
    }
    model = Scripted(mistakes)
    found = model.translate(*case("amounts.en"))
    assert found[:5] == [
        "Die Bank hat 83.700.000.000 Euro verloren.",
        "Die Bank hat 2.130.000 Euro verloren.",
        "Die Bank hat 3,8 Milliarden Euro verloren.",
        "Die Summe beträgt 1.168.000 Euro.",
        "Er wurde Mitte der 90er Jahre geboren.",
    ]
    assert re.fullmatch("Die Brücke wurde in den (19)?60er Jahren gebaut.", found[5])
    assert not any(model.warnings)


def test_a_capital_that_the_vocabulary_lacks_is_spelt():
    right = [
        "Wir liefern nach Österreich, Ägypten und Äthiopien.",
        "Sie haben ungesicherte Änderungen.",
        "Die Ärzte in Österreich wollen Änderungen.",
    ]
    lines = case("letters.en")
    spellings = {"österreich", "ägypten", "äthiopien", "änderungen", "ärzte"}
    model = Scripted(dict.fromkeys(lines, "Osten"), unbanned=dict(zip(lines, right, strict=True)), spellings=spellings)
    assert model.translate(*lines) == right
    assert len(model.batches) == 1


def test_capitals_are_translated_in_sentence_case():
    model, lines = Scripted(), case("capitals.en")
    assert model.translate(*lines) == [rot13(line.capitalize()).upper() for line in lines]
    assert model.read == [line.capitalize() for line in lines]


def test_every_clause_is_translated_by_a_model_that_stops_early():
    (line,) = case("clauses.en")
    model = Scripted(otherwise=lambda text: rot13(text)[:150])
    assert model.translate(line) == [rot13(line)]
    assert model.warnings == [[]]


@pytest.mark.parametrize(
    ("name", "kept"),
    [
        ("superscripts.en", [["10⁶"], ["10⁻³"], ["75 m²"], ["1850²"], ["Brightbox™"]]),
        ("signs.en", [["₹500"], ["~5", "~30"], ["±2"], ["x ≠ 0"], ["1920×1080"], ["¥30,000"]]),
        ("paths.en", [[r"C:\Users\Public\Pictures"], [r"C:\temp\new\error.log"], ["~/.config/app/settings.json"]]),
        (
            "code.en",
            [
                ["<anna@example.org>", "<https://example.com/pay>"],
                ["<%s>"],
                ["{size}px"],
                ["git am --continue"],
                ["<video muted>", "</video>"],
            ],
        ),
        ("handles.en", [["#summer", "#happy"], ["@teacher", "@doctor"], [":sunflower:", ":red_heart:"]]),
        ("numbered_placeholders.en", [["[X0X]", "[X21X]"], ["%1", "%2"]]),
        ("list_marks.en", [["1."], ["- "], ["========"]]),
        ("whitespace.en", [["    "], ["\t"], ["\t"], ["\t"]]),
        ("plurals.en", [["{count, plural, one {", "other"], ["{n, plural, =0 {", "one", "other"]]),
    ],
)
def test_spans_and_layout_come_back_with_their_spacing_and_all_else_is_translated(name, kept):
    model = Scripted()
    for line, spans in zip(case(name), kept, strict=False):
        pieces = re.split(f"({'|'.join(map(re.escape, spans))})", line)
        expected = "".join(piece if number % 2 else rot13(piece) for number, piece in enumerate(pieces))
        assert model.translate(line) == [expected.replace("4,000", "4.000").replace("30,000", "30.000")]


def test_cells_and_branches_are_each_translated_as_a_whole_of_their_own():
    model = Scripted()
    (_, select) = model.translate(case("whitespace.en")[2], case("plurals.en")[2])
    assert model.read == ["Red", "Green", "Blue", *(f"{who} sent you a gift." for who in ("He", "She", "They"))]
    assert select == "{gender, select, male {Hr} female {Sur} other {Turl}} frag lbh n tvsg."


def test_no_second_currency_appears():
    model = Scripted({"The price is 47.": "Der Preis beträgt 47 Euro."})
    assert model.translate(case("signs.en")[0]) == ["Der Preis beträgt ₹500."]


def test_entities_are_read_as_the_plain_text():
    for page in case("entities.html"):
        plain = html.unescape(page).removeprefix("<p>").removesuffix("</p>")
        (found,) = Scripted().translate(page, html=True)
        assert html.unescape(found) == f"<p>{Scripted().translate(plain)[0]}</p>"


def test_inline_tags_keep_their_content_and_menu_items_stand_alone():
    model, (sup, spans, menu) = Scripted(), case("inline_tags.html")
    assert model.translate(sup, html=True) == [
        "<p>Tur syng unf 75 m<sup>2</sup> naq gur gnax ubyqf 10<sup>6</sup> qebcf.</p>"
    ]
    model.batches.clear()
    found = model.translate(spans, menu, html=True)
    assert model.read == ["Price", "Colour", "Weight", "Home", "Products", "Contact us", "Log in"]
    assert found == [re.sub("(?<=>)[^<]+", lambda text: rot13(text[0]), page) for page in (spans, menu)]


def test_links_are_read_as_a_browser_reads_them():
    assert Scripted().translate(*case("links.html"), html=True) == [
        '<p>A zna pbbxvat ohetref ba n <a href="u"><code>f6</code></a> tevyy.</p>',
        '<p>Ig vafgnyyf nyy zbqhyrf yvfgrq nf qrcraqrapvrf va <a href="u"><code>package.json</code></a>.</p>',
        '<ul><li translate="no">Acme<li>Tur ubhfr vf fznyy.</ul><p>A zna fyrrcf.</p>',
        '<p class="md:flex notranslate">The house is small.</p>',
        '<p class="notranslate-off" title="use translate=no here">Tur ubhfr vf fznyy.</p>',
        "<p>A <my-tag>qbt</my-tag> ehaf.</p>",
    ]
