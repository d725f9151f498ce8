"""The model folder: its files, its format version and its checksums. See docs/formats.md. Imports no torch."""

import hashlib
import json
import os
import shlex
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import safetensors.numpy

from aan_plugin.engine.rounding import Rounding
from aan_plugin.engine.selector import Selector
from aan_plugin.engine.spec import PAD, ModelSpec
from aan_plugin.errors import InputError
from aan_plugin.files import StrPath, sha256
from aan_plugin.formats.tensors import StoredWeights
from aan_plugin.text.conventions import LANGUAGE_TAG, Conventions
from aan_plugin.text.directions import Directions
from aan_plugin.text.framing import Framing
from aan_plugin.text.subwords import (
    BPE_FILE,
    IMPORTED_FILES,
    SPM_FILE,
    TARGET_BPE_FILE,
    TARGET_SPM_FILE,
    Codec,
    is_bpe_file,
    load_codec,
)
from aan_plugin.text.vocabulary import Vocabulary

FORMAT = 3
CONFIG = "config.json"
WEIGHTS = "weights.safetensors"
SHORTLIST = "shortlist.safetensors"
SELECTOR = "screen.safetensors"
ROUNDING = "rounding.safetensors"
DICTIONARIES = ("dict.source.txt", "dict.target.txt")
SUBWORD_MODELS = (SPM_FILE, BPE_FILE, TARGET_SPM_FILE, TARGET_BPE_FILE, *IMPORTED_FILES)
FILES = (CONFIG, WEIGHTS, SHORTLIST, SELECTOR, ROUNDING, *DICTIONARIES, *SUBWORD_MODELS)

NEVER = -1e4  # the output bias of a piece that a model lacks: nothing in a softmax, and finite in fp16

_SELECTOR_ARRAYS = ("mean", "down", "up", "bias")
_SIDES = ("source", "target")
_OUTPUT_BIAS = "decoder.output_projection.bias"


class TextProcessing(NamedTuple):
    """How one side's text becomes pieces. ``subwords`` names a file. Without ``conventions``, the dictionary tells."""

    subwords: str
    conventions: Conventions | None


class Defaults(NamedTuple):
    """The model's own search options, for a user who gives none. None leaves ours.

    ``min_len`` and ``max_len`` count a translation's own pieces: not the start, the forced pieces or EOS.
    In place of ``max_len``, the limit may be ``max_len_a`` x the source's pieces + ``max_len_b``.
    """

    beam: int | None = None
    lenpen: float | None = None
    no_repeat_ngram_size: int | None = None
    min_len: int | None = None
    max_len: int | None = None
    max_len_a: float | None = None
    max_len_b: int | None = None


class Provenance(NamedTuple):
    """The model that was imported. ``revision`` is its commit on the Hugging Face Hub."""

    name: str
    licence: str | None = None
    revision: str | None = None


class SelectorRecord(NamedTuple):
    """The direction that the folder's selector was learnt in, and the limits of its picks (see `Selector`)."""

    source: str
    target: str
    most: int
    margin: float

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "SelectorRecord":
        return cls(*(stored[name] for name in cls._fields))


@dataclass(frozen=True)
class ModelFolder:
    """A folder's config.

    Attributes:
        langs: the default direction. A multilingual model may have "" for either side.
        tied: the name of each weight that is not stored, and that of its stored twin.
        split: the default of `aan translate --split`.
        translates: False for a model that does another job, such as a summariser or a parser.
        job: the digest of the job that wrote it; see replacing.py.
    """

    path: Path
    langs: tuple[str, str]
    spec: ModelSpec
    tied: dict[str, str]
    files: dict[str, str]
    checksum: str
    split: str
    text: tuple[TextProcessing, ...]
    framing: Framing
    defaults: Defaults
    origin: Provenance | None
    selector: SelectorRecord | None = None
    translates: bool = True
    job: str | None = None

    @classmethod
    def open(cls, path: StrPath) -> "ModelFolder":
        """Read and check the config alone."""
        path, file = Path(path), Path(path, CONFIG)
        if not file.is_file():
            found = f"it has no {CONFIG}" if path.is_dir() else "it is a file" if path.exists() else "it does not exist"
            makers = "`aan export` makes one from a checkpoint, and `aan import` from a Hugging Face name or folder"
            raise InputError(f"{path} is not a model folder: {found}. {makers}")
        try:
            config = json.loads(file.read_bytes())
            if "format" not in config and {"model_type", "architectures"} & config.keys():
                cure = f"`aan import {shlex.quote(str(path))} -o MODEL` makes a model folder from it"
                raise InputError(f"{path} is a Hugging Face folder; {cure}")
            if config["format"] > FORMAT:
                raise InputError(
                    f"{file} has format {config['format']}, newer than this release's {FORMAT}; upgrade aan-plugin"
                )
            if config.pop("checksum") != (checksum := _digest(config)):
                raise InputError(f"{file} is damaged or was edited: it does not match its checksum")
            files, langs, text = config["files"], (config["source_lang"], config["target_lang"]), _read_text(config)
            if not {WEIGHTS, *DICTIONARIES, *(side.subwords for side in text)} <= files.keys() <= set(FILES):
                raise KeyError("files")
            spec, split = ModelSpec.from_dict(config["model"]), config.get("split", "sentences")
            framing = Framing.from_dict(config["framing"]) if "framing" in config else Framing()
            defaults = Defaults(**config.get("defaults", {}))
            origin = Provenance(**config["origin"], revision=config.get("revision")) if "origin" in config else None
            selector = SelectorRecord.from_dict(config["screen"]) if SELECTOR in files else None
            tied, translates = config["tied"], config.get("translates")
            if translates is None:
                translates = not evidence_against_translating(langs, framing)
                split = split if translates else "none"
            optional = origin, selector, translates, config.get("job")
            return cls(path, langs, spec, tied, files, checksum, split, text, framing, defaults, *optional)
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{file} is damaged, or is not the config of an AAN model folder ({error})") from None

    @property
    def directions(self) -> Directions:
        return Directions(self.framing, self.langs)

    def load_weights(self) -> Mapping[str, np.ndarray]:
        """Each is read when it is asked for. Marian's padding piece gets no probability, whatever bias is stored."""
        stored = StoredWeights(self.path / WEIGHTS, self.tied)
        if not (self._is_marian and _OUTPUT_BIAS in stored):
            return stored
        bias = stored[_OUTPUT_BIAS]
        bias[PAD] = NEVER
        return ChainMap({_OUTPUT_BIAS: bias}, cast(dict[str, np.ndarray], stored))

    @property
    def _is_marian(self) -> bool:
        """Of the imported families, only Marian and T5 start from the padding piece, and only T5 has RMS norms."""
        return self.origin is not None and self.framing.target[0] == "<pad>" and not self.spec.rms_norm

    def load_vocabularies(self) -> tuple[Vocabulary, Vocabulary]:
        source = self._load_vocabulary(DICTIONARIES[0])
        is_joint = self.files[DICTIONARIES[0]] == self.files[DICTIONARIES[1]]
        return source, source if is_joint else self._load_vocabulary(DICTIONARIES[1])

    def _load_vocabulary(self, name: str) -> Vocabulary:
        """A dictionary may hold the tags of more languages than the model was trained on."""
        vocabulary = Vocabulary.load(self.path / name)
        if tags := self.framing.tags:
            vocabulary.reserve({*tags, *filter(LANGUAGE_TAG.fullmatch, vocabulary.symbols)})
        return vocabulary

    def load_codecs(self, vocabularies: Sequence[Vocabulary]) -> list[Codec]:
        @cache  # a joint dictionary is judged once
        def inferred(vocabulary: Vocabulary, subwords: str) -> Conventions:
            return Conventions.infer(vocabulary.usage, is_bpe_file(subwords))

        codecs = []
        for lang, text, vocabulary in zip(self.langs, self.text, vocabularies, strict=True):
            conventions = text.conventions or inferred(vocabulary, text.subwords)
            codecs.append(load_codec(self.path / text.subwords, lang, vocabulary, conventions))
        return codecs

    def load_selector(self) -> Selector | None:
        if self.selector is None:
            return None
        stored = safetensors.numpy.load((self.path / SELECTOR).read_bytes())
        arrays = {name: array.astype(np.float32) for name, array in stored.items()}
        rounded = safetensors.numpy.load((self.path / ROUNDING).read_bytes()) if ROUNDING in self.files else {}
        most, margin = self.selector.most, self.selector.margin
        return Selector(**arrays, most=most, margin=margin, rounding=Rounding.from_arrays(rounded))

    @contextmanager
    def reading(self) -> Iterator[Callable[[], None]]:
        """Vouch for what the block reads from the folder.

        The checksums are checked in the background: the function that this yields waits for them. Until then, what
        the block reads may be damaged, and a wrong checksum is reported in place of the error that follows from it.
        At the end, a file that was written or replaced since they began is an error.
        """
        stamps = {name: _stamp(self.path / name) for name in self.files}
        verified = self.start_verifying()
        try:
            yield verified
        except Exception:
            verified()
            raise
        else:
            verified()
        finally:  # after a failure too, which a change would explain
            for name, stamp in stamps.items():
                if _stamp(self.path / name) != stamp:
                    raise InputError(f"{self.path / name} changed while the model was loading; try again") from None

    def start_verifying(self) -> Callable[[], None]:
        """Check the files in the background. The returned function waits, and raises if one is wrong."""
        pool = ThreadPoolExecutor(1)
        future = pool.submit(self._verify)
        pool.shutdown(wait=False)
        return future.result

    def _verify(self) -> None:
        for name, digest in self.files.items():
            if not (self.path / name).is_file():
                raise InputError(f"{self.path / name} is missing; copy or export the model folder again")
            if sha256(self.path / name) != digest:
                raise InputError(f"{self.path / name} is damaged or from another model: it does not match its checksum")


def evidence_against_translating(langs: tuple[str, str], framing: Framing) -> str | None:
    """Why a model's languages show that it has another job, if they do."""
    if not Directions(framing, langs).names_target:
        return "it names no target language"
    if langs[0] and langs[0] == langs[1]:
        return "its source and target language are the same"
    return None


def seal(
    folder: Path,
    langs: tuple[str, str],
    spec: ModelSpec,
    tied: dict[str, str],
    split: str,
    text: Sequence[TextProcessing] = (),
    *,
    framing: Framing | None = None,
    defaults: Defaults | None = None,
    origin: Provenance | None = None,
    translates: bool = True,
    job: str | None = None,
) -> None:
    """Write the config of a folder that holds all its other files."""
    files = {file.name: sha256(file) for file in sorted(folder.iterdir()) if file.name != CONFIG}
    config: dict[str, Any] = {
        "format": _oldest_format(spec, translates, defaults or Defaults()),
        "source_lang": langs[0],
        "target_lang": langs[1],
        "model": spec.to_dict(),
        "tied": tied,
        "translates": translates,
        "split": split,
        "text": {
            side: {"subwords": subwords, **(asdict(conventions) if conventions else {})}
            for side, (subwords, conventions) in zip(_SIDES, text or _plain_text(files), strict=True)
        },
        "files": files,
    }
    if framing:
        config["framing"] = framing.to_dict()
    if defaults and defaults != Defaults():
        config["defaults"] = {name: value for name, value in defaults._asdict().items() if value is not None}
    if origin:
        config["origin"] = {"name": origin.name, "licence": origin.licence}
    if origin and origin.revision:  # a reader of format 2 skips an unknown key here, but not inside "origin"
        config["revision"] = origin.revision
    if job:
        config["job"] = job
    _write_config(folder, config)


def add_selector(folder: Path, selector: Selector, langs: tuple[str, str]) -> None:
    """Add a selector, learnt in the direction ``langs``, to a sealed folder that is still a draft."""
    config = json.loads((folder / CONFIG).read_bytes())
    del config["checksum"]
    stored = selector._replace(up=selector.up.astype(np.float16))
    files = {SELECTOR: {name: getattr(stored, name) for name in _SELECTOR_ARRAYS}}
    if rounded := selector.rounding.to_arrays():
        files[ROUNDING], config["format"] = rounded, FORMAT  # an older reader takes an unknown file for damage
    for file, arrays in files.items():
        contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        (folder / file).write_bytes(safetensors.numpy.save(contiguous))
        config["files"][file] = sha256(folder / file)
    config["screen"] = SelectorRecord(*langs, selector.most, selector.margin)._asdict()
    _write_config(folder, config)


def _oldest_format(spec: ModelSpec, translates: bool, defaults: Defaults) -> int:
    """A reader of format 2 takes every model to translate, and an unknown default or size for damage."""
    fits_format_2 = translates and defaults.max_len_a is None and defaults.max_len_b is None
    return 2 if fits_format_2 and not spec.is_pruned and not spec.lag else 3


def _write_config(folder: Path, config: dict[str, Any]) -> None:
    (folder / CONFIG).write_text(json.dumps({**config, "checksum": _digest(config)}, indent=2) + "\n")


def _read_text(config: dict[str, Any]) -> tuple[TextProcessing, ...]:
    if config["format"] == 1:
        return _plain_text(config["files"])
    sides = (dict(config["text"][side]) for side in _SIDES)
    return tuple(TextProcessing(side.pop("subwords"), Conventions(**side) if side else None) for side in sides)


def _plain_text(files: dict[str, str]) -> tuple[TextProcessing, ...]:
    return (TextProcessing(BPE_FILE if BPE_FILE in files else SPM_FILE, None),) * 2


def _stamp(path: Path) -> tuple[int, ...] | None:
    """Any write changes it, even one that restores the size and the modification time."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _digest(config: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(config, sort_keys=True).encode()).hexdigest()
