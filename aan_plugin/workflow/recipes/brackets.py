"""Makes trees of a parser's lines of symbols, into PREFIX.mrg, and scores their brackets, into PREFIX.json."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

from aan_plugin.errors import InputError
from aan_plugin.files import atomic_file, refuse_overwriting
from aan_plugin.text.lines import read_lines
from aan_plugin.workflow.parsing.evalb import count_brackets, total
from aan_plugin.workflow.parsing.repair import FAULTS, RepairedTree, restore_tree
from aan_plugin.workflow.parsing.tree import ParseTree
from aan_plugin.workflow.parsing.treebank import read_treebank


def main(argv: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="brackets", description=__doc__)
    parser.add_argument("symbols", metavar="SYMBOLS")
    parser.add_argument("treebank", metavar="GOLD_TREES")
    parser.add_argument("-o", "--output", required=True, metavar="PREFIX")
    args = parser.parse_args(argv)
    trees_file, scores_file = Path(f"{args.output}.mrg"), Path(f"{args.output}.json")
    for path in (trees_file, scores_file):
        refuse_overwriting(path, [args.symbols, args.treebank])
    lines, gold = read_lines(args.symbols), read_treebank(args.treebank)
    if len(lines) != len(gold):
        raise InputError(f"{args.symbols} has {len(lines):,} lines for the {len(gold):,} trees of {args.treebank}")

    parses = [restore_tree(line, tree.words, tree.tags) for line, tree in zip(lines, gold, strict=True)]
    scores = _scores(gold, parses)
    with atomic_file(trees_file, "w") as file:
        file.writelines(f"{parse.tree.bracketed()}\n" for parse in parses)
    with atomic_file(scores_file, "w") as file:
        file.write(json.dumps(scores, indent=2) + "\n")
    print(f"{trees_file}: F1 {scores['f1']:.2f}; {scores['ill_formed']:,} of {len(gold):,} trees were ill-formed")


def _scores(gold: Sequence[ParseTree], parses: Sequence[RepairedTree]) -> dict[str, object]:
    counts = [count_brackets(tree, parse.tree) for tree, parse in zip(gold, parses, strict=True)]
    of_well_formed = [each for each, parse in zip(counts, parses, strict=True) if not parse.faults]
    whole = total(counts)
    return {
        "f1": whole.f1,
        "precision": whole.precision,
        "recall": whole.recall,
        "brackets": whole._asdict(),
        "sentences": len(gold),
        "ill_formed": len(gold) - len(of_well_formed),
        "faults": {fault: sum(fault in parse.faults for parse in parses) for fault in FAULTS},
        "f1_of_well_formed": total(of_well_formed).f1 if of_well_formed else None,
    }
