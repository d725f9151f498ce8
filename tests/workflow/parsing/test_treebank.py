"""Treebanks as they are distributed, and broken ones."""

import gzip
import lzma
import random

import pytest

from aan_plugin.errors import InputError
from aan_plugin.workflow.parsing.treebank import read_treebank
from tests.workflow.parsing.trees import random_tree, tree_of

MRG = """*x*  A copyright notice (of 1995)  *x*

( (S
    (NP-SBJ-1 (DT The) (NN dog) )
    (VP (VBD tried)
      (S (NP-SBJ (-NONE- *-1) )
        (VP (TO to) (VP=2 (VB get) (ADVP|PRT (RB up) )
          (SBAR (-NONE- 0) (S (-NONE- *T*-2) ))))))
    (. .) ))
((FRAG (-LRB- -LRB-) (NP (CD 1\\/2)) (-RRB- -RRB-))) (ROOT (INTJ (UH Oh)))
"""


@pytest.mark.parametrize(
    "store",
    [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"), lambda text: text.encode("utf-16")],
)
@pytest.mark.parametrize("compress", [bytes, gzip.compress, lzma.compress])
def test_a_penn_file_loses_its_empty_elements_function_tags_and_roots(tmp_path, store, compress):
    (tmp_path / "wsj.mrg").write_bytes(compress(store(MRG)))
    assert [tree.bracketed() for tree in read_treebank(tmp_path / "wsj.mrg")] == [
        "(TOP (S (NP (DT The) (NN dog)) (VP (VBD tried) (S (VP (TO to) (VP (VB get) (ADVP (RB up)))))) (. .)))",
        "(TOP (FRAG (-LRB- -LRB-) (NP (CD 1\\/2)) (-RRB- -RRB-)))",
        "(TOP (INTJ (UH Oh)))",
    ]


def test_a_tree_without_a_root_keeps_its_outer_bracket():
    assert tree_of("(S (NP (NN rain)) (VP (VBZ falls)))").brackets == [("S", 0, 2), ("NP", 0, 1), ("VP", 1, 2)]


@pytest.mark.parametrize("outer", ["", "ROOT"])
def test_a_root_inside_a_root_is_no_bracket_either(outer):
    assert tree_of(f"({outer} (TOP (S (NN rain))))").brackets == [("S", 0, 1)]


def test_a_written_tree_is_read_back_the_same():
    rng = random.Random(0)
    for length in range(1, 60):
        tree = random_tree(rng, length)
        assert tree_of(tree.bracketed()) == tree


def test_the_deepest_tree_is_read_with_or_without_its_root():
    tree = tree_of("(NP " * 500 + "(NN dog)" + ")" * 500)
    assert len(tree.brackets) == 500 and tree_of(tree.bracketed()) == tree


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("(S (NN a)\n(S (NN b))", "line 2: the tree that starts here is never closed"),
        ("( (S (NN a) )\n( (S (NN b)))", r"line 3: a bracket inside the tree has no label.*starts on line 2"),
        ("(S (NN a)))", r"line 2: '\)' is outside any tree"),
        ("plain text", "line 2: 'plain' is outside any tree"),
        ("(S\n(NP the dog))", r"line 3: the word 'dog' has no tag of its own.*starts on line 2"),
        ("(S (NN a) b)", "line 2: the word 'b' has no tag of its own"),
        ("(S (NN a (NN b)))", "line 2: a bracket opens after the word 'a'"),
        ("(S (NP) (NN a))", r"line 2: \(NP\) has nothing in it"),
        ("(S (-NONE- *))", "line 2: the tree has no words"),
        pytest.param("(NP " * 501 + "(NN a)" + ")" * 501, "line 2: .* nested more than 500 deep", id="501 deep"),
        pytest.param("(NP " * 3000 + "\n(NN a)" + ")" * 3000, "line 3: .* 500 deep.*starts on line 2", id="3000 deep"),
    ],
)
def test_a_broken_tree_is_an_error_with_its_file_and_line(tmp_path, text, complaint):
    (tmp_path / "bad.mrg").write_text(f"(S (NN fine))\n{text}\n")
    with pytest.raises(InputError, match=f"bad.mrg, {complaint}"):
        read_treebank(tmp_path / "bad.mrg")


def test_a_file_without_trees_is_an_error(tmp_path):
    (tmp_path / "empty.mrg").write_text("\n")
    with pytest.raises(InputError, match=r"empty\.mrg has no trees"):
        read_treebank(tmp_path / "empty.mrg")
