"""ICU messages with a plural, selectordinal or select.

A branch makes little sense alone, so the whole sentence is translated once for each. What all those translations
share at their start and their end then goes back outside the braces.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, groupby, pairwise, takewhile

from pyicumessageformat import Parser

from aan_plugin.errors import InputError
from aan_plugin.text.pipeline.masks import BREAK, UNSPACED, WORD, Masked, Span
from aan_plugin.text.pipeline.spans import QUANTITY, reads_as
from aan_plugin.text.pipeline.tags import find_tags

MAX_NESTING = 10
MAX_SENTENCES = 12  # for one stretch of text; with more, a choice is translated apart from the text around it

_CHOICE = re.compile(r",\s*(?:plural|selectordinal|select)\s*,")
_PARSER = Parser({"maximum_depth": MAX_NESTING + 1, "require_other": False})
_EXAMPLES = {"zero": "0", "one": "1", "two": "2", "few": "3"}
_ORDINAL = "24th"  # for every ending, so that the branches agree; too large for a model to spell out
_TRANSLATED_ORDINAL = re.compile(r"(?<!\d)(?<!\d[.,])24(?![.,]?\d)(?P<english>(?i:th)\b)?")
_ORDINAL_ENDING = re.compile(r"(?:st|nd|rd|th)\b")
_HASH = "#"
_TAB = Span("\t", BREAK, tag=True, lone=True, markup=True)
_UNIT = re.compile(r"(?!(?:st|nd|rd|th|s)\b)(?:[A-Za-z]{1,3}\b|%|°[CF]?)")  # as in {size}px
_ATOM = re.compile(rf"[{UNSPACED}]|(?:(?![{UNSPACED}])[\w'’\u0300-\u036f\u0900-\u0dff-])+|.", re.DOTALL)
_LETTERS = re.compile(rf"[^\W{UNSPACED}]{{0,60}}")


@dataclass(frozen=True)
class _Select:
    """It is written as ``syntax[0]``, ``branches[0]``, ``syntax[1]`` and so on, to the syntax's last."""

    name: str
    is_plural: bool
    has_offset: bool
    selectors: tuple[str, ...]
    syntax: tuple[str, ...]
    branches: tuple["_Message", ...]

    def with_branches(self, branches: Iterable[Iterable["_Item"]]) -> "_Select":
        return replace(self, branches=tuple(map(_joined, branches)))


_Item = str | Span | _Select
_Message = tuple[_Item, ...]
_Token = dict[str, str]


class IcuDocument:
    """A message, whose arguments, types and selectors come back as they were."""

    def __init__(self, source: str, message: _Message) -> None:
        self._source = source
        self._plan = _plan(message)
        self.segments = list(self._plan.segments())

    @classmethod
    def parse(cls, source: str) -> "IcuDocument | None":
        """None unless the text is a valid message with a choice in it."""
        if "{" not in source or not _CHOICE.search(source):
            return None
        tokens: list[_Token] = []
        try:
            _PARSER.parse(source, tokens)
        except (SyntaxError, ValueError) as error:
            if str(error).startswith("Too much recursion"):
                raise InputError(f"an ICU message nests more than {MAX_NESTING} choices: {source[:40]}...") from None
            return None
        message = _read_message(deque(tokens), in_plural=False, number="")
        return cls(source, message) if _choices(message) else None

    def write(self, translations: Sequence[Masked]) -> str:
        if all(new.restored() == old.restored() for new, old in zip(translations, self.segments, strict=True)):
            return self._source
        message = self._plan.translated(iter(translations))
        return _written(message, in_plural=False, doubles_apostrophes="''" in self._source)


def _read_message(tokens: deque[_Token], in_plural: bool, number: str) -> _Message:
    """Up to the brace that closes it. ``number`` is what `#` reads as, or nothing outside all plurals."""
    items: list[_Item] = []
    while tokens and tokens[0] != {"type": "syntax", "text": "}"}:
        token = tokens.popleft()
        if token["type"] == "syntax":
            items.append(_read_argument(tokens, number))
            continue
        markup = {"\t": _TAB}
        if token["type"] == "hash" or (number and not in_plural):  # some libraries fill it in a plural's select too
            markup[_HASH] = Span(_HASH, WORD, markup=True, reads_as=number)
        items += [markup.get(part, part) for part in re.split("([#\t])", _unquoted(token["text"], in_plural))]
    return _joined(_with_units(_with_tags(_joined(items))))


def _read_argument(tokens: deque[_Token], number: str) -> Span | _Select:
    """From after its opening brace."""
    syntax, selectors, branches, fields = [["{"]], [], [], {}
    while (token := tokens.popleft())["text"] != "}":
        syntax[-1].append(token["text"])
        fields[token["type"]] = token["text"]
        if token["text"] == "{":
            selectors.append(fields["selector"])
            is_plural = fields["type"] != "select"
            branches.append(_read_message(tokens, is_plural, _example(selectors[-1]) if is_plural else number))
            syntax.append([tokens.popleft()["text"]])
    syntax[-1].append("}")
    texts = tuple(map("".join, syntax))
    if not branches:
        return Span(texts[0], WORD, markup=True, reads_as=reads_as(texts[0]))
    has_offset = int(fields.get("number", 0)) != 0
    return _Select(fields["name"], fields["type"] != "select", has_offset, tuple(selectors), texts, tuple(branches))


def _example(selector: str) -> str:
    """A number that a plural's selector takes."""
    return selector[1:] if re.fullmatch(r"=\d{1,6}", selector) else _EXAMPLES.get(selector, QUANTITY)


def _unquoted(text: str, in_plural: bool) -> str:
    special = "{}#" if in_plural else "{}"
    return re.sub(rf"''|'([{special}](?:[^']|'')*)'?", lambda match: (match[1] or "'").replace("''", "'"), text)


def _with_tags(message: _Message) -> Iterator[_Item]:
    """Rich text's tags become markup, with any arguments in their attributes."""
    for is_choice, group in groupby(message, lambda item: isinstance(item, _Select)):
        if is_choice:
            yield from group
            continue
        characters = [part for item in group for part in (item if isinstance(item, str) else [item])]
        text, position = "".join(part if isinstance(part, str) else "x" for part in characters), 0
        for start, tag in find_tags(text):
            if not tag.tag:
                continue
            end = start + len(tag.text)
            if text[start - 1 : start] == text[end : end + 1] == "'" and start > position:  # quoted, so it is no tag
                start, end, tag = start - 1, end + 1, Span("", WORD)
            yield from characters[position:start]
            spelling = "".join(part.text if isinstance(part, Span) else str(part) for part in characters[start:end])
            yield replace(tag, text=spelling, markup=True)
            position = end
        yield from characters[position:]


def _with_units(items: Iterable[_Item]) -> list[_Item]:
    """An argument takes in the unit that is glued to it."""
    glued: list[_Item] = []
    for item in _joined(items):
        last = glued[-1] if glued else None
        if isinstance(item, str) and isinstance(last, Span) and last.mask == WORD and (unit := _UNIT.match(item)):
            glued[-1:] = [replace(last, text=last.text + unit[0]), item[unit.end() :]]
        else:
            glued.append(item)
    return glued


def _joined(items: Iterable[_Item]) -> _Message:
    """With neighbouring strings as one, and none empty."""
    joined: list[_Item] = []
    for is_text, group in groupby(items, lambda item: isinstance(item, str)):
        run = list(group)
        joined += ["".join(map(str, run))] if is_text else run
    return tuple(item for item in joined if item != "")


def _choices(message: _Message) -> list[_Select]:
    return [item for item in message if isinstance(item, _Select)]


def _is_count(item: _Item) -> bool:
    """Whether it is a `#`, which has its meaning only in its own branch."""
    return isinstance(item, Span) and item.markup and item.text.startswith(_HASH)


def _plan(message: _Message, parent: _Select | None = None) -> "_Variant | _SentencePerBranch":
    choices = _choices(message)
    count_name = parent.name if parent and parent.is_plural and not parent.has_offset else ""
    if len(choices) == 1 and (count_name or not any(map(_is_count, message))):
        stands_alone = all(isinstance(item, _Select) or (isinstance(item, str) and item.isspace()) for item in message)
        if stands_alone or _sentence_count(message) <= MAX_SENTENCES:
            return _SentencePerBranch(message, choices[0], count_name)
    return _Variant(message)


def _sentence_count(message: _Message) -> int:
    return max(1, sum(_sentence_count(branch) for choice in _choices(message) for branch in choice.branches))


class _Variant:
    """A message as one segment. Each choice is a word in it, and has its branches translated by themselves."""

    def __init__(self, message: _Message) -> None:
        message = _with_whole_words(message)
        self._choices: dict[Span, _SentencePerBranch] = {}
        items: list[str | Span] = []
        for item in message:
            if isinstance(item, _Select):
                word = Span(_written((item,), in_plural=False, doubles_apostrophes=False), WORD, markup=True)
                self._choices[word] = _SentencePerBranch((item,), item)
            items.append(word if isinstance(item, _Select) else item)
        self._ordinal = _Ordinal.find(items)
        self._segment = Masked.of(self._ordinal.as_count if self._ordinal else items)
        text = "".join(item if isinstance(item, str) else item.mask for item in items)
        self._before = text[: len(text) - len(text.lstrip())]
        self._after = text[len(text.rstrip()) :] if text.strip() else ""

    def segments(self) -> Iterator[Masked]:
        if self._segment.text:
            yield self._segment
        if self._ordinal:
            yield self._ordinal.segment
        for choice in self._choices.values():
            yield from choice.segments()

    def translated(self, translations: Iterator[Masked]) -> _Message:
        items = next(translations).items() if self._segment.text else []
        if self._ordinal:
            items = self._ordinal.with_argument(next(translations)) or items
        choices: dict[object, _Message] = {word: plan.translated(translations) for word, plan in self._choices.items()}
        return _joined([self._before, *(part for item in items for part in choices.get(item, [item])), self._after])


@dataclass(frozen=True)
class _Ordinal:
    """A sentence with `#st`, which a model reads as "24th" so that it writes the target's own ordinal.

    ``count`` is the argument with its ending, and ``as_count`` the sentence with that span.
    It serves if the translation loses the digits.
    """

    argument: Span
    count: Span
    segment: Masked
    as_count: list[str | Span]

    @classmethod
    def find(cls, items: list[str | Span]) -> "_Ordinal | None":
        for index, (argument, text) in enumerate(pairwise(items)):
            is_argument = isinstance(argument, Span) and argument.mask == WORD and argument.reads_as
            ending = _ORDINAL_ENDING.match(text) if is_argument and isinstance(text, str) else None
            if ending and isinstance(argument, Span):
                before, rest, after = items[:index], ending.string[ending.end() :], items[index + 2 :]
                count = replace(argument, text=argument.text + ending[0])
                segment = Masked.of([*before, _ORDINAL + rest, *after])
                return cls(argument, count, segment, [*before, count, rest, *after])
        return None

    def with_argument(self, translation: Masked) -> list[str | Span] | None:
        """With the argument in the place of the digits, or None unless they are there once."""
        places = list(_TRANSLATED_ORDINAL.finditer(translation.text))
        if len(places) != 1:
            return None
        return translation.replace([(*places[0].span(), self.count if places[0]["english"] else self.argument)]).items()


def _with_whole_words(message: _Message) -> _Message:
    """A word that a choice only ends, as in `file{n, plural, one {} other {s}}`, goes into its branches."""
    items = list(message)
    for index, (before, choice) in enumerate(pairwise(message)):
        if isinstance(before, str) and isinstance(choice, _Select) and (letters := _LETTERS.match(before[::-1])):
            stem = letters[0][::-1]
            items[index] = before.removesuffix(stem)
            items[index + 1] = choice.with_branches((stem, *branch) for branch in choice.branches)
    return _joined(items)


class _SentencePerBranch:
    """A message with one choice, as the whole sentence that each of its branches makes.

    A `#` around the choice would mean something else inside it, so there it is the argument ``count_name``.
    """

    def __init__(self, message: _Message, choice: _Select, count_name: str = "") -> None:
        counts = [item for item in message if isinstance(item, Span) and _is_count(item)]
        named: dict[_Item, _Item] = {
            count: replace(count, text=f"{{{count_name}, number}}{count.text[1:]}") for count in counts
        }
        self._counts = {argument: count for count, argument in named.items()}
        message = tuple(named.get(item, item) for item in message)
        index = message.index(choice)
        before, after = message[:index], message[index + 1 :]
        self._choice, self._has_text_outside = choice, bool(before or after)
        self._branches = [
            _plan(_joined(_in_branch(choice, selector, (*before, *branch, *after))), choice)
            for selector, branch in zip(choice.selectors, choice.branches, strict=True)
        ]

    def segments(self) -> Iterator[Masked]:
        for branch in self._branches:
            yield from branch.segments()

    def translated(self, translations: Iterator[Masked]) -> _Message:
        sentences = [_atoms(branch.translated(translations)) for branch in self._branches]
        first = sentences[0]
        start, end = _shared_ends(sentences) if self._has_text_outside else (0, 0)
        choice = self._choice.with_branches(atoms[start : len(atoms) - end] for atoms in sentences)
        return _joined(self._counts.get(item, item) for item in [*first[:start], choice, *first[len(first) - end :]])


def _in_branch(choice: _Select, selector: str, message: _Message) -> Iterator[_Item]:
    """A plural's own argument reads as a number that suits the branch."""
    is_own_argument = re.compile(rf"\{{\s*{re.escape(choice.name)}\s*(?:\}}|,\s*number)").match
    for item in message:
        if choice.is_plural and not choice.has_offset and isinstance(item, Span) and is_own_argument(item.text):
            item = replace(item, reads_as=_example(selector))
        yield item


def _atoms(message: _Message) -> list[_Item]:
    """Its words, spaces, signs, spans and choices."""
    return [atom for item in message for atom in (_ATOM.findall(item) if isinstance(item, str) else [item])]


def _shared_ends(sentences: list[list[_Item]]) -> tuple[int, int]:
    """How many atoms at the start, and at the end, can go outside the braces. No pair of tags is parted."""
    start = _shared_length(sentences)
    end = _shared_length([atoms[start:][::-1] for atoms in sentences])
    for atoms in sentences:
        depths = list(accumulate(map(_change_of_depth, atoms), initial=0))
        least = min(depths[start : len(depths) - end])
        while start and depths[start] > least:
            start -= 1
        while end and depths[-1 - end] > least:
            end -= 1
    return start, end


def _shared_length(sentences: list[list[_Item]]) -> int:
    def is_shared(atoms: tuple[_Item, ...]) -> bool:
        if any(isinstance(atom, _Select) or _is_count(atom) for atom in atoms):
            return False
        return len({replace(atom, reads_as="") if isinstance(atom, Span) else atom for atom in atoms}) == 1

    return sum(1 for _ in takewhile(is_shared, zip(*sentences, strict=False)))


def _change_of_depth(atom: _Item) -> int:
    if not isinstance(atom, Span) or not atom.tag or atom.lone or not atom.text.startswith("<"):
        return 0
    return -1 if atom.text.startswith("</") else 1


def _written(message: _Message, in_plural: bool, doubles_apostrophes: bool) -> str:
    texts: list[str] = []
    for item in _joined(item.text if isinstance(item, Span) and not item.markup else item for item in message):
        if isinstance(item, str):
            texts.append(_quoted(item, in_plural, doubles_apostrophes))
        elif isinstance(item, Span):
            texts.append(item.text)
        else:
            for syntax, branch in zip(item.syntax, item.branches, strict=False):
                texts += [syntax, _written(branch, item.is_plural, doubles_apostrophes)]
            texts.append(item.syntax[-1])
    return "".join(texts)


def _quoted(text: str, in_plural: bool, doubles_apostrophes: bool) -> str:
    """An apostrophe is doubled where it could be read as a quote, or everywhere if the source does that."""
    special = "[{}#]" if in_plural else "[{}]"
    apostrophe = "'" if doubles_apostrophes else r"(?<=[{}#'])'|'(?=[{}#'<>|]|\Z)"
    return re.sub(rf"{special}(?:\S*{special})?", r"'\g<0>'", re.sub(apostrophe, "''", text))
