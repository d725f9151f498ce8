"""Reads bracketed trees, and drops what parsers are not asked for: empty elements, function tags and the root."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from aan_plugin.errors import InputError
from aan_plugin.files import StrPath
from aan_plugin.text.lines import LineReader
from aan_plugin.workflow.parsing.tree import MAX_DEPTH, Bracket, ParseTree

_TOKEN = re.compile(r"[()]|[^()\s]+", re.ASCII)
_FUNCTION_TAGS = re.compile(r"(?<=.)[-=|].*")  # as in NP-SBJ-1, NP=2 and ADVP|PRT
_ROOTS = ("", "TOP", "ROOT", "VROOT", "S1")
_EMPTY_ELEMENT = "-NONE-"
_BYTE_ORDER_MARK = "\ufeff"
_BANNER = "*x*"  # starts each line of the copyright notice in some of the Penn Treebank's files


def read_treebank(path: StrPath, encoding: str | None = None) -> list[ParseTree]:
    """The file may be compressed, and a tree may take any number of lines."""
    with LineReader(path, encoding, raw=True) as reader:
        trees = list(_trees_in(reader))
    if not trees:
        raise InputError(f"{reader.name} has no trees")
    return trees


class _BrokenTreeError(Exception):
    pass


@dataclass
class _OpenNode:
    start: int  # the place of its first word
    slot: int  # its place among the tree's brackets
    label: str = ""
    word: str = ""
    has_children: bool = False


class _TreeBuilder:
    """Takes one tree's tokens, from its first bracket until `is_whole`."""

    def __init__(self, line: int) -> None:
        self.line = line
        self._tree = ParseTree([], [], [])
        self._open: list[_OpenNode] = []

    @property
    def is_whole(self) -> bool:
        return not self._open

    def add(self, token: str) -> None:
        if token == "(":
            self._begin_node()
        elif token == ")":
            self._end_node()
        else:
            self._add_text(token)

    def finish(self) -> ParseTree:
        if not self._tree.words:
            raise _BrokenTreeError("the tree has no words")
        if self._tree.pruned() != self._tree:
            raise _BrokenTreeError(f"the tree's brackets are nested more than {MAX_DEPTH} deep")
        return self._tree

    def _begin_node(self) -> None:
        if self._open:
            parent = self._open[-1]
            if parent.word:
                raise _BrokenTreeError(f"a bracket opens after the word {parent.word!r}, where its tag should close")
            if len(self._open) > 1 and not parent.label:
                raise _BrokenTreeError("a bracket inside the tree has no label; an earlier one may not be closed")
            parent.has_children = True
        self._open.append(_OpenNode(len(self._tree.words), len(self._tree.brackets)))

    def _add_text(self, text: str) -> None:
        node = self._open[-1]
        if node.has_children or node.word:
            raise _BrokenTreeError(f"the word {text!r} has no tag of its own, as in (NN {text})")
        if node.label:
            node.word = text
        else:
            node.label = text

    def _end_node(self) -> None:
        node = self._open.pop()
        words, tags, brackets = self._tree
        if not (node.word or node.has_children):
            raise _BrokenTreeError(f"({node.label}) has nothing in it")
        if node.word and node.label != _EMPTY_ELEMENT:
            words.append(node.word)
            tags.append(node.label)
        if node.has_children and len(words) > node.start and node.label not in _ROOTS:
            brackets.insert(node.slot, Bracket(_FUNCTION_TAGS.sub("", node.label), node.start, len(words)))


def _trees_in(reader: LineReader) -> Iterator[ParseTree]:
    builder = None
    for stored_line in reader:
        line = stored_line.replace(_BYTE_ORDER_MARK, "")
        if builder is None and line.startswith(_BANNER):
            continue
        for token in _TOKEN.findall(line):
            if builder is None and token != "(":
                raise InputError(f"{reader.name}, line {reader.number}: {token!r} is outside any tree")
            builder = builder or _TreeBuilder(reader.number)
            first_line = builder.line
            try:
                builder.add(token)
                if builder.is_whole:
                    yield builder.finish()
                    builder = None
            except _BrokenTreeError as fault:
                beginning = "" if first_line == reader.number else f" (the tree starts on line {first_line})"
                raise InputError(f"{reader.name}, line {reader.number}: {fault}{beginning}") from None
    if builder is not None:
        raise InputError(f"{reader.name}, line {builder.line}: the tree that starts here is never closed")
