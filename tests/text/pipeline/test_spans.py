"""What is protected from translation, and what only looks as if it were."""

import random
from pathlib import Path

import pytest

from aan_plugin.text.pipeline.masks import CLOSER, MASK, OPENER, WORD, Masked, Span
from aan_plugin.text.pipeline.spans import mask_spans

MEANING = Path(__file__).parents[2] / "cases" / "meaning"
MARKED = [
    "See |https://example.com/a?b=1&c=2|, (|http://a.org/x_(y)|) or |www.example.org|.",
    "Buy at |example.com| or |example.de/shop|!",
    "访问|https://example.com/a|了解，写信给|anna@example.org|吧",
    "Write to |<anna.b+c@mail.example.org>|.",
    "|{name}| |{0}| |{}| |{x:>3}| |{{ user.name }}| |${x}| |%{x}| |{% if a %}| |{n, number, percent}|",
    "|%s%s| |%d%%| |%.2f| |%1$d| |%(name)s| |%@| |file%d| |%L1| |$HOME| |%s/%s| |[%s]|",
    r"|%.2fMB| in |%02dh||\r\n|Done|\n|one|\n|two",
    "|{w}x{h}px|, |v{version}|, |$%d|, |/users/{id}/edit|, |{name}.txt| and |{h}:{m}|.",
    "|{name}|'s |%(name)s|-based file(s), |{price}|/month, item|%s| or |%1$s|Learn more|%2$s|.",
    "Replace |$1| with |$2|.",
    '|<a href="x?a>b" download>|a|</a>| |<br/>| |<x id="1"/>| |<0>| |<!-- note -->| |<s>|b|</s>|',
    "|👨‍👩‍👧||👍🏽||🇩🇪||🇫🇷| |1️⃣| |❤️| |©️| |®️|",
    "|H₂O|, |Ca(OH)₂|, |CO₂|-free, |3 × 10⁸|, 9.8 |m/s²|, |E=mc²|, |¹⁴C| and |Coca-Cola®|.",
    "It has 1,500 |m²|, as the study|¹| says.|²³|",
    r"Open |C:\Program Files (x86)\App\run.exe|, |\\server\share\new| or |%APPDATA%\app|.",
    r'Open "|D:\my old files\a b.txt|", |..\new\a.txt|, |src\new\a.py| or |HKEY_USERS\Software|.',
    "See |/etc/hosts|, |./run|, |../a/b/|, |src/main|, |a/b/c.py|, |.gitignore|, |*.tar.gz| and |/tmp|.",
    "Set |max_length|, |__init__|, |getUser|, |os.path.join|, |foo()|, |a=b| or |`x <b> y`| in |settings.json|.",
    "Use |--output=FILE|, |-rf| or |-v|, or run |pip install --upgrade| and |rm -rf /tmp/x|.",
    "It speaks |HTTP/1.1| to |Mozilla/5.0|.",
    "Use |git commit| first, or git with |--force|.",
    "Give |<file>|, |<your name>|, |[OPTIONS]|, |[FILE...]| or |[-h]|, as in |[1]| and there|[2, 3]|.",
    "Use |.NET|, |.env| or |!important|, then |&|Open it...and wait!now",
    "Read |[|the manual|](https://x.org/a)| or |![|a map|](img/a.png)|.",
    "Write |HH:MM[:ss[.uuuuuu]]|, |YYYY-MM-DD| or |[.uuuuuu]|.",
    "Ask |@anna_b| about |#Köln| |:+1:|",
    'Call |print("hi")| or |main(argc, argv)| with the |-name| flag, |:attribute| and |{amount}€| |[y/N]| |#2024|',
    "5% says it is 100%sure, or 20%-ish.",
    "If a < b and c > d, or x<y and y>z, then <3.",
    "R&D; and/or AT&T at 5 km/h, i.e. he/she/they {as it were} ©",
    "Type </s> or <pad> or <unk>.",
    "It costs $1 or $2, US$5 or $1.50, at 10:30:15 for the #1 iPhone.",
    "[T]he man [sic] -- a U.S. citizen--left -and so- at -5 on 1/2/2020 at 5 p.m.",
    r"Say “yes”.|\n|Q:|\n|Why?",
    "Mitarbeiter_innen, Ein- und -ausgang, don`t and it`s, he left.Then she came.",
]


def spans_of(line):
    return mask_spans(Masked(line)).spans


@pytest.mark.parametrize("marked", MARKED)
def test_exactly_the_marked_spans_are_found(marked):
    line = marked.replace("|", "")
    assert [span.text for span in spans_of(line)] == marked.split("|")[1::2]
    assert mask_spans(Masked(line)).restored() == line


@pytest.mark.parametrize(
    ("name", "texts"),
    [
        ("superscripts.en", ["10⁶", "10⁻³", "75 m²", "1850²", "Brightbox™"]),
        ("paths.en", [r"C:\Users\Public\Pictures", r"C:\temp\new\error.log", "~/.config/app/settings.json"]),
        ("numbered_placeholders.en", ["[X0X]", "[X21X]", "%1", "%2"]),
        ("handles.en", ["#summer", "#happy", "@teacher", "@doctor", ":sunflower:", ":red_heart:"]),
        (
            "code.en",
            [
                *("<anna@example.org>", "<https://example.com/pay>", "<%s>", "<%s>", "{size}px", "git am --continue"),
                *("<video muted>", "</video>"),
            ],
        ),
    ],
)
def test_the_spans_of_the_sample_files(name, texts):
    assert [span.text for line in (MEANING / name).read_text().splitlines() for span in spans_of(line)] == texts


@pytest.mark.parametrize(
    ("line", "masks"),
    [
        ("We had a great day #summer #happy", [CLOSER, CLOSER]),
        ("What a day! #summer @anna 🌞", [CLOSER, CLOSER, CLOSER]),
        ("Great work by @teacher and @doctor today.", [WORD, WORD]),
        ("Great work by @teacher #proud", [WORD, CLOSER]),
        ("@anna @ben Thanks for coming.", [OPENER, OPENER]),
        ("#news @anna is here.", [OPENER, WORD]),
        ("The #summer sale has begun.", [WORD]),
        ("Good morning :sunflower: have a nice day", [CLOSER]),
        ("The study¹ and Smith² agree.[3]", [CLOSER, CLOSER, CLOSER]),
        ("Copy <file> now.", [WORD]),
    ],
)
def test_a_span_is_a_word_only_if_it_plays_a_part_in_the_sentence(line, masks):
    assert [span.mask for span in spans_of(line)] == masks


@pytest.mark.parametrize(
    ("texts", "number"),
    [
        (
            ["%d", "%1$d", "%.2f", "%(count)s", "{count}", "{fileCount}", "{size}px", "{n, number}"],
            "47",
        ),
        (["10⁶", "75 m²"], "347"),
        (["1850²"], "1850"),
        (["%s", "{name}", "{country}", "{account}", "H₂O"], ""),
    ],
)
def test_a_quantity_reads_as_a_number(texts, number):
    assert [span.reads_as for text in texts for span in spans_of(text)] == [number] * len(texts)


def test_an_entity_in_a_word_is_read_as_its_character():
    assert mask_spans(Masked("It&#39;s M&uuml;ller")).restored() == "It's Müller"


def test_masking_loses_nothing_and_hides_no_earlier_mask():
    generator = random.Random(1)
    earlier = Span("<x>", WORD, markup=True)
    pieces = [piece for line in MARKED for piece in line.split("|") if "&" not in piece] + [*"\\/<>[]{}%$#@:-. `²"] * 5
    for _ in range(3000):
        parts = [piece[: generator.randint(1, 40)] for piece in generator.choices(pieces, k=6)]
        segment = Masked.of([*parts[:3], earlier, *parts[3:]])
        masked = mask_spans(segment)
        assert masked.restored() == segment.restored()
        assert masked.spans.count(earlier) == 1
        assert all(span.text and not MASK.search(span.text) for span in masked.spans)
