"""The text of a subtitle's cue. What each speaker says is translated whole, and broken into lines of even length."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from aan_plugin.formats.documents.places import ProsePlace, TextLine, line_end_at
from aan_plugin.formats.documents.wrapping import columns, unwrapped, wrap
from aan_plugin.text.pipeline.masks import CLOSER, MASK, OPENER, Masked, Span

LINE_WIDTH = 42  # in columns; a cue of one line gets a second when its translation is wider

_NEW_SPEAKER = re.compile(r"[-‐–—](?![-\d])|>>|[♪♫]|[A-Z][A-Z .'\d]{1,30}:\s")
_SOUND = re.compile(r"[-\s]*(?:\[[^\[\]]*\]|\([^()a-z]*\))")  # [door slams]
_DASH = r"[-‐–—](?![-\d])|>>|&gt;&gt;|[♪♫]"
_PAIRED = re.compile(r"</?[A-Za-z]")


class CueSyntax(NamedTuple):
    """``tag`` matches the format's inline markup, and has no groups."""

    tag: re.Pattern[str]
    unescape: Callable[[str], str]
    escape: Callable[[str], str]


class _Framed(NamedTuple):
    """A text's prose, and the tags, dashes and notes at its ends."""

    before: str
    prose: str
    after: str


def cue_places(text: str, lines: list[TextLine], syntax: CueSyntax) -> Iterator[ProsePlace]:
    turns = list(_turns(lines, syntax))
    for turn in turns:
        start, end = turn[0].start, turn[-1].end
        line_end = text[turn[0].end : turn[1].start] if len(turn) > 1 else line_end_at(text, end)
        frames = [_framed(line.text, syntax) for line in turn]
        before, _, after = frames[0]
        if after.strip() and all((frame.before, frame.after) == (before, after) for frame in frames):
            prose, line_break = [frame.prose for frame in frames], after + line_end + before  # as with <i> on each line
            if len(turn) == 1:
                line_break = line_end
        else:
            before, whole, after = _framed(text[start:end], syntax)
            prose, line_break = re.split("[\r\n]+", whole), line_end
        segment = unwrapped(_items(line, syntax) for line in prose)
        widths = [columns(syntax.unescape(syntax.tag.sub("", line))) for line in prose]
        write = partial(_rewrapped, widths, len(turns) == 1, line_break, syntax.escape)
        if segment.has_letters:
            yield ProsePlace(start + len(before), end - len(after), [segment], write)


def _turns(lines: list[TextLine], syntax: CueSyntax) -> Iterator[list[TextLine]]:
    """The lines of each speaker, and of each sound that is described."""
    turn: list[TextLine] = []
    was_sound = False
    for line in lines:
        visible = syntax.unescape(syntax.tag.sub("", line.text)).strip()
        is_sound = not visible or bool(_SOUND.fullmatch(visible))
        has_voice = line.text.lstrip().startswith(("<v ", "<v."))
        if turn and (was_sound or is_sound or has_voice or _NEW_SPEAKER.match(visible)):
            yield turn
            turn = []
        turn.append(line)
        was_sound = is_sound
    if turn:
        yield turn


def _framed(text: str, syntax: CueSyntax) -> _Framed:
    """Tags at the ends stay with the prose if it has others, since they may be pairs."""
    tag = syntax.tag.pattern
    start = _length_of(rf"(?:\s|{tag}|{_DASH})*", text)
    parts = re.split(f"({tag})", text[start:])
    while len(parts) > 1 and not parts[-1].strip(" \t\r\n♪♫"):
        del parts[-2:]
    end = start + len("".join(parts).rstrip(" \t\r\n♪♫"))
    if len(parts) > 1:
        start = _length_of(rf"(?:\s|{tag})*(?:{_DASH})\s*|\s*", text[:start])
        end = len(text.rstrip())
    return _Framed(text[:start], text[start:end], text[end:])


def _length_of(pattern: str, text: str) -> int:
    match = re.match(pattern, text)
    return match.end() if match else 0


def _items(line: str, syntax: CueSyntax) -> Iterator[str | Span]:
    for number, part in enumerate(re.split(f"({syntax.tag.pattern})", line)):
        if number % 2 == 0:
            yield syntax.unescape(part)
        elif part.startswith("<rt"):
            yield Span(part, CLOSER, markup=True)
        else:
            mask = CLOSER if part.startswith("</") else OPENER
            yield Span(part, mask, tag=True, lone=not _PAIRED.match(part), markup=True)


def _rewrapped(
    widths: list[int], may_grow: bool, line_break: str, escape: Callable[[str], str], translations: Sequence[Masked]
) -> str:
    """In as many lines as the source had, unless one is enough or too few."""
    translation = translations[0]
    total = _visible_width(translation)
    if len(widths) == 1:
        count = 2 if may_grow and total > max(LINE_WIDTH, *widths) else 1
    else:
        count = 1 if total <= max(widths) else len(widths)
    lines_at = partial(wrap, translation, measure=_visible_width, may_start_line=_may_start_line)
    width = total if count == 1 else bisect_left(range(total), True, key=lambda each: len(lines_at(each)) <= count)
    return line_break.join(line.restored(escape) for line in lines_at(width))


def _visible_width(text: Masked) -> int:
    return columns(MASK.sub("", text.text)) + sum(columns(span.text) for span in text.spans if not span.markup)


def _may_start_line(word: Masked) -> bool:
    """A dash there would be another speaker's, and a line with nothing to see could end the cue."""
    return bool(word.restored().strip()) and not re.match(_DASH, MASK.sub("", word.text))
