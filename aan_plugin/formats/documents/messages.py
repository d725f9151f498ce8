"""One string of a program's catalogue: its variables, its ICU syntax and the white space around its lines are kept."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from aan_plugin.formats.documents.icu import IcuDocument
from aan_plugin.formats.documents.places import PlacedDocument, ProsePlace, usable_translation
from aan_plugin.formats.documents.wrapped import WrappedText
from aan_plugin.text.pipeline.masks import BREAK, MASK, WORD, Masked, Span
from aan_plugin.text.pipeline.spans import mask_spans, reads_as

# What some library would take for syntax, and what a model's own becomes.
_LOOK_ALIKES = {
    re.compile(r"<(?=[^\s=])"): "‹",
    re.compile(r"\{"): "(",
    re.compile(r"\}"): ")",
    re.compile(r"\|"): "¦",
    re.compile(r"%(?=[A-Za-z@(]|\d+\$)"): "％",
    re.compile(r"\$(?=[A-Za-z_])"): "＄",
}
_ELISION = re.compile(rf"(?<=[^\W\d_])'(?={MASK.pattern})")  # ICU would read that of l'{name} as a quote
_VARIANT_BAR = " | "  # Vue I18n puts it between plural forms


@dataclass(frozen=True)
class VariableSyntax:
    """How a kind of format string spells its variables.

    Attributes:
        variable: matches a variable, an escaped sign, or a sign that would break the string.
        escapes: how each such sign is written as text.
        positional: matches the start of a variable that is filled by its position.
    """

    variable: re.Pattern[str]
    escapes: Mapping[str, str] = field(default_factory=dict)
    positional: re.Pattern[str] | None = None

    def variables(self, text: str) -> list[str]:
        return [found for found in self.variable.findall(text) if found not in self.escapes.values()]

    def agree(self, one: str, other: str) -> bool:
        """Whether a program can fill both texts from the same arguments."""
        ours, theirs = self.variables(one), self.variables(other)
        if self.positional and [*filter(self.positional.match, ours)] != [*filter(self.positional.match, theirs)]:
            return False
        return Counter(ours) == Counter(theirs)


class MessageDocument(PlacedDocument):
    """A `Document`. ``count`` is the number that the model reads for the variable of a plural form.

    A sentence whose translation has other variables than its source stays as it was.
    """

    def __init__(self, text: str, lang: str, syntaxes: Sequence[VariableSyntax], count: str = "") -> None:
        start, end = len(text) - len(text.lstrip()), len(text.rstrip())
        self._syntaxes = syntaxes
        self._inner = IcuDocument.parse(text[start:end]) or WrappedText(text, lang, "")
        if isinstance(self._inner, WrappedText):
            start, end = 0, len(text)
        segments = [self._protected(segment, count) for segment in self._inner.segments]
        super().__init__(text, [ProsePlace(start, end, segments, self._written)])

    def _protected(self, segment: Masked, count: str) -> Masked:
        """Mask the variables that the pipeline would miss. It does better with the rest, which may be inside tags."""
        for syntax in self._syntaxes:
            matches = [match for match in syntax.variable.finditer(segment.text) if not MASK.search(match[0])]
            if not matches:
                continue
            spans = [span.text for span in mask_spans(Masked(MASK.sub(" ", segment.text))).spans]
            seen = Counter(found for text in spans for found in syntax.variable.findall(text))
            readings = {text: reads_as(text) for text in Counter(match[0] for match in matches) - seen}
            if count and (counted := _count_variable(syntax.variables(segment.text))) in spans:
                readings[counted] = count
            segment = segment.hide(
                (match.start(), Span(match[0], WORD, reads_as=readings[match[0]]))
                for match in matches
                if match[0] in readings
            )
        bars = re.finditer(re.escape(_VARIANT_BAR), segment.text)
        return segment.hide((bar.start() + 1, Span("|", BREAK, tag=True)) for bar in bars)

    def _written(self, translations: Sequence[Masked]) -> str:
        pairs = zip(translations, self.segments, strict=True)
        return self._inner.write([self._safe(new, old) or old for new, old in pairs])

    def can_write(self, translation: Masked, segment: Masked) -> bool:
        return self._safe(usable_translation(translation, segment), segment) is not None

    def _safe(self, translation: Masked, segment: Masked) -> Masked | None:
        """With the model's own signs made harmless. None if it has other variables even so."""
        source, text = segment.restored(), translation.text
        for sign, look_alike in _LOOK_ALIKES.items():
            if len(sign.findall(translation.restored())) > len(sign.findall(source)):
                text = sign.sub(look_alike, text)
        if "{" in source and "'" not in source:
            text = _ELISION.sub("’", text)
        for syntax in self._syntaxes:
            if not syntax.agree(source, Masked(text, translation.spans).restored()):
                text = text.translate({ord(sign): escaped for sign, escaped in syntax.escapes.items()})
        safe = Masked(text, translation.spans)
        return safe if all(syntax.agree(source, safe.restored()) for syntax in self._syntaxes) else None


def unwritable_in(messages: Iterable[MessageDocument], translations: Sequence[Masked]) -> list[int]:
    """As `StrictDocument.unwritable`, for a file whose segments are those of these messages."""
    segments = ((message, segment) for message in messages for segment in message.segments)
    return [
        number
        for number, ((message, segment), translation) in enumerate(zip(segments, translations, strict=True))
        if not message.can_write(translation, segment)
    ]


def _count_variable(variables: list[str]) -> str:
    """The one that a plural form depends on, or "" if that is not clear."""
    candidates = set(filter(reads_as, variables)) or set(variables)
    return candidates.pop() if len(candidates) == 1 else ""
