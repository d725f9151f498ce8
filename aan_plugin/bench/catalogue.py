"""The systems and sweeps that the decoding benchmark offers."""

from typing import NamedTuple


class Entry(NamedTuple):
    label: str
    is_transformer: bool


SYSTEMS = {
    "fairseq-uncached": Entry("Transformer, fairseq, no cache", True),
    "fairseq": Entry("Transformer, fairseq", True),
    "fairseq-aan": Entry("AAN, fairseq", False),
    "ctranslate2": Entry("Transformer, CTranslate2", True),
    "engine-transformer": Entry("Transformer, our engine", True),
    "engine": Entry("AAN, our engine", False),
    "engine-shortlist": Entry("AAN, our engine, shortlist", False),
}
BEAMS = (1, 4, 8, 12, 16, 20)
LENGTHS = (16, 64, 256, 1024)
BATCHES = {"cpu": (1, 8, 32, 64, 128), "cuda": (1, 32, 128, 512, 1024)}
