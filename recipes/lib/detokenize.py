"""detokenize.py FILE LANG prints Moses-tokenised text as raw text, which is what `aan translate` takes."""

import sys

from aan_plugin.text import moses
from aan_plugin.text.lines import LineReader

if __name__ == "__main__":
    for line in LineReader(sys.argv[1]):
        sys.stdout.buffer.write(moses.detokenize(line, sys.argv[2]).encode() + b"\n")
