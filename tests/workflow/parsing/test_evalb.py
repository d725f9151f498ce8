"""The rules of EVALB's COLLINS.prm. The counts are those that the EVALB program gives."""

import pytest

from aan_plugin.workflow.parsing.evalb import BracketCounts, count_brackets, total
from tests.workflow.parsing.trees import tree_of

CASES = {
    "the root and the tags do not count": ("(S (NP (NN a)) (VB b))", "(S (NP (NN a)) (VB b))", (2, 2, 2)),
    "labels count": ("(S (NP (NN a)) (VB b))", "(S (PP (NN a)) (VB b))", (1, 2, 2)),
    "spans count": ("(S (NP (NN a)) (NN b) (VB c))", "(S (NP (NN a) (NN b)) (VB c))", (1, 2, 2)),
    "punctuation may go anywhere": (
        "(S (NP (NN a) (, ,)) (VB b) (. .))",
        "(S (NP (NN a)) (, ,) (VB b) (. .))",
        (2, 2, 2),
    ),
    "a bracket of punctuation is none": ("(S (NN a) (PRN (: -)))", "(S (NN a) (: -))", (1, 1, 1)),
    "a parenthesis is a word": ("(S (NP (NN a) (-RRB- ])) (VB b))", "(S (NP (NN a)) (-RRB- ]) (VB b))", (1, 2, 2)),
    "PRT is ADVP": ("(VP (VB a) (PRT (RP b)))", "(VP (VB a) (ADVP (RP b)))", (2, 2, 2)),
    "each copy of a bracket matches": ("(NP (NP (NN a)))", "(NP (NP (NN a)))", (2, 2, 2)),
    "a surplus copy does not match": ("(NP (NN a))", "(NP (NP (NP (NN a))))", (1, 1, 3)),
    "dropping punctuation makes copies": ("(NP (NP (NN a)) (. .))", "(NP (NP (NN a) (. .)))", (2, 2, 2)),
    "a tree may have no bracket": ("(NP (NN a))", "(NN a)", (0, 1, 0)),
    "a sentence may be all punctuation": ("(X (: -))", "(X (: -))", (0, 0, 0)),
}


@pytest.mark.parametrize("rule", CASES)
def test_brackets_are_counted_as_by_evalb(rule):
    gold, predicted, counts = CASES[rule]
    assert count_brackets(tree_of(gold), tree_of(predicted)) == counts


def test_scores_are_of_the_summed_counts():
    counts = total([BracketCounts(1, 1, 1), BracketCounts(2, 5, 3)])
    assert (counts.precision, counts.recall, counts.f1) == (75, 50, 60)
    assert total([]).f1 == 0
