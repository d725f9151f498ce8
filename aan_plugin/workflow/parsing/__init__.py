"""Constituency parsing as translation: treebanks, trees as lines of symbols, and bracket scores."""
