import pytest

from aan_plugin.text import moses


@pytest.mark.parametrize(
    ("lang", "text"),
    [
        ("en", "The doctor doesn’t leave at 10:30, and isn't late."),
        ("en", "“It’s the ‘big’ one,” she says, “at O’Neill’s.”"),
        ("en", '"The Smiths\' dog" has toys (two) & [more] | less.'),
        ("en", "It has toys such as 'ropes', too."),
        ("en", 'Come in," said the baker.'),
        ("en", "It costs $5 or 4 € each, 3% more, at 20°C and 30 km/h in 1990–1995…"),
        ("en", "See https://example.org/a_b?c=1&d=2 or write to ann@example.org: #help."),
        ("en", "A well-known note: 5 m² more."),
        ("de", "„Wie geht’s?“, fragt sie, und er sagt: »Es geht's ‚gut‘ an«."),
        ("de_AT", 'Das Spiel endet 3:1, ein "Wunder".'),
        ("fr", "« L’homme n'est pas là », dit-elle : aujourd’hui ?"),
        ("es", "¿Dónde está «el gato»? ¡Aquí!"),
        ("fi", "”Se on EU:n asia”, hän sanoi."),
        ("tr", "Ankara'da fiyatlar %5 arttı."),
        ("ru", "Он сказал: «Это „да“ или нет»."),
        ("ar", "هل القط هنا، أم لا؟"),
        ("en", ""),
    ],
)
def test_tokens_join_into_the_text_that_they_came_from(lang, text):
    assert moses.detokenize(moses.tokenize(text, lang), lang) == text
    assert moses.detokenize(moses.tokenize(text, lang, split_hyphens=True), lang) == text


def test_chinese_loses_its_spaces_and_korean_keeps_them():
    assert moses.detokenize("看 ， 一只 猫 说 ： “ 你好 ！ ”", "zh") == "看，一只猫说：“你好！”"
    assert moses.detokenize("고양이가 눈 속에서 논다 .", "ko") == "고양이가 눈 속에서 논다."


def test_escapes_are_undone_once():
    assert moses.detokenize("a &lt; b &amp;lt; c", "en") == "a < b &lt; c"
