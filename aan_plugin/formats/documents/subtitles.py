"""SRT and WebVTT. Only the cues' text is rewritten, so numbers, times, settings, notes and styles stay as they were."""

import html
import re
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

from turbohtml import unescape

from aan_plugin.formats.documents.cue_text import CueSyntax, cue_places
from aan_plugin.formats.documents.places import PlacedDocument, TextLine, fault_at, line_blocks

_ARROW = "-->"
_SRT_TIME = r"\d{1,4}:\d\d?:\d\d?(?:[,.:]\d{1,3})?"
_SRT_TIMES = re.compile(rf"\s*-?{_SRT_TIME}\s*-->\s*-?{_SRT_TIME}(?!\S)")
_CUE_NUMBER = re.compile(r"[\s\ufeff]*\d+\s*")  # files that were joined have a byte-order mark before some
_LOOKS_LIKE_TIMES = re.compile(r"\s*\d+:\d+:\d+[,.]\d|\s*\d+:\d\S*\s*--?>")
_VTT_TIME = r"(?:\d{1,4}:)?\d\d:\d\d\.\d{3}"
_VTT_TIMES = re.compile(rf"\s*{_VTT_TIME}\s*-->\s*{_VTT_TIME}(?!\S)")
_VTT_SIGNATURE = re.compile(r"WEBVTT(?!\S)")
_NO_CUE = re.compile(r"(?:NOTE|STYLE|REGION)(?!\S)")


def _escape_for_srt(text: str) -> str:
    """SRT has no escapes, so what a player would take for a tag or a time becomes a sign that looks like it."""
    text = re.sub(r"<(?= ?[/A-Za-z])", "‹", text.replace(_ARROW, "→"))
    text = re.sub(r"\{(?=\\|[A-Za-z]:)", "(", text)
    text = re.sub(r"\\(?=[Nnh])", "⧵", text)
    return re.sub(r"(?<=\d):(?=\d\d?:\d\d?[,.]\d)", "∶", text)


_SRT = CueSyntax(re.compile(r"</?[A-Za-z][^<>\r\n]*>|\{(?:\\|[A-Za-z]:)[^{}\r\n]*\}"), str, _escape_for_srt)
_VTT = CueSyntax(
    re.compile(r"<rt>[^<>\r\n]*</rt>|</?[A-Za-z\d][^<>\r\n]*>"), unescape, partial(html.escape, quote=False)
)


class SrtSubtitles(PlacedDocument):
    """A `Document`. As in players, a cue may lack its number or the blank line before it, or have one in its text.

    Raises:
        InputError: if a cue's times are missing or malformed.
    """

    def __init__(self, text: str, source: str, target: str) -> None:
        cues = list(_srt_cues(text))
        super().__init__(text, (place for lines in cues for place in cue_places(text, lines, _SRT)))


class VttSubtitles(PlacedDocument):
    """A `Document`.

    Raises:
        InputError: if the signature is missing, or a block is no note, style, region or cue with valid times.
    """

    def __init__(self, text: str, source: str, target: str) -> None:
        cues = list(_vtt_cues(text))
        super().__init__(text, (place for lines in cues for place in cue_places(text, lines, _VTT)))


def _srt_cues(text: str) -> Iterator[list[TextLine]]:
    """Each run of lines that is a cue's text."""
    expected = "expected a cue's times, such as 00:00:01,200 --> 00:00:03,900"
    has_begun = awaits_times = False
    for block in line_blocks(text):
        lines: list[TextLine] = []
        for index, line in enumerate(block):
            if _SRT_TIMES.match(line.text):
                yield lines[:-1] if lines and _CUE_NUMBER.fullmatch(lines[-1].text) else lines
                lines, has_begun, awaits_times = [], True, False
            elif index == 0 and not awaits_times and _CUE_NUMBER.fullmatch(line.text):
                awaits_times = True
            elif awaits_times or not has_begun or _LOOKS_LIKE_TIMES.match(line.text):
                raise fault_at(text, line.start, expected)
            else:
                lines.append(line)
        yield lines
    if awaits_times:
        raise fault_at(text, len(text.rstrip()), "the last cue has a number but no times")


def _vtt_cues(text: str) -> Iterator[list[TextLine]]:
    if not _VTT_SIGNATURE.match(text):
        raise fault_at(text, 0, "a WebVTT file starts with WEBVTT")
    expected = "expected a cue's times, such as 00:01.200 --> 00:03.900"
    has_begun, last_end = False, 0
    for block in line_blocks(text):
        starts = [index for index, line in enumerate(block) if _ARROW in line.text and line.start]
        # Only an empty line ends a cue. YouTube's captions have lines of one space.
        goes_on = has_begun and not re.search(r"\n\r*\n|\r\r", text[last_end : block[0].start])
        is_no_cue = not block[0].start or _NO_CUE.match(block[0].text)
        last_end, has_begun = block[-1].end, bool(starts) or goes_on
        for index in starts:
            if not _VTT_TIMES.match(block[index].text):
                raise fault_at(text, block[index].start, expected)
        first = starts[0] if starts else len(block)
        if not is_no_cue and not (starts and first <= 1):
            if not goes_on:
                has_id = len(block) > 1 and not _LOOKS_LIKE_TIMES.match(block[0].text)
                raise fault_at(text, block[has_id].start, expected)
            yield block[:first]
        for start, end in pairwise([*starts, len(block)]):
            yield block[start + 1 : end]
