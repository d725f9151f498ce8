"""Lines are cut where sentences end, and nothing is lost."""

import random

import pytest

from aan_plugin.text.cleaning import clean
from aan_plugin.text.pipeline.masks import Masked
from aan_plugin.text.pipeline.spans import mask_spans
from aan_plugin.text.pipeline.splitting import cut_to_fit, sentence_gap, split_sentences


def sentences(line, lang):
    masked = mask_spans(Masked(line))
    return [part.restored() for part in masked.share(split_sentences(masked.text, lang))]


@pytest.mark.parametrize(
    ("lang", "marked"),
    [
        ("en", "A dog runs. |A man sleeps! |Does he? |Yes."),
        ("en", "Dr. Smith met J. K. Rowling at 3 p.m. in the U.S. on Monday. |It cost $3.50, e.g. for No. 5."),
        ("en", '"Is it so?" he asked. |"It is. |We saw it." |She left... and came back.'),
        ("en", 'He said "one is here. |Two are there. |(Three left. |Four came.)'),
        ("en", "how are you? |i am fine. |and you"),
        ("en", "It does not affect me. |I take vitamin C. |The end."),
        ("en", "It starts at 7:05 p.m. ET. |We left at 5 p.m. Monday. |Good."),
        ("en", "1. Open the door. |2. Go in."),
        ("en", "A dog runs.|A man sleeps; he calls Console.WriteLine in main.py."),
        ("en", "Men load a truck |A man sleeps"),
        ("en", "They say vitamin A helps, and told The Times that route A is shut."),
        ("en", 'A dog runs. 🐕 |<b>A man sleeps.</b> |<a title="One. Two.">See</a> http://a.org/b.Then it.'),
        ("en", "<li>|One</li><li>|Two</li>"),
        ("en", "<b>A dog runs.</b>|<i>A man sleeps.</i>|He snores.&nbsp;|Dr.&nbsp;J.&nbsp;Smith wakes!😀|Good."),
        ("en", "A dog runs.<br>|A cat<br/> |Men sit on<br>a bench"),
        ("en", r"A dog runs.\n|A man sleeps in C:\new"),
        ("en", "**A dog runs.** |_It barks._ |A man sleeps.[1][2] |He snores.<sup>3</sup> |Good."),
        ("en", "A dog runs 😀 |A man sleeps"),
        ("en", 'What can it "bring"? asks Ms Smith.'),
        ("de", "Er kam am 3.&nbsp;Oktober, z.&nbsp;B. zu Fuß.&nbsp;|Das war gut."),
        ("de", "Am 3. Oktober kam er z. B. zum 2. Mal. |Der 1. FC Köln gewann am 3.10.2020. |Das war gut."),
        ("deu_Latn", "Das war im 19. Jahrhundert. |Er wurde 3. |Dann ging er."),
        ("DE", "Es wurde viel verkauft. |2009 kamen ca. 5 Mio. Gäste."),
        ("ru", "Это стоит 2,5 млрд. долларов, сказал Э. Маскин. |Он прав."),
        ("zh", "你好。|他说：“好！”|你呢？|价格是３．５元。"),
        ("ja", "「はい。」と言った。|元気?|はい。"),
        ("hi", "यह है। |वह है।"),
        ("src", "A dog runs. |A man sleeps."),
    ],
)
def test_a_line_is_cut_at_the_ends_of_its_sentences(lang, marked):
    assert sentences(marked.replace("|", ""), lang) == marked.split("|")


def test_the_gap_between_sentences_follows_the_language_in_any_spelling():
    assert {sentence_gap(lang) for lang in ("zh", "ZH", "zh_TW", "zh-Hans", "cmn", "zho_Hant", "yue", "ja", "jpn")} == {
        ""
    }
    assert {sentence_gap(lang) for lang in ("de", "ko", "th", "jav", "tgt")} == {" "}


@pytest.mark.parametrize("seed", range(4))
def test_cutting_loses_and_changes_nothing(seed):
    rng = random.Random(seed)
    bits = [*".!?…。\"'()»;好Éß😀 ", " ", " ", "Dr", "dog", "The ", "3", "<p>", "</b>", "{x}", "http://a.b/c", "x" * 30]
    for _ in range(200):
        line = clean("".join(rng.choices(bits, k=rng.randrange(40))))
        assert "".join(sentences(line, rng.choice(["en", "de", "zh", "el", "xx"]))) == line
        parts = cut_to_fit(line, len, 7)
        assert "".join(parts) == line
        assert all(len(part.replace(" ", "")) <= 7 for part in parts)
