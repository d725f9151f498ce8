"""Makes a tree of any line of symbols that a model writes, and names what was wrong with the line."""

import re
from typing import NamedTuple

from aan_plugin.workflow.parsing.linear import BEGIN, END
from aan_plugin.workflow.parsing.tree import Bracket, ParseTree

FAULTS = ("word count", "unbalanced", "mismatched label", "empty bracket", "too deep")
WORD_COUNT, UNBALANCED, MISMATCHED, EMPTY, TOO_DEEP = FAULTS

_BRACKET_SYMBOL = re.compile(f"([{BEGIN}{END}])([^()]+)")  # any other symbol stands for a word


class RepairedTree(NamedTuple):
    tree: ParseTree
    faults: set[str]  # empty if the line was well-formed


def restore_tree(line: str, words: list[str], tags: list[str]) -> RepairedTree:
    """The brackets are laid over these words from the left. The tags are only copied into the tree."""
    written, brackets, faults = _read_brackets(line)
    if written != len(words):
        faults.add(WORD_COUNT)
    fitted = []
    for label, start, end in brackets:
        if start == end:
            faults.add(EMPTY)
        elif start < len(words):
            # What reaches the end of the line reaches the end of the sentence.
            fitted.append(Bracket(label, start, len(words) if end == written else min(end, len(words))))
    tree = ParseTree(words, tags, fitted).pruned()
    if len(tree.brackets) < len(fitted):
        faults.add(TOO_DEEP)
    return RepairedTree(tree, faults)


def _read_brackets(line: str) -> tuple[int, list[Bracket], set[str]]:
    """The number of words, the brackets, and the faults. An end closes the innermost bracket, whatever its label."""
    written, faults = 0, set()
    brackets: list[Bracket] = []
    unclosed: list[int] = []  # places among the brackets

    def close_innermost() -> str:
        place = unclosed.pop()
        brackets[place] = brackets[place]._replace(end=written)
        return brackets[place].label

    for symbol in line.split():
        found = _BRACKET_SYMBOL.fullmatch(symbol)
        if not found:
            written += 1
        elif found[1] == BEGIN:
            unclosed.append(len(brackets))
            brackets.append(Bracket(found[2], written, written))
        elif not unclosed:
            faults.add(UNBALANCED)
        elif close_innermost() != found[2]:
            faults.add(MISMATCHED)
    while unclosed:
        faults.add(UNBALANCED)
        close_innermost()
    return written, brackets, faults
