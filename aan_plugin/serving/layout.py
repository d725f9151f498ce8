"""Cuts a request's text into the passages that a model reads and the frame around them, which stays as it is."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

# As in HTML itself, what is left open runs to the end. So no match fails late, and the search takes linear time.
_MARKUP = re.compile(
    r"<!--.*?(?:-->|\Z)|<[!?][^>]*>?"
    r"|<(?P<raw>script|style|textarea)(?=[\s/>]).*?(?:</(?P=raw)\s*>|\Z)"
    r"""|<(?P<closes>/?)(?P<name>[a-z][^\s/>]*)(?:=\s*"[^"]*"?|=\s*'[^']*'?|[^>])*>?""",
    re.IGNORECASE | re.DOTALL,
)
_INLINE = re.compile(
    r"a|abbr|b|bd[io]|big|cite|code|data|del|dfn|em|font|i|img|input|ins|kbd|label|mark|math|q|s|samp|small|span"
    r"|strike|strong|su[bp]|svg|time|tt|u|var|wbr"
)
_EMPTY = re.compile("area|base|br|col|embed|hr|img|input|link|meta|source|track|wbr")
_NOT_PROSE = re.compile("code|kbd|math|pre|samp|svg|var")
_MARKED_TO_KEEP = re.compile(r"""\s(?:translate\s*=\s*["']?no\b|class\s*=\s*["']?(?:[\w-]+\s+)*notranslate\b)""", re.I)
_BREAK_BETWEEN_SENTENCES = re.compile(r"""[.!?…。！？]["'”“’»)]?(?:</\w+>)*[ \t]*[\r\n]|\n[ \t\r]*\n""")
_WOULD_OPEN_A_TAG = re.compile("<(?=[A-Za-z/!?])")


@dataclass
class Layout:
    """The text is ``frame[0]``, ``passages[0]``, ``frame[1]`` and so on, to the frame's last."""

    passages: list[str] = field(default_factory=list)
    frame: list[list[str]] = field(default_factory=lambda: [[]])

    def keep(self, text: str) -> None:
        self.frame[-1].append(text)

    def add(self, text: str) -> None:
        """Add a passage. The white space around it goes to the frame."""
        passage = text.strip()
        before, _, after = text.partition(passage) if passage else (text, "", "")
        self.keep(before)
        if passage:
            self.passages.append(passage)
            self.frame.append([after])

    def filled(self, translations: Sequence[str]) -> str:
        pairs = zip(self.frame, [*translations, ""], strict=True)
        return "".join("".join(kept) + translation for kept, translation in pairs)


def text_layout(text: str) -> Layout:
    """Each line is a passage."""
    layout = Layout()
    for line in text.splitlines(keepends=True):
        layout.add(line)
    return layout


class _Token(NamedTuple):
    """``kind`` is text, block, or for inline markup: opener, closer, lone, or word (an element that is kept whole)."""

    kind: str
    text: str


_ALIASES = {"opener": "<{}>", "closer": "</{}>", "lone": "<{}/>", "word": "{{{}}}"}


class HtmlLayout(Layout):
    """Each stretch of text and inline tags is a passage.

    Inline markup is replaced by short aliases, which are sure to be carried over, and so comes back byte for byte.
    """

    def __init__(self, html: str) -> None:
        super().__init__()
        taken = set(re.findall(r"x\d+x", html))
        self._prefix = next(prefix for number in count() if (prefix := f"x{number}x") not in taken)
        self._markup: dict[str, str] = {}
        tokens = list(_tokens(html))
        run: list[_Token] = []
        for index, token in enumerate(tokens):
            if token.kind == "block" or _parts_two_elements(tokens, index):
                self._add_run(run)
                self.keep(token.text)
                run = []
            else:
                run.append(token)
        self._add_run(run)

    def filled(self, translations: Sequence[str]) -> str:
        alias_or_bracket = re.compile(rf"</?{self._prefix}\d+/?>|\{{{self._prefix}\d+\}}|{_WOULD_OPEN_A_TAG.pattern}")

        def restored(match: re.Match[str]) -> str:
            return self._markup.get(match[0]) or match[0].replace("<", "&lt;")

        return super().filled([alias_or_bracket.sub(restored, text) for text in translations])

    def _add_run(self, run: list[_Token]) -> None:
        if not any(token.kind == "text" and token.text.strip() for token in run):
            self.keep("".join(token.text for token in run))
            return
        text = "".join(token.text if token.kind == "text" else self._alias(token) for token in run)
        # A line break inside a sentence is only a space to HTML, and has no place in the translation.
        start = 0
        for end in _BREAK_BETWEEN_SENTENCES.finditer(text):
            self.add(text[start : end.end()])
            start = end.end()
        self.add(text[start:])

    def _alias(self, token: _Token) -> str:
        alias = _ALIASES[token.kind].format(f"{self._prefix}{len(self._markup)}")
        self._markup[alias] = token.text
        return alias


def _parts_two_elements(tokens: list[_Token], index: int) -> bool:
    """Whether the token is a line break between two elements, as between the links of a menu."""
    text = tokens[index].text
    return text.isspace() and "\n" in text and index > 0 and tokens[index - 1].kind in ("closer", "lone")


def _tokens(html: str) -> Iterator[_Token]:
    position = 0
    while markup := _MARKUP.search(html, position):
        if markup.start() > position:
            yield _Token("text", html[position : markup.start()])
        name, position = (markup["name"] or "").lower(), markup.end()
        if not name:
            kind = "lone" if markup[0].startswith("<!--") else "block"
        elif markup["closes"]:
            kind = "closer"
        elif _EMPTY.fullmatch(name) or markup[0].endswith("/>"):
            kind = "lone"
        elif _NOT_PROSE.fullmatch(name) or _MARKED_TO_KEEP.search(markup[0]):
            kind, position = "word", _element_end(html, position, name)
        else:
            kind = "opener"
        yield _Token("block" if name and not _INLINE.fullmatch(name) else kind, html[markup.start() : position])
    yield _Token("text", html[position:])


def _element_end(html: str, start: int, name: str) -> int:
    depth = 1
    for markup in _MARKUP.finditer(html, start):
        if (markup["name"] or "").lower() == name and not markup[0].endswith("/>"):
            depth += -1 if markup["closes"] else 1
            if not depth:
                return markup.end()
    return len(html)
