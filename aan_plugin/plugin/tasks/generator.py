"""Gives the engine the interface of fairseq's ``SequenceGenerator``."""

import logging
import weakref
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from aan_plugin.engine.choosing import wanted_kernels
from aan_plugin.engine.engine import Engine
from aan_plugin.engine.fast import guarded_search, with_fast_search
from aan_plugin.engine.sampling import mixed_seed
from aan_plugin.engine.search import Hypothesis, Request, SearchOptions
from aan_plugin.engine.spec import EOS, PAD, Unsupported
from aan_plugin.errors import InputError, OptionError, with_flags
from aan_plugin.plugin.describe import describe

logger = logging.getLogger(__name__)

_DTYPES = {torch.float32: "fp32", torch.float16: "fp16", torch.bfloat16: "bf16"}
_SWITCHES = ("score_reference", "match_source_len", "constraints", "print_alignment", "retain_dropout")
_ENGINES_EXTRAS = ("prefix_tokens", "bos_token")
_OUR_FLAGS = {"precision": "--aan-precision", "search": "--aan-search"}  # the other options are fairseq's own


@contextmanager
def _naming_flags() -> Iterator[None]:
    try:
        yield
    except OptionError as error:
        raise InputError(with_flags(str(error), _OUR_FLAGS)) from None


def obstacles(models: list[Any], args: Any, extra: dict[str, Any]) -> list[str]:
    """Everything about these models and options that only fairseq's search can do."""
    found = [f"--{name.replace('_', '-')}" for name in _SWITCHES if getattr(args, name, None)]
    for name, off in (("diverse_beam_groups", 0), ("diversity_rate", -1)):
        found += [f"--{name.replace('_', '-')}"] * (getattr(args, name, off) > off)
    found += ["--replace-unk"] * (getattr(args, "replace_unk", None) is not None)
    found += ["an ensemble"] * (len(models) != 1)
    extra = {"prefix_allowed_tokens_fn": getattr(args, "prefix_allowed_tokens_fn", None), **extra}
    found += ["--lm-path" if name == "lm_model" else name for name, on in extra.items() if on and name != "lm_weight"]
    try:
        _, weights = describe(models[0])
        sample = next(iter(weights.values()))
        if sample.dtype not in _DTYPES or sample.device.type not in ("cpu", "cuda"):
            found.append(f"{sample.dtype} on {sample.device}")
        with _naming_flags():
            search_options(args, "fairseq")
    except InputError as error:
        found.append(str(error))
    return found


def search_options(args: Any, rule: str) -> SearchOptions:
    """The defaults are those of ``FairseqTask.build_generator``."""
    beam, sampling = getattr(args, "beam", 5), bool(getattr(args, "sampling", False))
    topk, topp = getattr(args, "sampling_topk", -1), getattr(args, "sampling_topp", -1)
    return SearchOptions(
        beam=1 if sampling else beam,
        nbest=beam,
        lenpen=0 if getattr(args, "unnormalized", False) else getattr(args, "lenpen", 1),
        min_len=getattr(args, "min_len", 1),
        unkpen=getattr(args, "unkpen", 0),
        temperature=getattr(args, "temperature", 1.0),
        no_repeat_ngram_size=getattr(args, "no_repeat_ngram_size", 0),
        rule=rule,
        sampling=sampling,
        sampling_topk=topk if topk > 0 >= topp else None,  # given both, fairseq follows top-p
        sampling_topp=min(topp, 1) if topp > 0 else None,
    )


def inexact(options: SearchOptions, args: Any) -> SearchOptions:
    logger.info("--aan-inexact goes without vocabulary selection: that needs aan export --calibrate TEXT")
    return with_fast_search(options, getattr(args, "nbest", 1), selects=False)


def announce_fallback(reasons: list[str], rule: str) -> None:
    if rule != "fairseq":
        raise Unsupported(f"--aan-search {rule} needs the AAN engine, which is ruled out by: {'; '.join(reasons)}")
    logger.warning("using fairseq's own search, not the AAN engine, because of: %s", "; ".join(reasons))


class EngineCache:
    """Keeps a model's packed weights for as long as the model's own are unchanged."""

    def __init__(self, precision: str) -> None:
        wanted_kernels()  # a bad value stops a training run now, and not at its first validation
        self.precision = precision
        self._announced = ""
        self.clear()

    def __reduce__(self) -> tuple[Any, ...]:
        return EngineCache, (self.precision,)  # a copy of the task starts with an empty one

    def clear(self) -> None:
        """Optimisers write through ``.data``, which leaves no trace, so the task calls this at every update."""
        self._engine: Engine | None = None
        self._parameters: list[Any] = []
        self._stamp: list[tuple[int, int]] = []

    def get(self, model: Any) -> Engine:
        if self._engine is None or self._model() is not model or self._stamp != self._take_stamp():
            self.clear()
            self._model: Any = weakref.ref(model)
            self._parameters = list(model.parameters())
            self._stamp, first = self._take_stamp(), self._parameters[0]
            precision = _DTYPES[first.dtype] if self.precision == "auto" else self.precision
            self._engine = Engine(*describe(model), device=first.device, precision=precision)
            if self._announced != self._engine.description:
                self._announced = self._engine.description
                logger.info("decoding with the AAN engine: %s", self._announced)
        return self._engine

    def _take_stamp(self) -> list[tuple[int, int]]:
        return [(parameter.data_ptr(), parameter._version) for parameter in self._parameters]


class Seeds:
    """Gives each sentence a seed that does not depend on its batch, and another each time that it comes again."""

    def __init__(self) -> None:
        self._seed = int(torch.randint(2**62, ()))  # fairseq's commands have given --seed to torch
        self._times_seen: Counter[int] = Counter()

    def take(self, sources: list[np.ndarray], numbers: torch.Tensor | None) -> list[int]:
        """fairseq-interactive does not number its sentences, so their ids stand in."""
        seeds = []
        for key in [mixed_seed(*source) for source in sources] if numbers is None else numbers.tolist():
            self._times_seen[key] += 1
            seeds.append(mixed_seed(self._seed, key, self._times_seen[key]))
        return seeds


class EngineGenerator:
    """``stock`` is fairseq's generator for the same options. It takes the calls that bring constraints or the like."""

    def __init__(self, stock: Any, model: Any, options: SearchOptions, engines: EngineCache) -> None:
        self.stock, self.options, self._model, self._engines = stock, options, model, engines
        self._warned = False
        self._seeds = Seeds() if options.sampling else None

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "stock"), name)

    def generate(self, models: list[Any], sample: dict[str, Any], **extras: Any) -> list[list[dict[str, Any]]]:
        if given := [name for name, value in extras.items() if value is not None and name not in _ENGINES_EXTRAS]:
            if not self._warned:
                announce_fallback(given, self.options.rule)
                self._warned = True
            return self.stock.generate(models, sample, **extras)
        padded = sample["net_input"]["src_tokens"].cpu().numpy()
        sources = [row[row != PAD] for row in padded]
        seeds = self._seeds.take(sources, sample.get("id")) if self._seeds else [0] * len(sources)
        max_len = int(self.stock.max_len_a * padded.shape[1] + self.stock.max_len_b)
        forced = extras.get("prefix_tokens")
        prefixes = [[]] * len(sources) if forced is None else forced.tolist()
        start = EOS if extras.get("bos_token") is None else int(extras["bos_token"])
        requests = [
            Request(source, max_len, prefix=prefix, start=start, seed=seed)
            for source, prefix, seed in zip(sources, prefixes, seeds, strict=True)
        ]
        with _naming_flags():
            found = guarded_search(self._engines.get(self._model), requests, self.options)
        for prefix, hypotheses in zip(prefixes, found, strict=True):
            hypotheses.sort(key=lambda hypothesis: -hypothesis.score)  # samples come as they were drawn
            if EOS in prefix[1:] and len(hypotheses) == 1 and not hypotheses[0].truncated:
                hypotheses *= self.options.nbest  # fairseq fills the beam with copies of a whole reference
        return [[_as_dict(hypothesis) for hypothesis in hypotheses] for hypotheses in found]


def _as_dict(hypothesis: Hypothesis) -> dict[str, Any]:
    return {
        "tokens": torch.from_numpy(hypothesis.tokens.astype(np.int64)),
        "score": torch.scalar_tensor(hypothesis.score),
        "positional_scores": torch.from_numpy(hypothesis.token_scores.copy()),  # fairseq divides them in place
        "attention": _NOTHING,
        "alignment": _NOTHING,
    }


_NOTHING = torch.empty(0)
