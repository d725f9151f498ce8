"""A glossary's terms: how they are read, found and placed."""

import numpy as np
import pytest

from aan_plugin import InputError
from aan_plugin.text.pipeline.glossary import Glossary, lacking
from aan_plugin.text.pipeline.parts import Found
from aan_plugin.text.pipeline.word_classes import Word, is_other_class
from tests.text.pipeline.scripted import Continuing, Scripted, rot13

TERMS = {"cart": "Wagen", "shopping cart": "Korb", "cart wheel nut": "Mutter", "Apple": "Apple", "apple": "Apfel"}
TERMS |= {"C++": "Cpp", "driver's seat": "Sitz", "狗": "Hund", "Node.js": "NodeJS"}
GLOSSARY = Glossary(TERMS.items())


@pytest.mark.parametrize(
    ("text", "targets"),
    [
        ("A CART, a Cart and two carts.", ["Wagen", "Wagen"]),
        ("The shopping cart", ["Korb"]),
        ("a shopping cart wheel nut", ["Mutter"]),
        ("Apple sells no apple.", ["Apple", "Apfel"]),
        ("a go-cart, a cart-horse, cartoons", []),
        ("C++ in the driver’s seat", ["Cpp", "Sitz"]),
        ("我有狗。", ["Hund"]),
        ("the \x02shopping\x03 cart, the _cart", ["Korb", "Wagen"]),
    ],
)
def test_whole_words_match_in_any_case_and_the_longest_first(text, targets):
    assert [term.target for term in GLOSSARY.find(text)] == targets


@pytest.mark.parametrize(
    ("targets", "text", "missing"),
    [
        (["rasch"], "Rasch!", []),
        ([".NET", ".NET"], "Le.NET, ASP.NET et le .NET", [".NET"]),
        (["Auto"], "der Autor", ["Auto"]),
        (["Auto", "Rat"], "ein Polizeiauto in Raten", ["Auto", "Rat"]),
        (["Wagen", "Wagen"], "ein Wagen, wir wagen es", ["Wagen"]),
        (["Wagen", "Wagenrad"], "ein Wagenrad", ["Wagen"]),
    ],
)
def test_a_term_counts_only_as_a_whole_word(targets, text, missing):
    assert lacking(targets, text) == missing


@pytest.mark.parametrize(
    "content",
    [
        b'cart\tWagen\n5" disk\tDiskette',
        '\ufeffSource\tTarget\r\n\r\n cart \tWagen\t\r\n"5"" disk"\tDiskette\r\n'.encode("utf-16-le"),
        b'English\tGerman\n"cart"\t"Wagen"\n5" disk\tDiskette\n\t\n',
        b'en\tde\rcart\tWagen\r5" disk\tDiskette\r',
    ],
)
def test_a_file_as_people_save_it_has_the_same_terms(tmp_path, content):
    (tmp_path / "terms").write_bytes(content)
    assert Glossary.load(tmp_path / "terms").digest == Glossary([("cart", "Wagen"), ('5" disk', "Diskette")]).digest


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a\tb\ncart,Wagen\n", "line 2: a row is a source term, a tab"),
        ("a\tb\tc\n", "line 1: .* has 3 cells"),
        ("a\tb\n\na\tc\n", "line 3: 'a' has another target term in line 1"),
        ("a" * 201 + "\tb", "line 1: a term may have at most 200"),
    ],
)
def test_a_bad_row_is_named(tmp_path, content, message):
    (tmp_path / "terms").write_text(content)
    with pytest.raises(InputError, match=f"terms, {message}"):
        Glossary.load(tmp_path / "terms")


def test_a_changed_file_is_read_again(tmp_path):
    for target in ("Wagen", "Karren"):
        (tmp_path / "terms").write_text(f"cart\t{target}")
        assert Glossary.load(tmp_path / "terms").find("cart")[0].target == target


def test_a_sentence_with_no_term_or_with_the_right_one_is_searched_once():
    model = Scripted({"The cart is red.": "Der Wagen ist rot."})
    found = model.translate("The cart is red.", "It is red.", glossary=GLOSSARY)
    assert found == ["Der Wagen ist rot.", rot13("It is red.")] and len(model.batches) == 1


def test_where_forcing_fails_the_model_is_shown_the_real_term():
    model = Scripted({"The cart is red.": "Die Karre ist rot.", "The Wagen is red.": "Der Wagen ist rot."})
    assert model.translate("The cart is red.", glossary=GLOSSARY) == ["Der Wagen ist rot."]
    assert model.warnings == [[]]


class Forced(Continuing):
    """It writes "der braune Karren" unless it is forced, and knows that "Kiste" is feminine."""

    start, rest = "Hier steht der braune Karren", " bereit."

    def continuations(self, openings):
        endings = [self.sides.target.encode(f" {word}")[:-1] for word in ("das", "die", "ihm", "braunen", "neue")]
        return [
            [[*prefix, *ending] for ending in endings if self.sides.target.decode(prefix).endswith(("steht", "der"))]
            for _, prefix, _ in openings
        ]

    def _scores(self, source, target):
        read, text = self.sides.source.decode(source), self.sides.target.decode(target)
        scores = np.zeros(len(target))
        if "Karren" in text and " X " in read:
            scores[-10] = -5  # its last letter
        elif "Kiste" in text:
            is_reworded = "ihm braune Kiste" in text or "die neue Kiste" in text
            scores[-2] = -1 if is_reworded else -2 if "die braune Kiste" in text else -9
        return scores


@pytest.mark.parametrize("protects", [True, False])
def test_the_term_takes_the_place_of_the_models_word_and_the_words_before_it_agree(protects):
    found = Forced().translate("The old cart is ready.", glossary=Glossary([("cart", "Kiste")]), protects=protects)
    assert found == ["Hier steht die braune Kiste bereit."]


class FondOfItsArticle(Forced):
    """It likes "der", for "Karren", more than it minds "Kiste" after it."""

    def _scores(self, source, target):
        read, text = self.sides.source.decode(source), self.sides.target.decode(target)
        if "Kiste" not in text:
            return super()._scores(source, target)
        scores = np.zeros(len(target))
        if "cart" in read:
            scores[len(self.sides.target.encode(text[: text.index("Kiste")]))] = 0 if "die braune K" in text else -4
            scores[0] = 0 if "der braune K" in text else -5
        return scores


def test_agreement_with_the_term_outweighs_the_article_of_the_models_own_word():
    found = FondOfItsArticle().translate("The old cart is ready.", glossary=Glossary([("cart", "Kiste")]))
    assert found == ["Hier steht die braune Kiste bereit."]


def test_a_model_that_never_writes_the_term_gets_it_as_a_span_or_a_warning():
    model = Scripted()
    (found,) = model.translate("The cart is near the shopping cart.", glossary=GLOSSARY)
    assert found == "Tur Wagen vf arne gur Korb." and model.warnings == [[]]
    model.translate("The cart is red.", glossary=GLOSSARY, protects=False)
    assert model.warnings == [["glossary"]]


def test_a_protected_span_is_a_term_only_as_a_whole():
    source = "Get Node.js from https://example.com/cart or <code>cart</code> now."
    (found,) = Scripted().translate(source, html=True, glossary=GLOSSARY)
    assert found == "Grg NodeJS sebz https://example.com/cart be <code>cart</code> abj."


@pytest.mark.parametrize(("term", "expected"), [("Karre", "der braune Karren bereit."), ("Hie", "braune Hie bereit.")])
def test_a_longer_word_counts_only_where_it_stands_for_the_source_term(term, expected):
    model = Forced()
    assert model.translate("The old cart is ready.", glossary=Glossary([("cart", term)]))[0].endswith(expected)
    assert model.warnings == [[]]


def test_a_term_with_a_tag_among_its_words_keeps_the_tag():
    (found,) = Scripted().translate("The <b>shopping</b> cart is red.", html=True, glossary=GLOSSARY)
    assert found == "Tur <b>Korb</b> vf erq."


def test_a_term_in_capitals_is_not_missed():
    assert lacking(["Straße"], "DIE STRASSE", loosely=True) == []


class Meeting(Continuing):
    """It finds "Sitzung" unlikely in a sentence that has "are meeting"."""

    start, rest = "Sie tagen", " hier."

    def _scores(self, source, target):
        read, text = self.sides.source.decode(source), self.sides.target.decode(target)
        scores = np.zeros(len(target))
        if " X " in read or ("Sitzung" in text and "are meeting" in read):
            scores[5] = -9  # a letter of the second word
        return scores


@pytest.mark.parametrize(
    ("source", "expected", "warnings"),
    [("They are meeting here.", "Sie tagen hier.", ["glossary"]), ("Their meeting here.", "Sie Sitzung hier.", [])],
)
def test_a_nouns_row_does_not_replace_a_verb(source, expected, warnings):
    model = Meeting()
    assert model.translate(source, glossary=Glossary([("meeting", "Sitzung")])) == [expected]
    assert model.warnings == [warnings]


def test_a_spared_term_is_a_warning_though_another_sentence_has_it():
    model = Meeting()
    (found,) = model.translate(
        "They are meeting here. Their meeting here.", glossary=Glossary([("meeting", "Sitzung")])
    )
    assert found == "Sie tagen hier. Sie Sitzung hier." and model.warnings == [["glossary"]]


class UnwritableFirst(Scripted):
    """It cannot write "Ωbox", but it copies any other term that it is shown."""

    def _scores(self, source, target):
        read, scores = self.sides.source.decode(source), np.zeros(len(target))
        scores[0] = -9 if read.startswith("X") else 0
        scores[-3] = -9 if read.endswith("X.") else 0
        return scores


def test_a_verb_is_spared_after_a_term_that_cannot_be_forced():
    model = UnwritableFirst({"cart and we order.": "Karren und wir bestellen."})
    (found,) = model.translate("cart and we order.", glossary=Glossary([("cart", "Ωbox"), ("order", "Auftrag")]))
    assert found == f"Ωbox {rot13('and we order.')}" and model.warnings == [["glossary"]]


class TwoCarts(Continuing):
    """It has the first term by itself, and doubts its first word a little without that."""

    start, rest = "Eine Kiste und ein Karren", "."

    def _scores(self, source, target):
        read, scores = self.sides.source.decode(source), np.zeros(len(target))
        scores[0] = -1 if read.startswith("A X") else 0
        scores[-3] = -9 if read.endswith("X.") else 0
        return scores


def test_a_term_that_is_there_once_of_twice_goes_to_the_other_place():
    found = TwoCarts().translate("A cart and a cart.", glossary=Glossary([("cart", "Kiste")]))
    assert found == ["Eine Kiste und ein Kiste."]


class StubbornFirst(Continuing):
    """It writes nothing more once it is forced at its first word, where it most misses the first term."""

    start, rest = "Karren und die Kiste sind ganz rot", "."

    def _scores(self, source, target):
        read, scores = self.sides.source.decode(source), np.zeros(len(target))
        scores[1] = -9 if read.startswith("A X") else 0
        scores[-3] = -5 if read.endswith("X.") else 0
        return scores


def test_a_sentence_is_not_cut_short_nor_a_term_doubled_to_make_up_for_another():
    model = StubbornFirst()
    found = model.translate("A cart and a cart.", glossary=Glossary([("cart", "Kiste")]), protects=False)
    assert found == ["Karren und die Kiste sind ganz rot."] and model.warnings == [["glossary"]]


class Insisting(Forced):
    """After a forced term it writes its own word too, unless it is shown the term."""

    def search(self, queries):
        source, target = self.sides.source, self.sides.target
        texts = [
            "Hier steht die Kiste"
            if "Kiste" in source.decode(query.ids)
            else (target.decode(query.prefix) or "Hier steht der braune") + " Karren"
            for query in queries
        ]
        return [[Found(target.encode(text + " bereit."), -1.0, False)] for text in texts]


def test_a_term_is_not_just_put_beside_the_models_own_word():
    found = Insisting().translate("The old cart is ready.", glossary=Glossary([("cart", "Kiste")]))
    assert found == ["Hier steht die Kiste bereit."]


class DoubtingItsVerb(Continuing):
    """Without the source term, it doubts its verb a little more than its noun."""

    start, rest = "Den Karren", " ziehen."

    def _scores(self, source, target):
        scores = np.zeros(len(target))
        if " X" in self.sides.source.decode(source):
            scores[7], scores[-4] = -2, -3
        return scores


def test_a_noun_takes_the_place_of_a_noun():
    assert DoubtingItsVerb().translate("Pull the cart.", glossary=Glossary([("cart", "Kiste")])) == [
        "Den Kiste ziehen."
    ]


@pytest.mark.parametrize(
    ("source", "lang", "own", "term", "fit", "is_other"),
    [
        ("We order", "de", "Wir bestellen", "Auftrag", -4, True),
        ("Users order", "de", "Nutzer bestellen", "Auftrag", -4, True),
        ("We order", "de", "Wir bestellen", "Auftrag", 0, True),
        ("Users order", "de", "Nutzer bestellen", "Auftrag", -2, False),
        ("Connect to server", "de", "Mit dem", "Rechner", 0, False),
        ("Book the order", "de", "Es buchen", "Auftrag", -20, False),
        ("If you order", "fr", "Si vous demandez", "commande", -4, True),
        ("If you order", "fr", "Si vous demandez", "commande", -2, False),
        ("We give you access", "fr", "Un accès", "entrée", -20, False),
        ("We teach you work", "fr", "Un travail", "besogne", -20, False),
        ("The May meeting", "ro", "Reuniunea", "ședință", -20, False),
        ("Are users", "ro", "Sunt utilizatorii", "clienți", -20, False),
        ("Go to order", "de", "Zur Bestellung", "Auftrag", -20, False),
        ("Add it to Keep", "de", "Um es zu behalten", "Keep", -20, False),
        ("We order now", "de", "Wir bestellen", "Sofortkauf", -20, False),
        ("We don’t order", "fr", "Nous ne demandons", "commande", -4, True),
        ('He said: "We order', "fr", "Nous demandons", "commande", -4, True),
        ("Note: Please order", "fr", "Veuillez demander", "commande", -4, True),
        ("(Please order", "fr", "Veuillez demander", "commande", -4, True),
        ("What you order", "fr", "Ce que vous demandez", "commande", -4, True),
        ("We order", "fr", "Nous commandons", "commande", 0, True),
        ("Late order", "fr", "Les commandements", "commande", -4, False),
        ('"The order', "de", "Es buchen", "Auftrag", -20, False),
        ("Book his order", "de", "Es buchen", "Auftrag", -20, False),
        ("The ticket", "ro", "Biletul", "tichet", -20, False),
        ("Open the tag", "fr", "Ouvrez la balise", "mot-clé", -20, False),
    ],
)
def test_both_signs_of_another_word_class_must_agree(source, lang, own, term, fit, is_other):
    def last_word(text, lang):
        word = "order now" if text.endswith("now") else text.split()[-1]
        return Word(word, text.removesuffix(word), lang)

    assert is_other_class(last_word(source, "en"), last_word(own, lang), term, fit) == is_other
