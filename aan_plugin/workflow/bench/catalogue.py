"""The systems and sweeps that the decoding benchmarks offer."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Entry(NamedTuple):
    label: str
    is_transformer: bool


class Contender(NamedTuple):
    """A row in the comparison on an imported model. It is run at each batch size and beam.

    Attributes:
        system: "engine", "ctranslate2" or "transformers".
        precision: None follows --precision.
        keywords: for `Translator.translate`, beside those that make all systems search alike.
        by_default: whether it runs without being named in --systems.
    """

    label: str
    system: str
    precision: str | None = None
    keywords: Mapping[str, Any] = {}
    by_default: bool = True


class Case(NamedTuple):
    """``length`` fixes the output's length; otherwise it follows the source's."""

    sweep: str
    batch: int
    beam: int
    length: int | None = None


SYSTEMS = {
    "fairseq-uncached": Entry("Transformer, fairseq, no cache", True),
    "fairseq": Entry("Transformer, fairseq", True),
    "fairseq-aan": Entry("AAN, fairseq", False),
    "ctranslate2": Entry("Transformer, CTranslate2", True),
    "engine-transformer": Entry("Transformer, our engine", True),
    "engine": Entry("AAN, our engine", False),
    "engine-shortlist": Entry("AAN, our engine, shortlist", False),
}
_SAMPLING: dict[str, Any] = {"sampling": True}
CONTENDERS = {
    "transformers": Contender("transformers", "transformers"),
    "ctranslate2": Contender("CTranslate2", "ctranslate2"),
    "engine-fp32": Contender("Our engine, fp32", "engine", "fp32"),
    "engine": Contender("Our engine", "engine"),
    "engine-fast": Contender("Our engine, --fast", "engine", keywords={"fast": True}),
    "engine-carry": Contender("Our engine, --carry", "engine", keywords={"carry": True}, by_default=False),
    "engine-sampling": Contender("Our engine, sampling", "engine", None, _SAMPLING, False),
    "engine-topk": Contender("Our engine, top-k 10", "engine", None, _SAMPLING | {"sampling_topk": 10}, False),
    "engine-topp": Contender("Our engine, top-p 0.9", "engine", None, _SAMPLING | {"sampling_topp": 0.9}, False),
}
BEAMS = (1, 4, 8, 12, 16, 20)
LENGTHS = (16, 64, 256, 1024)
BATCHES = {"cpu": (1, 8, 32, 64, 128), "cuda": (1, 32, 128, 512, 1024)}
