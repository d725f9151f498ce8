"""A tree as a line of symbols, after Vinyals et al. (2015), "Grammar as a Foreign Language".

    (S (NP (DT A) (NN dog)) (VP (VBZ barks)))   is   bS bNP DT NN eNP bVP VBZ eVP eS

A bracket begins with b and ends with e, since sentencepiece never joins "(" to a letter, and each would take two
pieces. A word is its tag in capitals, so it cannot be taken for a bracket.
"""

from aan_plugin.workflow.parsing.tree import ParseTree

BEGIN, END = "b", "e"


def linearise(tree: ParseTree) -> str:
    symbols = []
    for opening, place, closing in tree.walk():
        symbols += [BEGIN + label for label in opening]
        symbols.append(tree.tags[place].upper())
        symbols += [END + label for label in closing]
    return " ".join(symbols)
