"""A constituency tree as its words and its labelled spans."""

from collections.abc import Iterator
from typing import NamedTuple

ROOT = "TOP"  # the name that EVALB does not count
MAX_DEPTH = 500  # of brackets within each other; PYEVALB recurses, and fails near 1,000


class Bracket(NamedTuple):
    label: str
    start: int
    end: int  # the place after its last word


class ParseTree(NamedTuple):
    """The brackets are in the order in which they open. Neither the root nor a word's tag is among them."""

    words: list[str]
    tags: list[str]
    brackets: list[Bracket]

    def walk(self) -> Iterator[tuple[list[str], int, list[str]]]:
        """For each word: the labels that open before it, its place, and the labels that close after it."""
        opening: list[list[str]] = [[] for _ in self.words]
        closing: list[list[str]] = [[] for _ in self.words]
        for label, start, end in self.brackets:
            opening[start].append(label)
            closing[end - 1].insert(0, label)
        return zip(opening, range(len(self.words)), closing, strict=True)

    def pruned(self) -> "ParseTree":
        """Without the brackets that are nested deeper than `MAX_DEPTH`."""
        kept = []
        open_ends: list[int] = []
        for bracket in self.brackets:
            while open_ends and open_ends[-1] <= bracket.start:
                open_ends.pop()
            if len(open_ends) < MAX_DEPTH:
                open_ends.append(bracket.end)
                kept.append(bracket)
        return self._replace(brackets=kept)

    def bracketed(self) -> str:
        """The Penn Treebank's form, on one line."""
        parts = []
        for opening, place, closing in self.walk():
            parts += [f"({label}" for label in opening]
            parts.append(f"({self.tags[place]} {self.words[place]})" + ")" * len(closing))
        return f"({ROOT} {' '.join(parts)})"
