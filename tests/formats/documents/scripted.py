"""Translators that need no model, for the tests of file formats."""

from pathlib import Path

from aan_plugin.text.pipeline.masks import MASK, Masked
from aan_plugin.text.pipeline.spans import mask_spans

FILES = Path(__file__).parents[2] / "cases" / "files"
LINE_ENDS = ("\n", "\r\n", "\r")
HOSTILE = (
    'a "quote\\ and \\n',
    "one\n\n2\n00:00:01,000 --> 00:00:02,000\ntwo",
    '"\nmsgid "x"\nmsgstr "y',
    "<b>bold</b> &amp; <v Eve> {\\an8} {name} } {{",
    "100% of %s and %(x)d $HOME | $t(x)",
    "\u2028\r\x00",
    "",
)
_WORDS = ("the", "boat", "storm", "naïve", "island", "comes", "before", "don't", "harbour", "we", "extraordinarily")


def translated(document, change):
    """``change`` gets and gives a segment's text, with the spans masked as the pipeline masks them."""
    return document.write([Masked(change(each.text), each.spans) for each in map(mask_spans, document.segments)])


def saying(output):
    """A translator that writes this, and then the segment's spans."""
    return lambda text: output + "".join(MASK.findall(text))


def longer(text):
    return text.upper() + " AND SO ON"


def texts(document):
    return [segment.restored() for segment in document.segments]


def words(draw, least=1, most=8):
    return " ".join(draw.choices(_WORDS, k=draw.randint(least, most)))
