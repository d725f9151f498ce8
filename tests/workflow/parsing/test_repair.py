"""From a tree to a line of symbols, and from any line back to a tree."""

import random

import pytest

from aan_plugin.workflow.parsing.evalb import count_brackets
from aan_plugin.workflow.parsing.linear import linearise
from aan_plugin.workflow.parsing.repair import EMPTY, MISMATCHED, TOO_DEEP, UNBALANCED, WORD_COUNT, restore_tree
from tests.workflow.parsing.trees import random_tree, tree_of

TREE = tree_of("(S (NP (DT A) (NN dog)) (VP (VBZ barks)))")
S, NP, VP = TREE.brackets


def test_a_tree_is_its_brackets_and_tags():
    assert linearise(TREE) == "bS bNP DT NN eNP bVP VBZ eVP eS"


def test_a_linearised_tree_comes_back_whole_and_without_faults():
    rng = random.Random(0)
    for length in range(1, 60):
        tree = random_tree(rng, length)
        assert restore_tree(linearise(tree), tree.words, tree.tags) == (tree, set())


@pytest.mark.parametrize(
    ("line", "brackets", "faults"),
    [
        ("bS bNP JJ JJ eNP bVP JJ eVP eS", [S, NP, VP], set()),
        ("bS bNP DT NN eNP bVP VBZ", [S, NP, VP], {UNBALANCED}),
        ("eNP bS bNP DT NN eNP bVP VBZ eVP eS eS", [S, NP, VP], {UNBALANCED}),
        ("bS bNP DT NN ePP bVP VBZ eVP eS", [S, NP, VP], {MISMATCHED}),
        ("bS bNP DT NN eNP bPP ePP bVP VBZ eVP eS", [S, NP, VP], {EMPTY}),
        ("bS bNP DT NN eNP bVP VBZ bNP NN eNP eVP . eS", [S, NP, VP], {WORD_COUNT}),
        ("bS bNP NN eNP bVP VBZ eVP eS", [S, ("NP", 0, 1), ("VP", 1, 3)], {WORD_COUNT}),
        ("", [], {WORD_COUNT}),
    ],
)
def test_each_fault_is_named_and_repaired(line, brackets, faults):
    repaired = restore_tree(line, TREE.words, TREE.tags)
    assert (repaired.tree.brackets, repaired.faults) == (brackets, faults)


@pytest.mark.parametrize(("depth", "faults"), [(499, set()), (500, {TOO_DEEP}), (990, {TOO_DEEP}), (5000, {TOO_DEEP})])
def test_a_deep_output_keeps_its_outer_brackets_and_is_scored(depth, faults):
    repaired = restore_tree(f"bS {'bNP ' * depth}DT NN {'eNP ' * depth}bVP VBZ eVP eS", TREE.words, TREE.tags)
    assert (repaired.tree.brackets, repaired.faults) == ([S, *[NP] * 499, VP], faults)
    assert count_brackets(TREE, repaired.tree) == (3, 3, 501)


def test_many_brackets_side_by_side_are_not_deep():
    repaired = restore_tree("bNP NN eNP " * 600, ["a"] * 600, ["NN"] * 600)
    assert (len(repaired.tree.brackets), repaired.faults) == (600, set())


def test_any_line_gives_a_tree_over_the_sentence():
    rng = random.Random(0)
    symbols = ("bS", "bNP", "eS", "eNP", "NN", "NN", "b", "e", "b(", ")")
    for _ in range(500):
        tree = restore_tree(" ".join(rng.choices(symbols, k=rng.randrange(15))), TREE.words, TREE.tags).tree
        assert tree.words == TREE.words and tree_of(tree.bracketed()) == tree
