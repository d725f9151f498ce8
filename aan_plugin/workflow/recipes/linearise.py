"""Writes treebanks as parallel text: PREFIX.words, PREFIX.symbols, and the trees to score against in PREFIX.trees."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from aan_plugin.files import atomic_file, refuse_overwriting
from aan_plugin.workflow.parsing.linear import linearise
from aan_plugin.workflow.parsing.treebank import read_treebank


def main(argv: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="linearise", description=__doc__)
    parser.add_argument("treebanks", nargs="+", metavar="FILE")
    parser.add_argument("-o", "--output", required=True, metavar="PREFIX")
    parser.add_argument("--encoding", metavar="NAME")
    args = parser.parse_args(argv)
    trees = [tree for path in args.treebanks for tree in read_treebank(path, args.encoding)]
    files = {
        Path(f"{args.output}.words"): [" ".join(tree.words) for tree in trees],
        Path(f"{args.output}.symbols"): [linearise(tree) for tree in trees],
        Path(f"{args.output}.trees"): [tree.bracketed() for tree in trees],
    }
    for path in files:
        refuse_overwriting(path, args.treebanks)
    for path, lines in files.items():
        with atomic_file(path, "w") as file:
            file.writelines(f"{line}\n" for line in lines)
    print(f"{args.output}: {len(trees):,} trees of {sum(len(tree.words) for tree in trees):,} words")
