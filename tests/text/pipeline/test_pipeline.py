"""Checks, repairs and restoring, with models that fail in each way."""

import random
import re

import pytest

from aan_plugin.inference.results import _MESSAGES
from aan_plugin.text.pipeline.checks import Pair, check
from aan_plugin.text.pipeline.clauses import halved
from aan_plugin.text.pipeline.verdicts import WARNINGS
from aan_plugin.text.reserved import RESERVED
from tests.helpers import ROOT
from tests.text.pipeline.scripted import Scripted, rot13

LONG = "The council had planned for many years to build a second bridge, but the money was spent on a hospital."


@pytest.mark.parametrize(
    ("source", "translation", "failed"),
    [
        ("The dog runs at 2 pm.", "Der Hund rennt um 14 Uhr.", []),
        ("Angela Merkel met Bill Gates.", "Angela Merkel traf Bill Gates.", []),
        ("Paris, London, New York", "Paris, London, New York", []),
        ("No, no, no!", "Nein, nein, nein!", []),
        ("The dog runs.", "...", ["empty"]),
        ("The dog runs home.", "Der Hund rennt nach nach nach Hause.", ["loop"]),
        ("The subway station.", "Die U-Bahn-Bahn-Bahn-Bahn-Station.", ["loop"]),
        ("The dog runs home.", "The dog runs home.", ["untranslated"]),
        ('"It was a dream come true," she said.', '"It was a dream come true", sagte sie.', ["untranslated"]),
        (LONG, "Der Rat hatte seit vielen Jahren eine Brücke geplant.", ["incomplete"]),
        (LONG, "Der Rat hatte seit vielen Jahren geplant, eine zweite Brücke zu bauen, aber das Geld", ["incomplete"]),
        ("The dog ran away; the cat stayed at home.", "Der Hund lief von dort weg.", ["incomplete"]),
        ("It has 3.5 percent.", "Es hat 35 Prozent.", ["number"]),
    ],
)
def test_each_check_names_its_fault(source, translation, failed):
    assert list(check(Pair(source, translation, ("en", "de")))) == failed


def test_a_dense_script_is_not_taken_for_a_short_translation():
    translation = "市议会多年来一直计划修建第二座桥，但这笔钱被用在了一家医院上。"
    assert not check(Pair(LONG, translation, ("en", "zh")))
    assert not check(Pair(translation, LONG, ("zh", "en")))
    assert "incomplete" in check(Pair(LONG, translation[:10] + "。", ("en", "zh")))


def test_every_warning_has_a_message_and_is_in_the_manual():
    manual = (ROOT / "docs/translating.md").read_text("utf-8")
    assert set(_MESSAGES) == set(WARNINGS)
    assert [name for name in WARNINGS if f"| `{name}` |" not in manual] == []


def test_only_the_sentences_that_failed_are_searched_again_and_together():
    other = LONG.replace("bridge", "tunnel")
    model = Scripted({LONG: "Der Rat plante.", other: "Der Rat plante."})
    assert model.translate("A dog runs.", LONG, f"A cat sits. {other}") == [
        rot13(line) for line in ("A dog runs.", LONG, f"A cat sits. {other}")
    ]
    assert [len(batch) for batch in model.batches] == [4, 4]
    assert not any(model.warnings)


def test_a_repair_that_checks_no_better_is_dropped_and_the_fault_is_named():
    model = Scripted({LONG: "Der Rat plante eine Brücke."}, otherwise=lambda _: "Nein.")
    assert model.translate(LONG) == ["Der Rat plante eine Brücke."]
    assert model.warnings == [["incomplete"]]


def test_a_line_that_must_stay_whole_is_not_cut_by_a_repair():
    model = Scripted({LONG: "Der Rat plante."})
    assert model.translate(LONG, keeps_whole=True) == ["Der Rat plante."]
    assert (model.read, model.warnings) == ([LONG], [["incomplete"]])


def test_a_clause_gets_back_its_own_start_and_end():
    first, second = halved(LONG, "en")
    clauses = {first.strip(): "Der Rat plante seit vielen Jahren den Bau einer zweiten Brücke."}
    clauses[second] = "Das Geld wurde aber für ein Krankenhaus ausgegeben."
    assert Scripted({LONG: "Der Rat plante.", **clauses}).translate(LONG) == [
        "Der Rat plante seit vielen Jahren den Bau einer zweiten Brücke, das Geld wurde aber für ein Krankenhaus "
        "ausgegeben."
    ]


def test_a_quotation_that_the_model_copies_is_translated_without_its_quotes():
    model = Scripted(otherwise=lambda text: text if '"' in text else rot13(text))
    lines = ['"We have won the game," she said.', '"Have we won the game?" she asked.']
    assert model.translate(*lines) == [rot13(line) for line in lines]


def test_a_loop_is_searched_again_with_repeats_banned():
    model = Scripted({"A dog runs.": "Ein Hund rennt."}, unbanned={"A dog runs.": "Ein Hund Hund Hund Hund."})
    assert model.translate("A dog runs.") == ["Ein Hund rennt."]


def test_a_fragment_that_gives_nothing_is_shown_as_a_sentence_and_is_copied_if_that_fails():
    model = Scripted({"Small dog.": "Kleiner Hund."}, otherwise=lambda _: "")
    assert model.translate("small dog", "big cat") == ["Kleiner Hund", "big cat"]
    assert model.warnings == [[], ["empty"]]


def test_an_unknown_piece_that_is_no_capital_is_banned():
    model = Scripted({"A nice dog.": "Ein netter Hund."}, unbanned={"A nice dog.": "Ein schůner Hund."})
    assert model.translate("A nice dog.") == ["Ein netter Hund."]


def test_a_dropped_number_is_masked_and_none_is_pasted_beside_a_wrong_one():
    model = Scripted({"We saw 12,345 dogs.": "Wir sahen viele Hunde.", "We saw 47 dogs.": "Wir sahen 47 Hunde."})
    assert model.translate("We saw 12,345 dogs.") == ["Wir sahen 12.345 Hunde."]
    stubborn = Scripted(otherwise=lambda _: "Wir sahen 999 Hunde.")
    assert stubborn.translate("We saw 12,345 dogs.") == ["Wir sahen 12.345 Hunde."]


@pytest.mark.parametrize(
    ("line", "read", "expected"),
    [
        ("THE US MET THE WHO AND NATO IN AUSTRIA", "The US met the WHO and NATO in Austria", None),
        ("OPEN https://a.org/x NOW", "Open BMX now", "OCRA https://a.org/x ABJ"),
        ("Please DO NOT feed them.", "Please do not feed them.", "Pyrnfr QB ABG srrq gurz."),
        ("You must NEVER open it.", "You must never open it.", "Ybh zhfg ARIRE bcra vg."),
        ("Use ORDER BY here.", "Use ORDER BY here.", "Ufr ORDER BY urer."),
        ("NATO MET US SENATORS", "NATO met US senators", None),
        ("NATO and the WHO met.", "NATO and the WHO met.", "NATO naq gur WHO zrg."),
    ],
)
def test_capitals_come_back_and_acronyms_survive(line, read, expected):
    model = Scripted()
    assert model.translate(line) == [expected or rot13(read).upper()]
    assert model.read == [read]


def test_a_word_that_the_vocabulary_knows_is_not_torn_apart():
    model = Scripted(otherwise=lambda _: "I have a parrot and a BMX.", langs=("zh", "en"))
    assert model.translate("我有鹦鹉，龘。")[0].count("龘") == 1
    assert "鹦鹉" in model.read[0]


def test_reserved_symbols_come_first_and_none_is_left_behind():
    first, second, other = RESERVED[:3]
    model = Scripted({f"A {first} sees {second}.": f"{second} {other} sieht ein {first}."}, extra=RESERVED)
    assert model.translate("A {x} sees {y}.") == ["{y} sieht ein {x}."]


@pytest.mark.parametrize(
    ("source", "translation", "expected"),
    [
        ("<b>aa</b>, <i>bb</i>!", "cc, dd!", "<b>cc</b>, <i>dd</i>!"),
        ('aa: "<b>bb</b>".', 'cc: "dd".', 'cc: "<b>dd</b>".'),
        ("aa <b>bb</b> cc.", "狗看猫。", "狗<b>看</b>猫。"),
        ("aa <b>bb</b> cc.", "我鹦鹉猫。", "我<b>鹦鹉</b>猫。"),
        ("狗{x}猫。", "aa bb.", "aa {x} bb."),
        ("aa 🐕.", "cc dd.", "cc dd 🐕."),
    ],
)
def test_spacing_follows_the_translation(source, translation, expected):
    assert Scripted(otherwise=lambda _: translation).translate(source) == [expected]


def test_no_element_is_emptied_by_a_compound():
    model = Scripted({"ice cream": "Eiscreme", "ice": "Eis", "cream": "Creme"})
    assert model.translate("<b>ice</b> <i>cream</i>") == ["<b>Eis</b> <i>Creme</i>"]


def test_elements_whose_words_change_places_keep_their_own():
    model = Scripted({"A dog runs on the beach.": "Ba gur ornpu ehaf n qbt."})
    assert model.translate("A <b>dog</b> runs on the <i>beach</i>.") == ["A <b>qbt</b> ehaf ba gur <i>ornpu</i>."]
    assert model.warnings == [[]]


def test_stress_finds_its_words_wherever_they_stand():
    model = Scripted({"Please do not feed them.": "Pyrnfr qb srrq gurz abg."})
    assert model.translate("Please DO NOT feed them.") == ["Pyrnfr QB srrq gurz ABG."]


def test_the_items_of_a_prohibition_are_never_read_without_it():
    line = "You may not copy the software to another computer; sell it to other people; or remove the notice from it."
    model = Scripted()
    model.translate(line)
    assert model.read == [line]
    model = Scripted({line: "Nein."})
    model.translate(line)
    assert len(model.read) == 4 and all(text.startswith("You may not ") for text in model.read)


def test_another_countrys_dollars_stay_so():
    model = Scripted({"It costs 47.": "Es kostet 47 US-Dollar."})
    assert model.translate("It costs C$4.83.") == ["Es kostet C$4,83."]


@pytest.mark.parametrize("span", ["/etc/passwd", "--all", "@anna", "#summer", r"C:\temp", ".NET", "10⁶", ":smile:"])
def test_a_span_that_fills_an_element_stays_in_it(span):
    assert Scripted().translate(f"We use <tt>{span}</tt> here.", html=True) == [f"Wr hfr <tt>{span}</tt> urer."]


HABITS = {
    "is faithful": lambda words, _: words,
    "reverses": lambda words, _: words[::-1],
    "shuffles": lambda words, rng: rng.sample(words, len(words)),
    "drops": lambda words, rng: [word for word in words if rng.random() < 0.6],
    "repeats": lambda words, _: words * 2,
    "writes markup": lambda words, _: [*words, "<b>", "&", "</p>", "&lt;"],
}


def random_html(rng, depth=0):
    def item():
        kind = rng.randrange(6)
        if kind == 0 and depth < 2:
            name = rng.choice(["b", "i", "em", "span"])
            return f"<{name} id=e{rng.randrange(10**6)}>word {random_html(rng, depth + 1)}</{name}>"
        return [f"<code>c{rng.randrange(10**6)}</code>", "<img src=x>", "dog runs", "cat,", "fast", "home"][kind]

    return " ".join(item() for _ in range(rng.randint(1, 5)))


def tree_of(page):
    """The elements with their parents; and the tags that enclose words, in order."""
    parents, open_elements = [], ["root"]
    for tag in re.findall(r"<code>.*?</code>|<[^>]+>", page):
        if tag.startswith("</"):
            open_elements.pop()
            continue
        parents.append((tag, open_elements[-1]))
        if not tag.startswith(("<code", "<img")):
            open_elements.append(tag)
    return sorted(parents), re.findall(r"</?(?!code|/)[^>]+>", page)


@pytest.mark.parametrize("habit", HABITS)
def test_html_keeps_its_tree_with_a_model_that(habit):
    rng = random.Random(habit)
    model = Scripted(otherwise=lambda text: " ".join(HABITS[habit](rot13(text).split(), rng)), extra="<>")
    pages = [f"<p>The {random_html(rng)}.</p>" for _ in range(60)]
    for page, found in zip(pages, model.translate(*pages, html=True), strict=True):
        assert tree_of(found) == tree_of(page), found
        assert not re.search(r"<(b|i|em|span) [^>]*>\W*</\1>", found), found


def test_protecting_and_restoring_loses_nothing():
    rng = random.Random(0)
    bits = ["the", "dog", "runs", "NATO", "DO NOT", "12", "{x}", "%s", "https://a.org/x", "~/a/b.txt", "--all", "10⁶"]
    bits += ["₹500", "±2", "Привет", "👍🏽", "<b>big</b>", "<br/>", "@anna", "#tag", ":smile:", "[X0X]", "(so)", "yes,"]
    model = Scripted(otherwise=str)
    lines = [
        rng.choice(["", "  ", "- ", "2. ", "\t"]) + " ".join(["A", *rng.sample(bits, rng.randint(1, 12)), "end."])
        for _ in range(300)
    ]
    assert model.translate(*lines, keeps_whole=True) == lines
