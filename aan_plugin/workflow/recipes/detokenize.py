"""detokenize FILE LANG prints Moses-tokenised text as raw text, which is what `aan translate` takes."""

import sys
from collections.abc import Sequence

from aan_plugin.text import moses
from aan_plugin.text.lines import LineReader


def main(argv: Sequence[str]) -> None:
    path, lang = argv
    for line in LineReader(path):
        sys.stdout.buffer.write(moses.detokenize(line, lang).encode() + b"\n")
