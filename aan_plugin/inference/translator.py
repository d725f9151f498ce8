"""The Python interface."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from aan_plugin.engine.search import MAX_BEAM, MAX_SAMPLES, require_count
from aan_plugin.errors import InputError
from aan_plugin.files import StrPath
from aan_plugin.inference import reloading
from aan_plugin.inference.model import Model
from aan_plugin.inference.pipelines import Pipelines
from aan_plugin.inference.results import Translation, Warnings
from aan_plugin.inference.selection import SelectorNotice
from aan_plugin.inference.settings import Settings, beam_width
from aan_plugin.text.cleaning import clean
from aan_plugin.text.lines import MAX_LINE_CHARS


class Translator:
    """Translates text with a model folder made by ``aan export`` or ``aan import``.

    >>> translator = Translator.load("model")
    >>> translator.translate(["A dog runs."])
    ['Ein Hund rennt.']

    Threads may share one, and their calls share a batch. It survives a fork. Pickled, it refers to its folder.

    Bad input raises ``InputError``. Warnings, and the count of spans carried over, are logged under ``aan_plugin``.
    """

    def __init__(self, model: Model) -> None:
        """Use ``load``."""
        self._origin, self._notice = model.origin, SelectorNotice()
        self._loaded: Pipelines | None = Pipelines(model)
        reloading.share(self._loaded)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_loaded": None}

    @property
    def _pipelines(self) -> Pipelines:
        # Loaded on first use: an error in unpickling would end a pool's worker, and leave its caller waiting.
        if self._loaded is None:
            self._loaded = reloading.find_or_load(self._origin)
        return self._loaded

    @property
    def _model(self) -> Model:
        return self._pipelines.model

    @classmethod
    def load(
        cls, model: StrPath, device: str = "auto", precision: str = "auto", threads: int | None = None
    ) -> "Translator":
        """Load and verify a model folder.

        Args:
            model: the folder.
            device: "cpu", "cuda", "cuda:N", or "auto" for a GPU if there is one.
            precision: "fp32", "fp16", "bf16", "int8" (CPU only), or "auto": int8 on a CPU and fp16 on a GPU.
            threads: how many CPU threads to use; by default, one for each core that this process may use.
        """
        return cls(Model(model, device, precision, threads))

    def translate(
        self,
        lines: Iterable[str],
        beam: int | None = None,
        batch_size: int | None = None,
        max_len_a: float | None = None,
        max_len_b: int | None = None,
        *,
        source: str | None = None,
        target: str | None = None,
        lenpen: float | None = None,
        search: str = "fairseq",
        no_repeat_ngram_size: int | None = None,
        shortlist: bool | int = False,
        shortlist_size: int | None = None,
        split: str | None = None,
        carry: bool | None = None,
        fast: bool = False,
        sampling: bool = False,
        sampling_topk: int | None = None,
        sampling_topp: float | None = None,
        temperature: float = 1.0,
        seed: int = 1,
    ) -> list[str]:
        """Return one translation for each string, in order. A blank string gives "".

        Where ``beam``, ``lenpen``, ``no_repeat_ngram_size`` or the length limit is None, the model folder's default
        holds. If it has none, they are 4, 1, 0 and ``2 * source pieces + 10``.

        Args:
            lines: raw text. A line break inside a string is read as a space.
            beam: the beam's width.
            batch_size: how many sentences are in flight at once. It affects speed and memory, not the result.
            max_len_a, max_len_b: a translation has at most ``a * source pieces + b`` pieces.
            source, target: a multilingual model's direction, such as "en" and "de". By default, the folder's.
            lenpen: a score is divided by its length to this power, so higher values favour longer output.
            search: the length penalty and stopping rule: "fairseq", or the AAN authors' ("paper").
            no_repeat_ngram_size: no run of this many pieces occurs twice in a sentence. 0 allows any.
            shortlist: whether to choose from the model's shortlist only, or that list's size.
            shortlist_size: that list's size. It implies ``shortlist``.
            split: "sentences" translates each sentence of a string by itself, and "none" keeps the string whole. By
                default, the model folder decides.
            carry: whether layout, addresses, tags and variables are kept from the model, and its translations are
                checked and repaired. By default they are, if the model folder says that it translates.
            fast: whether to drop hopeless beams, and to use a calibrated folder's selector and int4 weights. Not exact.
            sampling: whether to draw each piece at random from the model's distribution, with no beam.
            sampling_topk, sampling_topp: draw only from the k likeliest pieces, or the fewest that reach probability p.
            temperature: the logits are divided by it, so lower values favour the likeliest pieces.
            seed: with a string's place in ``lines``, it decides the samples. Equal calls give equal results.
        """
        settings = Settings.from_options(
            self._model.folder.defaults,
            beam=beam,
            nbest=1,
            source=source,
            target=target,
            lenpen=lenpen,
            search=search,
            max_len_a=max_len_a,
            max_len_b=max_len_b,
            no_repeat_ngram_size=no_repeat_ngram_size,
            shortlist=shortlist,
            shortlist_size=shortlist_size,
            split=split,
            carry=carry,
            fast=fast,
            sampling=sampling,
            sampling_topk=sampling_topk,
            sampling_topp=sampling_topp,
            temperature=temperature,
            seed=seed,
        )
        found = self._translate(lines, replace(settings, scored=False), batch_size)
        return [translations[0].text for translations in found]

    def nbest(
        self,
        lines: Iterable[str],
        n: int,
        beam: int | None = None,
        batch_size: int | None = None,
        max_len_a: float | None = None,
        max_len_b: int | None = None,
        *,
        source: str | None = None,
        target: str | None = None,
        lenpen: float | None = None,
        search: str = "fairseq",
        no_repeat_ngram_size: int | None = None,
        shortlist: bool | int = False,
        shortlist_size: int | None = None,
        split: str | None = None,
        carry: bool | None = None,
        fast: bool = False,
        sampling: bool = False,
        sampling_topk: int | None = None,
        sampling_topp: float | None = None,
        temperature: float = 1.0,
        seed: int = 1,
    ) -> list[list[Translation]]:
        """As ``translate``, but return up to ``n`` translations of each string with their scores, best first.

        With ``sampling``, they are ``n`` independent samples.
        """
        defaults = self._model.folder.defaults
        if not sampling:
            require_count("beam", beam_width(beam, defaults), 1, MAX_BEAM)
        require_count("n", n, 1, MAX_SAMPLES if sampling else beam_width(beam, defaults))  # the search says nbest
        settings = Settings.from_options(
            defaults,
            beam=beam,
            nbest=n,
            source=source,
            target=target,
            lenpen=lenpen,
            search=search,
            max_len_a=max_len_a,
            max_len_b=max_len_b,
            no_repeat_ngram_size=no_repeat_ngram_size,
            shortlist=shortlist,
            shortlist_size=shortlist_size,
            split=split,
            carry=carry,
            fast=fast,
            sampling=sampling,
            sampling_topk=sampling_topk,
            sampling_topp=sampling_topp,
            temperature=temperature,
            seed=seed,
        )
        return self._translate(lines, settings, batch_size)

    def _translate(self, lines: Iterable[str], settings: Settings, batch_size: int | None) -> list[list[Translation]]:
        sources = _checked(lines, "lines")
        self._notice.check(self._model.folder, settings)
        results = self._pipelines.translate_lines(sources, settings, batch_size)
        warnings = Warnings()
        for number, (line, result) in enumerate(zip(sources, results, strict=True), 1):
            warnings.check(number, line, result)
        warnings.finish()
        return [result.translations for result in results]

    def score(
        self,
        sources: Iterable[str],
        translations: Iterable[str],
        batch_size: int | None = None,
        *,
        source: str | None = None,
        target: str | None = None,
    ) -> list[float]:
        """Return the mean natural log-probability of each translation's pieces, the end of the sentence included.

        The model sees its language tags or its prompt, as in training. A forced piece is not counted.
        """
        left = [clean(line) for line in _checked(sources, "sources")]
        right = [clean(line) for line in _checked(translations, "translations")]
        if len(left) != len(right):
            raise InputError(f"there are {len(left)} sources but {len(right)} translations")
        found = self._pipelines.score(left, right, Settings(source=source, target=target), batch_size)
        return [float(scores.mean()) for scores in found]


def _checked(lines: Iterable[str], name: str) -> list[str]:
    if isinstance(lines, str | bytes) or not isinstance(lines, Iterable):
        raise InputError(f"{name} must be a list of strings, not one {type(lines).__name__}")
    listed = list(lines)
    for index, line in enumerate(listed):
        if not isinstance(line, str):
            raise InputError(f"{name}[{index}] is a {type(line).__name__}, not a string")
        if len(line) > MAX_LINE_CHARS:
            raise InputError(f"{name}[{index}] is longer than the limit of {MAX_LINE_CHARS:,} characters")
    return listed
