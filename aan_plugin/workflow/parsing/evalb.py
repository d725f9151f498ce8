"""Labelled bracket scores, as EVALB gives them with COLLINS.prm.

PYEVALB matches the brackets, but reads no such file: it counts punctuation and the root, tells PRT from ADVP, and
matches a repeated bracket only once. So the trees are rewritten by EVALB's rules before it sees them.
"""

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from PYEVALB.parser import create_from_bracket_string
from PYEVALB.scorer import Scorer

from aan_plugin.workflow.parsing.tree import Bracket, ParseTree

_PUNCTUATION = frozenset((",", ":", "``", "''", "."))
_SAME_LABEL = {"PRT": "ADVP"}


class BracketCounts(NamedTuple):
    matched: int
    gold: int
    predicted: int

    @property
    def precision(self) -> float:
        return _percent(self.matched, self.predicted)

    @property
    def recall(self) -> float:
        return _percent(self.matched, self.gold)

    @property
    def f1(self) -> float:
        return _percent(2 * self.matched, self.gold + self.predicted)


def count_brackets(gold: ParseTree, predicted: ParseTree) -> BracketCounts:
    """The two trees have the same words and tags."""
    if _PUNCTUATION.issuperset(gold.tags):
        return BracketCounts(0, 0, 0)
    result = Scorer().score_trees(_by_collins_rules(gold), _by_collins_rules(predicted))
    # Each count includes the root, which is left in because PYEVALB cannot take a tree with no bracket.
    return BracketCounts(result.matched_brackets - 1, result.gold_brackets - 1, result.test_brackets - 1)


def total(counts: Sequence[BracketCounts]) -> BracketCounts:
    return BracketCounts(
        matched=sum(each.matched for each in counts),
        gold=sum(each.gold for each in counts),
        predicted=sum(each.predicted for each in counts),
    )


def _by_collins_rules(tree: ParseTree) -> Any:
    """PYEVALB's tree, without the punctuation. The copies of a bracket are numbered, so that each matches once."""
    places = list(itertools.accumulate((tag not in _PUNCTUATION for tag in tree.tags), initial=0))
    copies: Counter[Bracket] = Counter()
    brackets = []
    for label, start, end in tree.brackets:
        bracket = Bracket(_SAME_LABEL.get(label, label), places[start], places[end])
        if bracket.start < bracket.end:
            copies[bracket] += 1
            brackets.append(bracket._replace(label=f"{bracket.label}#{copies[bracket]}"))
    placeholders = ["X"] * places[-1]
    return create_from_bracket_string(ParseTree(placeholders, placeholders, brackets).bracketed())


def _percent(part: int, whole: int) -> float:
    return 100 * part / whole if whole else 0.0
