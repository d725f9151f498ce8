"""What each kind of install holds: everything, or with AAN_TRANSLATE_ONLY=1 just what translating and serving need.

Run as a module, it lists the requirements to add to an environment that has a fairseq of its own.
"""

import os

VARIABLE = "AAN_TRANSLATE_ONLY"
# Follows the version of a translating-only build, so that neither its wheel nor its install passes for a full one.
VERSION_LABEL = "+translate.only"

TRANSLATING = [
    "babel>=2.16",
    "langcodes>=3.5.1",
    "markdown-it-py>=4.4",
    "mdit-py-plugins>=0.8",
    "numpy>=2",
    "py3langid>=0.4,<0.5",  # the thresholds in text/identification.py are fitted to its model
    "pyicumessageformat>=1",
    "sacremoses>=0.1",
    "safetensors>=0.8",
    "sentencepiece>=0.2",
    "sentencex>=1.0.32",
    "subword-nmt>=0.3.8",
    "tqdm",
    "turbohtml>=1.14.1,<2",
    "unicode-rbnf>=2.4",
    "xopen>=2.1",
]
THE_REST = [
    "huggingface-hub>=0.25",
    "matplotlib>=3.7",
    "sacrebleu[ja]>=2.4",
    "tabulate>=0.9",
    "tokenizers>=0.20,<1",  # 1.0 has another interface
]
# What the bundled fairseq runs on. Another fairseq brings its own choice of these.
TO_RUN_FAIRSEQ = ["bitarray", "hydra-core>=1.3.2,<1.4", "omegaconf>=2.3,<2.4", "regex", "torch>=2.10"]
# Cython and numpy compile fairseq's extensions; pip fetches its source (see bundle.py).
TO_BUILD_FAIRSEQ = ["cython>=3", "numpy>=2", "pip>=23"]

AAN_COMMAND = "aan = aan_plugin.cli.main:main"
# The same entry points as fairseq's own, so they run whichever fairseq is importable.
FAIRSEQ_COMMANDS = [
    f"fairseq-{name.replace('_', '-')} = fairseq_cli.{name}:cli_main"
    for name in ("eval_lm", "generate", "hydra_train", "interactive", "preprocess", "score", "train", "validate")
]


def is_translating_only() -> bool:
    value = os.environ.get(VARIABLE, "")
    if value not in ("", "0", "1"):
        raise SystemExit(f"{VARIABLE} must be 1 or 0, not {value!r}")
    return value == "1"


if __name__ == "__main__":
    print(*TRANSLATING, *THE_REST, sep="\n")
