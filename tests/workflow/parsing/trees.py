"""Trees for the tests."""

import io

from aan_plugin.workflow.parsing.tree import Bracket, ParseTree
from aan_plugin.workflow.parsing.treebank import read_treebank

LABELS = ("S", "NP", "VP", "ADVP", "PRT")
TAGS = ("NN", "VBZ", "PRP$", "-LRB-", ",", ".", "``", "bad", "end")


def tree_of(text):
    (tree,) = read_treebank(io.BytesIO(text.encode()))
    return tree


def random_tree(rng, length):
    def brackets_over(start, end):
        own = [Bracket(rng.choice(LABELS), start, end) for _ in range(rng.choice((0, 1, 1, 2)))]
        if end - start == 1:
            return own
        middle = rng.randrange(start + 1, end)
        return own + brackets_over(start, middle) + brackets_over(middle, end)

    return ParseTree([f"w{place}" for place in range(length)], rng.choices(TAGS, k=length), brackets_over(0, length))
