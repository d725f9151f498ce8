"""The Python interface."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, TypeVar

from aan_plugin.engine.search import MAX_SAMPLES, SearchOptions, require_count
from aan_plugin.errors import InputError
from aan_plugin.files import StrPath
from aan_plugin.inference import reloading
from aan_plugin.inference.model import Model
from aan_plugin.inference.options import OPTIONS, read_options
from aan_plugin.inference.pipelines import Pipelines
from aan_plugin.inference.results import Translation, Warnings
from aan_plugin.inference.selection import SelectorNotice
from aan_plugin.inference.settings import Settings
from aan_plugin.text.cleaning import clean
from aan_plugin.text.lines import MAX_LINE_CHARS

_Method = TypeVar("_Method", bound=Callable[..., Any])


def _showing_options(method: _Method) -> _Method:
    """Lists the decoding options in the method's signature, in place of ``**options``, and in its docstring."""
    signature = inspect.signature(method)
    *named, _ = signature.parameters.values()
    keywords = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=option.default, annotation=option.annotation)
        for name, option in OPTIONS.items()
        if name not in signature.parameters
    ]
    method.__signature__ = signature.replace(parameters=[*named, *keywords])  # type: ignore[attr-defined]
    described = "".join(f"\n    {name}: {option.help}" for name, option in OPTIONS.items())
    heading = "Decoding options (the model folder's own settings come before these defaults):"
    method.__doc__ = f"{inspect.getdoc(method)}\n\n{heading}{described}"
    return method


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

    @_showing_options
    def translate(
        self,
        lines: Iterable[str],
        beam: int | None = None,
        batch_size: int | None = None,
        max_len_a: float | None = None,
        max_len_b: int | None = None,
        **options: Any,
    ) -> list[str]:
        """Return one translation for each string, in order. A blank string gives "".

        Args:
            lines: raw text. A line break inside a string is read as a space. A line's number is its place here.
            batch_size: how many sentences are in flight at once. It affects speed and memory, not the result.
        """
        options |= {"beam": beam, "max_len_a": max_len_a, "max_len_b": max_len_b}
        settings = replace(self._settings(1, options), scored=False)
        return [translations[0].text for translations in self._translate(lines, settings, batch_size)]

    @_showing_options
    def nbest(
        self,
        lines: Iterable[str],
        n: int,
        beam: int | None = None,
        batch_size: int | None = None,
        max_len_a: float | None = None,
        max_len_b: int | None = None,
        **options: Any,
    ) -> list[list[Translation]]:
        """As ``translate``, but return up to ``n`` translations of each string with their scores, best first.

        With ``sampling``, they are ``n`` independent samples.
        """
        options |= {"beam": beam, "max_len_a": max_len_a, "max_len_b": max_len_b}
        return self._translate(lines, self._settings(n, options), batch_size)

    def _settings(self, n: int, given: dict[str, Any]) -> Settings:
        defaults, options = self._model.folder.defaults, read_options(given)
        most = MAX_SAMPLES if options.sampling else options.beam or defaults.beam or SearchOptions.beam
        require_count("n", n, 1, most)  # the search would call it nbest
        return Settings.from_options(defaults, nbest=n, **given)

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
