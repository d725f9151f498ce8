"""A cue is translated whole and broken again, and all around it stays."""

import random
import re

import pytest

from aan_plugin.errors import InputError
from aan_plugin.formats.documents.subtitles import SrtSubtitles, VttSubtitles
from tests.formats.documents.scripted import FILES, HOSTILE, LINE_ENDS, longer, saying, texts, translated, words

SRT = "1\n00:00:01,000 --> 00:00:02,000\n"
VTT = "WEBVTT\n\n00:01.000 --> 00:02.000\n"
FORMATS = [(SrtSubtitles, SRT), (VttSubtitles, VTT)]


def test_the_case_is_translated_cue_by_cue():
    document = SrtSubtitles((FILES / "subtitles.srt").read_text(), "en", "de")
    german = {
        "My brother said that he would bring the boat back before dark.": (
            "Mein Bruder sagte, er bringe das Boot vor der Dunkelheit zurück."
        ),
        "The storm is getting closer to the island.": "Der Sturm kommt der Insel immer näher.",
    }
    assert translated(document, german.__getitem__) == (
        "1\n00:00:01,200 --> 00:00:03,900\nMein Bruder sagte, er bringe das\nBoot vor der Dunkelheit zurück.\n\n"
        "2\n00:00:06,500 --> 00:00:09,250\n<i>Der Sturm kommt der\nInsel immer näher.</i>\n"
    )


@pytest.mark.parametrize(
    ("cue", "segments"),
    [
        ("- Who is it?\n- Only me.", ["Who is it?", "Only me."]),
        ("<i>-Who is it?\n-Only me.</i>", ["Who is it?", "Only me."]),
        ("- Is it <b>you</b>\nagain?\n- Yes.", ["Is it <b>you</b> again?", "Yes."]),
        ("{\\an8}<i>We are</i> late", ["{\\an8}<i>We are</i> late"]),
        ("<i>We are</i>\n<i>too late</i>", ["We are too late"]),
        ("[door slams]\nWho is it?", ["[door slams]", "Who is it?"]),
        ("♪ Row the boat ♪\n♪ Down the stream ♪", ["Row the boat", "Down the stream"]),
        ("One\n\nand two\n2\n00:00:03,000 --> 00:00:04,000 X1:5\nThree", ["One", "and two", "Three"]),
        ("嵐が島に\n近づいている", ["嵐が島に近づいている"]),
    ],
)
def test_speakers_and_tags_keep_their_places(cue, segments):
    document = SrtSubtitles(SRT + cue, "en", "de")
    assert texts(document) == segments
    result = translated(document, str.upper)
    assert result.lower().split() == (SRT + cue).lower().split()


def test_a_long_translation_gets_a_second_line_that_no_dash_starts():
    output = "Das ist wirklich sehr lang - viel zu lang für eine Zeile"
    assert translated(SrtSubtitles(SRT + "Too long", "en", "de"), saying(output)) == (
        SRT + "Das ist wirklich sehr lang -\nviel zu lang für eine Zeile"
    )


def test_webvtt_keeps_its_notes_styles_ids_and_settings():
    head = "WEBVTT - a title\nKind: captions\n\nSTYLE\n::cue { color: red }\n\nNOTE a remark\n\nintro\n"
    head += "00:01.000 --> 00:02.000 line:0 align:start\n"
    document = VttSubtitles(head + "<v Ann>salt &amp; <c.hot>pepper</c>\n<v Bob>no<00:01.500> more\n", "en", "de")
    assert translated(document, str.upper) == (
        head + "<v Ann>SALT &amp; <c.hot>PEPPER</c>\n<v Bob>NO<00:01.500> MORE\n"
    )


def test_a_line_of_spaces_does_not_end_a_webvtt_cue():
    assert texts(VttSubtitles(VTT + " \nhello there\n", "en", "de")) == ["hello there"]


@pytest.mark.parametrize(("kind", "head"), FORMATS)
@pytest.mark.parametrize("output", HOSTILE)
def test_the_models_output_stays_text(kind, head, output):
    cue = translated(kind(head + "We are\ntoo late", "en", "de"), saying(output)).removeprefix(head)
    assert 1 <= len(cue.splitlines()) <= 2 and all(line.strip() for line in cue.splitlines())
    assert not re.search(r"-->|<[/\w]" + (r"|\{\\" if kind is SrtSubtitles else "|&(?!amp;|lt;|gt;)"), cue)
    assert len(kind(head + cue, "de", "en").segments) == 1


@pytest.mark.parametrize("kind", [SrtSubtitles, VttSubtitles])
@pytest.mark.parametrize("seed", range(20))
def test_random_files_keep_all_but_their_words(kind, seed):
    draw = random.Random(seed)
    shapes = ["{}", "{}\n{}", "- {}\n- {}", "<i>{}\n{}</i>", "{} <b>{}</b> ", "<u>{}</u> {}\n{}"]
    cues = [
        f"{number}\n00:00:0{number}.000 --> 00:00:0{number}.900\n"
        + draw.choice(shapes).format(*(words(draw) for _ in range(3)))
        + "\n" * draw.randint(2, 3)
        for number in range(8)
    ]
    line_end = draw.choice(LINE_ENDS)
    text = ("WEBVTT\n\n" * (kind is VttSubtitles) + "".join(cues)).replace("\n", line_end)
    document = kind(text, "en", "de")
    assert translated(document, str) == text
    result = translated(document, longer)
    kept = re.compile(r"<[^>]*>|[\d:.]+|-->|(?<=[\r\n])- |(?:\r\n|\n|\r(?!\n)){2,}")
    assert kept.findall(result) == kept.findall(text)
    assert result.replace(line_end, "").isprintable()
    assert " ".join(result.split()).replace(" AND SO ON", "").upper().split() == text.upper().split()


@pytest.mark.parametrize(
    ("kind", "text", "line"),
    [
        (SrtSubtitles, "Just text", 1),
        (SrtSubtitles, SRT + "a\n\n2\n00:00:03,000 -> 00:00:04,000\nb", 6),
        (SrtSubtitles, SRT + "a\n\n2\nb", 6),
        (SrtSubtitles, SRT + "a\n\n2\n", 5),
        (VttSubtitles, SRT + "a", 1),
        (VttSubtitles, VTT + "a\n\n00:03,000 --> 00:04,000\nb", 6),
        (VttSubtitles, VTT + "a\n\nstray text", 6),
    ],
)
@pytest.mark.parametrize("line_end", LINE_ENDS)
def test_a_broken_file_is_refused_with_its_line(kind, text, line, line_end):
    with pytest.raises(InputError, match=f"^line {line}: "):
        kind(text.replace("\n", line_end), "en", "de")
