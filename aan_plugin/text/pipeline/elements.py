"""The elements that a sentence's tags make. A sentence may start or end inside one."""

from collections.abc import Sequence
from typing import NamedTuple

from aan_plugin.text.pipeline.masks import CLOSER, MASK, OPENER, Masked, Span


class Element(NamedTuple):
    """``number`` counts the tags up to the one that opened it, and ``depth`` those of the sentence that are open."""

    number: int
    depth: int


def elements_around(spans: Sequence[Span]) -> list[Element]:
    """The innermost element before each span, and that after the last."""
    open_elements, count = [Element(0, 0)], 0
    around = [open_elements[-1]]
    for span in spans:
        if span.tag and span.text and not span.lone and span.mask in (OPENER, CLOSER):
            count += 1
            if span.mask == OPENER:
                open_elements.append(Element(count, len(open_elements)))
            else:
                open_elements = open_elements[:-1] or [Element(count, 0)]
        around.append(open_elements[-1])
    return around


def enclosed_stretches(sentence: Masked) -> int:
    """How many stretches of words lie in an element, each of which needs a word of the translation."""
    stretches = zip(MASK.split(sentence.text), elements_around(sentence.spans), strict=True)
    return sum(element.depth > 0 and any(map(str.isalnum, text)) for text, element in stretches)
