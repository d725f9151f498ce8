"""The rows and sweeps that the decoding benchmark offers."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Contender(NamedTuple):
    """A row of the tables: one system, used in one way.

    Attributes:
        system: the name of its adapter, a module of `systems`.
        keywords: for the adapter's ``load``.
        precision: None follows --precision.
        is_transformer: which model it runs, where a Transformer stands beside an AAN.
        by_default: whether it runs without being named in --systems.
        needs: the packages that it needs beyond the full install.
        is_slow: it then sits out the longest outputs, and gets only a sample of a text.
    """

    label: str
    system: str
    keywords: Mapping[str, Any] = {}
    precision: str | None = None
    is_transformer: bool = True
    by_default: bool = True
    needs: tuple[str, ...] = ()
    is_slow: bool = False


class BenchCase(NamedTuple):
    """``length`` fixes the output's length; otherwise it follows the source's."""

    sweep: str
    batch: int
    beam: int
    length: int | None = None


_CTRANSLATE2 = ("ctranslate2", "transformers")
_PLAIN: dict[str, Any] = {"carry": False, "split": "none"}  # as the peers treat text
_SAMPLING: dict[str, Any] = {"sampling": True}
PEERS = ("ctranslate2", "onnxruntime", "openvino")

# Random and trained models, and a student beside its teacher, are timed from ids to ids.
ON_IDS = {
    "fairseq-uncached": Contender("Transformer, fairseq, no cache", "fairseq", {"cached": False}, is_slow=True),
    "fairseq": Contender("Transformer, fairseq", "fairseq"),
    "fairseq-aan": Contender("AAN, fairseq", "fairseq", is_transformer=False),
    "ctranslate2": Contender("Transformer, CTranslate2", "ctranslate2", needs=_CTRANSLATE2),
    "engine-transformer": Contender("Transformer, our engine", "engine"),
    "engine": Contender("AAN, our engine", "engine", is_transformer=False),
    "engine-shortlist": Contender("AAN, our engine, shortlist", "engine", {"shortlist": True}, is_transformer=False),
}
# An imported model is timed from text to text.
ON_TEXT = {
    "transformers": Contender("transformers", "transformers", needs=("transformers",), is_slow=True),
    "ctranslate2": Contender("CTranslate2", "ctranslate2", needs=_CTRANSLATE2),
    "onnxruntime": Contender("ONNX Runtime", "onnxruntime", needs=("onnx", "onnxruntime")),
    "openvino": Contender("OpenVINO", "openvino", needs=("onnx", "openvino")),
    "engine-fp32": Contender("Our engine, fp32", "engine", precision="fp32"),
    "engine": Contender("Our engine", "engine"),
    "engine-fast": Contender("Our engine, --fast", "engine", {"fast": True}),
    "engine-plain": Contender("Our engine, lines as they are", "engine", _PLAIN, by_default=False),
    "engine-carry": Contender("Our engine, --carry", "engine", {"carry": True}, by_default=False),
    "engine-sampling": Contender("Our engine, sampling", "engine", _SAMPLING, by_default=False),
    "engine-topk": Contender("Our engine, top-k 10", "engine", _SAMPLING | {"sampling_topk": 10}, by_default=False),
    "engine-topp": Contender("Our engine, top-p 0.9", "engine", _SAMPLING | {"sampling_topp": 0.9}, by_default=False),
}
SCORERS = ("transformers", "ctranslate2", "engine-fp32", "engine")  # the default rows of --scoring
BEAMS = (1, 4, 8, 12, 16, 20)
LENGTHS = (16, 64, 256, 1024)
BATCHES = {"cpu": (1, 8, 32, 64, 128), "cuda": (1, 32, 128, 512, 1024)}
