"""The Python interface."""

import inspect
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, TypeVar

from aan_plugin.engine.cancelling import cancelled_by
from aan_plugin.engine.search import MAX_SAMPLES, SearchOptions, require_count
from aan_plugin.errors import InputError, OptionError
from aan_plugin.files import StrPath, atomic_file, refuse_overwriting
from aan_plugin.formats.documents.files import MAX_FILE_CHARS, format_of
from aan_plugin.inference import reloading
from aan_plugin.inference.destination import refuse_model_file
from aan_plugin.inference.files import read_document, translate_document
from aan_plugin.inference.hub import folder_of
from aan_plugin.inference.model import Model
from aan_plugin.inference.options import OPTIONS, read_options
from aan_plugin.inference.pipelines import Pipelines
from aan_plugin.inference.results import Translation, Warnings
from aan_plugin.inference.selection import SelectorNotice
from aan_plugin.inference.settings import Settings
from aan_plugin.text.cleaning import clean
from aan_plugin.text.lines import MAX_LINE_CHARS, LineReader

_LARGEST_WINDOW = 2048  # lines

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
            model: the folder, or a name on the Hugging Face Hub, which is imported once into a cache.
            device: "cpu", "cuda", "cuda:N", or "auto" for a GPU if there is one.
            precision: "fp32", "fp16", "bf16", "int8" (CPU only), or "auto": int8 on a CPU and fp16 on a GPU.
            threads: how many CPU threads to use; by default, one for each core that this process may use.
        """
        return cls(Model(folder_of(model), device, precision, threads))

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
        *,
        token_scores: bool = False,
        alignment: bool = False,
        **options: Any,
    ) -> list[list[Translation]]:
        """As ``translate``, but return up to ``n`` translations of each string with their scores, best first.

        With ``sampling``, they are ``n`` independent samples. ``token_scores`` and ``alignment`` fill in each
        translation's ``tokens`` and ``alignment``.
        """
        options |= {"beam": beam, "max_len_a": max_len_a, "max_len_b": max_len_b}
        settings = replace(self._settings(n, options), token_scores=token_scores, alignment=alignment)
        return self._translate(lines, settings, batch_size)

    @_showing_options
    def translate_iter(self, lines: Iterable[str], *, batch_size: int | None = None, **options: Any) -> Iterator[str]:
        """As ``translate``, for input of any length: it reads a window of lines at a time, so memory stays flat."""
        _check_iterable(lines, "lines")
        settings = replace(self._settings(1, options), scored=False)
        return (translations[0].text for translations in self._stream(iter(lines), settings, batch_size))

    @_showing_options
    async def translate_async(
        self, lines: Iterable[str], *, batch_size: int | None = None, **options: Any
    ) -> list[str]:
        """As ``translate``, in a thread, so the event loop goes on. Cancelling it stops the work within a few steps."""
        import asyncio

        given_up = threading.Event()
        try:
            with cancelled_by(given_up):  # the thread gets a copy of this context
                return await asyncio.to_thread(self.translate, lines, batch_size=batch_size, **options)
        finally:
            given_up.set()

    @_showing_options
    def translate_document(self, text: str, format: str, *, batch_size: int | None = None, **options: Any) -> str:
        """Translate the text of a whole file. ``format`` is text, html, markdown, po, json, srt or vtt."""
        if not isinstance(text, str):
            raise InputError(f"text must be a string, not a {type(text).__name__}")
        return self._translate_document(text, format, "the text", batch_size, options)

    @_showing_options
    def translate_file(
        self,
        path: StrPath,
        output: StrPath,
        *,
        format: str | None = None,
        encoding: str | None = None,
        batch_size: int | None = None,
        **options: Any,
    ) -> None:
        """Translate a file in the format of its suffix, or in ``format``. ``output`` appears only when whole."""
        if (format := format or format_of(os.fspath(path))) is None:
            raise OptionError(f"the suffix of {path} names no format; give `format`, or use `translate` for lines")
        refuse_overwriting(output, [path])
        refuse_model_file(os.fspath(output))
        with LineReader(path, encoding) as reader:
            text = reader.whole_text(MAX_FILE_CHARS)
        with atomic_file(output) as file:
            file.write(self._translate_document(text, format, reader.name, batch_size, options).encode())

    def _translate_document(
        self, text: str, format: str, name: str, batch_size: int | None, options: dict[str, Any]
    ) -> str:
        settings = self._settings(1, options)
        self._notice.check(self._model.folder, settings)
        document = read_document(text, format, self._pipelines.encoding(settings).langs, name)
        return translate_document(self._pipelines, document, name, settings, batch_size)

    def _stream(self, lines: Iterator[str], settings: Settings, batch_size: int | None) -> Iterator[list[Translation]]:
        """The windows grow, so that the first lines come at once."""
        self._notice.check(self._model.folder, settings)
        warnings, done, size = Warnings(), 0, 1
        while window := _checked(islice(lines, size), "lines", done):
            results = self._pipelines.translate_lines(window, settings, batch_size, done + 1)
            for number, (line, result) in enumerate(zip(window, results, strict=True), done + 1):
                warnings.check(number, line, result)
                yield result.translations
            done, size = done + len(window), min(8 * size, _LARGEST_WINDOW)
        warnings.finish()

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


def _check_iterable(lines: Iterable[str], name: str) -> None:
    if isinstance(lines, str | bytes) or not isinstance(lines, Iterable):
        raise InputError(f"{name} must be a list of strings, not one {type(lines).__name__}")


def _checked(lines: Iterable[str], name: str, first: int = 0) -> list[str]:
    _check_iterable(lines, name)
    listed = list(lines)
    for index, line in enumerate(listed, first):
        if not isinstance(line, str):
            raise InputError(f"{name}[{index}] is a {type(line).__name__}, not a string")
        if len(line) > MAX_LINE_CHARS:
            raise InputError(f"{name}[{index}] is longer than the limit of {MAX_LINE_CHARS:,} characters")
    return listed
