"""The word before a glossary's term loses or regains its vowel."""

import numpy as np
import pytest

from aan_plugin.text.pipeline.elision import leading_to
from aan_plugin.text.pipeline.glossary import Glossary
from tests.text.pipeline.scripted import Continuing


@pytest.mark.parametrize(
    ("lang", "before", "word", "forms"),
    [
        ("fr", "L'", "lycée", ["Le ", "La "]),
        ("fr", "le nom de l’", "lycée", ["le nom du ", "le nom de la "]),
        ("fr", "grâce au ", "État", ["grâce à l'"]),
        ("fr", "qu’il voit la ", "école", ["qu’il voit l’"]),
        ("fr", "voici l'", "école", ["voici l'"]),
        ("fr", "voici le ", "hôtel", ["voici l'", "voici le "]),
        ("fr", "voici le ", "lycée", ["voici le "]),
        ("fr", "une belle ", "école", ["une belle "]),
        ("fr", "Le ", "oui", ["L'", "Le "]),
        ("fr", "lorsqu'", "Paul", ["lorsque "]),
        ("fr", "Donnez-le ", "ici", ["Donnez-le "]),
        ("it", "dell'", "scuola", ["del ", "dello ", "della "]),
        ("it", "un ", "amico", ["un'", "un "]),
        ("es", "la ", "escuela", ["la "]),
    ],
)
def test_the_forms_that_a_word_may_follow(lang, before, word, forms):
    assert leading_to(word, before, lang) == forms


class Eliding(Continuing):
    """Without the source term it doubts only the article, which tells how the noun begins."""

    start, rest = "L'usine", " est ici."

    def _scores(self, source, target):
        read, text = self.sides.source.decode(source), self.sides.target.decode(target)
        scores = np.zeros(len(target))
        scores[1] = -9 if " X " in read or text.startswith("Le fabrique") else 0
        return scores


def test_a_term_takes_the_place_of_an_elided_articles_noun():
    model = Eliding(langs=("en", "fr"))
    found = model.translate("The plant is here.", glossary=Glossary([("plant", "fabrique")]))
    assert found == ["La fabrique est ici."]
