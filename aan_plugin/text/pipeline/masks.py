"""Text in which each span that must not change is masked by one character.

The masks are control characters, which cleaned text never has. A mask says how its span behaves in the sentence.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from aan_plugin.text.cleaning import clean

WORD = "\x01"  # plays a word's part: an address, a variable, a name in an unknown script
OPENER = "\x02"  # belongs to what follows it: an opening tag or bracket
CLOSER = "\x03"  # belongs to what it follows: a closing tag, an emoji, a footnote mark
BREAK = "\x04"  # ends a sentence, as <p> does
MASK = re.compile("[\x01-\x04]")

UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
"""The letters of the scripts that put no space between words, for a character class."""

_UNNUMBERED = re.compile(r"\{(?:[:!][^{}]*)?\}|%[-+#0-9.*]*(?:ll?|hh?|z)?[sdifuxXgec@rpoqv]")


@dataclass(frozen=True, slots=True)
class Span:
    """A stretch of text that comes through a translation unchanged, exactly once.

    Attributes:
        mask: WORD, OPENER, CLOSER or BREAK. All but the WORDs keep their order.
        tag: whether it takes no room among the words. An OPENER and a CLOSER that are tags enclose what is between.
        lone: whether it is a tag that encloses nothing, as `<img>` is.
        markup: whether it is the format's own syntax, and so is written without escaping.
        reads_as: what the model is first shown in its place, such as "1" for a count. It is replaced again.
    """

    text: str
    mask: str
    tag: bool = False
    lone: bool = False
    markup: bool = False
    reads_as: str = ""

    @property
    def is_positional(self) -> bool:
        """Whether it has a variable that is filled by its position, as `%s` is."""
        return self.mask == WORD and not self.markup and "://" not in self.text and bool(_UNNUMBERED.search(self.text))


@dataclass(frozen=True, slots=True)
class Masked:
    """Cleaned text with a mask in the place of each of ``spans``."""

    text: str
    spans: tuple[Span, ...] = ()

    @classmethod
    def of(cls, items: Iterable[str | Span]) -> "Masked":
        """From raw text and spans, in order. The text is cleaned, and loses the white space at both its ends."""
        runs: list[list[str]] = [[]]
        spans = []
        for item in items:
            if isinstance(item, Span):
                spans.append(item)
                runs.append([])
            else:
                runs[-1].append(item)
        if not spans:
            return cls(clean("".join(runs[0])))
        texts = [_cleaned_between_spans("".join(run)) for run in runs]
        text = texts[0] + "".join(span.mask + after for span, after in zip(spans, texts[1:], strict=True))
        return cls(text.strip(" "), tuple(spans))

    @property
    def has_letters(self) -> bool:
        return any(map(str.isalpha, self.text))

    def items(self) -> list[str | Span]:
        """The stretches of text and the spans, in order."""
        spans = iter(self.spans)
        parts = re.split(f"({MASK.pattern})", self.text)
        return [next(spans) if number % 2 else part for number, part in enumerate(parts) if part]

    def stripped(self) -> "Masked":
        return Masked(self.text.strip(" "), self.spans)

    def hide(self, found: Iterable[tuple[int, Span]]) -> "Masked":
        """Mask more spans, given in order with their offsets in ``text``. None may hold a mask."""
        return self.replace((start, start + len(span.text), span) for start, span in found)

    def replace(self, found: Iterable[tuple[int, int, Span]]) -> "Masked":
        """As ``hide``, but each span takes the place of the text from a start to an end, which it need not equal."""
        added = list(found)
        if not added:
            return self
        pieces, position = [], 0
        for start, end, span in added:
            pieces += [self.text[position:start], span.mask]
            position = end
        earlier = zip((match.start() for match in MASK.finditer(self.text)), self.spans, strict=True)
        by_offset = sorted([*earlier, *((start, span) for start, _, span in added)], key=lambda entry: entry[0])
        return Masked("".join(pieces) + self.text[position:], tuple(span for _, span in by_offset))

    def share(self, texts: Iterable[str]) -> list["Masked"]:
        """Give each of the texts into which ``text`` was cut its own spans."""
        spans = iter(self.spans)
        return [Masked(text, tuple(next(spans) for _ in MASK.finditer(text))) for text in texts]

    def restored(self, escape: Callable[[str], str] = str) -> str:
        """The text with its spans. All but the format's own markup goes through ``escape``, in the longest runs."""
        if not self.spans:
            return escape(self.text)
        out: list[str] = []
        run: list[str] = []
        for item in self.items():
            if isinstance(item, Span) and item.markup:
                out += [escape("".join(run)), item.text]
                run = []
            else:
                run.append(item if isinstance(item, str) else item.text)
        return "".join(out) + escape("".join(run))


def _cleaned_between_spans(text: str) -> str:
    """With one space at each end that had any."""
    inner = clean(text)
    if not inner:
        return " " if any(map(str.isspace, text)) else ""
    return " " * text[0].isspace() + inner + " " * text[-1].isspace()
