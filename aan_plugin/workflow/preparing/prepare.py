"""From parallel text to a fairseq data folder. The text is streamed: only a sample and the held-out sets are held."""

import itertools
import logging
import random
import shutil
from array import array
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from aan_plugin.errors import InputError
from aan_plugin.formats import datasets
from aan_plugin.text import reserved
from aan_plugin.text.subwords import BPE_FILE, SPM_FILE, SentencePiece, find_subword_model
from aan_plugin.text.vocabulary import EOS, UNK, Vocabulary
from aan_plugin.workers import available_cores, ordered_map
from aan_plugin.workflow.preparing import corpus, learning, placeholders
from aan_plugin.workflow.preparing.data_folder import DataFolder
from aan_plugin.workflow.preparing.segmenting import Chunk, LengthLimits, Pairs, SegmentedSide, Segmenter, Tokeniser

logger = logging.getLogger(__name__)

REASONS = {"empty": "with an empty side", "too_long": "over --max-length", "ratio": "over --max-ratio"}
_CURES = {"too_long": "raise --max-length", "ratio": "raise --max-ratio, or turn it off with --max-ratio inf"}

_CHUNK_PAIRS = 5000
_SAMPLE_CHARACTERS = 100_000_000  # what sentencepiece learns from; this bounds its memory
_LONGEST_PIECE = 32  # characters, generously: a line that is longer than max_length of these cannot pass
_USUAL_POSITIONS = 1024
_MOST_UNKNOWN = 0.01  # of a side's pieces, without a warning
_USUAL_PAIRS = 20_000  # short pairs, whose words tell a long sentence from junk


@dataclass(frozen=True)
class Preparation:
    """The flags of `aan prepare`."""

    langs: tuple[str, str]
    train: Sequence[str]
    held_out: dict[str, Sequence[str]]
    limits: LengthLimits
    subwords: str = "sentencepiece"
    vocab_size: int | None = None
    separate_vocabularies: bool = False
    train_tokenized: bool = False
    like: str | None = None
    encoding: str | None = None
    columns: tuple[int, int] | None = None
    placeholders: bool = True
    workers: int = 1


def prepare(job: Preparation, output: str) -> dict[str, Any]:
    """Write all of the folder's files or none, and return its record."""
    corpora = [corpus.locate(prefix, *job.langs) for prefix in itertools.chain(job.train, *job.held_out.values())]
    if job.columns and not any(map(corpus.is_table, corpora)):
        raise InputError("--columns picks the columns of a .tsv file, but no corpus is one")
    folder = DataFolder(output, job.langs, ["train", *job.held_out], [path for paths in corpora for path in paths])
    with folder.draft() as draft:
        folder.record.update(_Builder(job, draft).build())
    return folder.record


class _Builder:
    def __init__(self, job: Preparation, folder: Path) -> None:
        self.job, self.folder, self.scratch = job, folder, folder / "scratch"
        self.spool = self.scratch / "pairs"  # tab-separated, which is safe: cleaned text has no tab
        self.dropped: Counter[str] = Counter(dict.fromkeys(REASONS, 0))
        self.overlap: Counter[str] = Counter()
        self.pairs = self.characters = self.placeholders = self.copies = self.duplicates = 0

    def build(self) -> dict[str, Any]:
        job = self.job
        self.scratch.mkdir()
        held_out = {
            split: [pair for prefix in prefixes for pair in self._read_held_out(prefix)]
            for split, prefixes in job.held_out.items()
        }
        given = [Vocabulary.load(Path(job.like, f"dict.{lang}.txt")) for lang in job.langs] if job.like else None
        self._spool_training_text(held_out)
        model = self._subword_model()
        segmenter = partial(Segmenter, str(model), job.langs)
        teach = job.placeholders and (not given or reserved.trained_symbols(*given))
        share = placeholders.share_for(self.pairs) if teach else 0.0
        chunks = self._map(partial(segmenter, given, job.limits, job.train_tokenized, share), "segmenting")
        splits = {"train": self._collect("train", chunks)}
        self._report(kept := splits["train"][0].sentences)
        vocabularies = given or self._vocabularies(model, splits["train"])
        for split, pairs in held_out.items():
            splits[split] = self._collect(split, [segmenter(vocabularies)(pairs)])
        for lang, vocabulary in zip(job.langs, vocabularies, strict=True):
            vocabulary.save(self.folder / f"dict.{lang}.txt")
        for split, sides in splits.items():
            for lang, side, vocabulary in zip(job.langs, sides, vocabularies, strict=True):
                lengths = side.finish(f"{self.folder}/{split}.{'-'.join(job.langs)}.{lang}", vocabulary)
                if split != "train" and lengths.max() > _USUAL_POSITIONS:
                    message = "%s.%s, line %d: %d pieces, which fairseq refuses unless you raise --max-*-positions"
                    logger.warning(message, split, lang, lengths.argmax() + 1, lengths.max())
        unknown = {split: self._report_unknown(split, sides, vocabularies) for split, sides in splits.items()}
        shutil.rmtree(self.scratch)
        return {
            "subwords": model.name,
            "train_tokenized": job.train_tokenized,
            "vocabulary": [len(vocabulary) for vocabulary in vocabularies],
            "pairs": {"train": kept, **{split: len(pairs) for split, pairs in held_out.items()}},
            "dropped": dict(self.dropped),
            "copies": self.copies,
            "duplicates": self.duplicates,
            "unknown": unknown,
            "stand_ins": self.placeholders,
            "overlap": {split: self.overlap[split] for split in held_out},
        }

    def _read(self, prefix: str) -> Iterator[tuple[str, str]]:
        return corpus.read_pairs(prefix, *self.job.langs, self.job.encoding, self.job.columns)

    def _read_held_out(self, prefix: str) -> Pairs:
        pairs: Pairs = list(self._read(prefix))
        if not pairs:
            raise InputError(f"{' and '.join(corpus.locate(prefix, *self.job.langs))}: no lines")
        return pairs

    def _spool_training_text(self, held_out: dict[str, Pairs]) -> None:
        unseen = {split: Counter(pair[0] for pair in pairs) for split, pairs in held_out.items()}
        watched = {source for sources in unseen.values() for source in sources}
        longest = _LONGEST_PIECE * self.job.limits.max_length
        pairs = (pair for prefix in self.job.train for pair in self._read(prefix))
        hashes = array("q")  # 8 bytes a pair, where a set would take ten times that
        with open(self.spool, "w", encoding="utf-8", newline="\n") as spool:
            for source, target in _progress(pairs, "reading"):
                if not source or not target or len(source) > longest or len(target) > longest:
                    self.dropped["too_long" if source and target else "empty"] += 1
                    continue
                if source in watched:
                    self.overlap.update({split: sources.pop(source, 0) for split, sources in unseen.items()})
                spool.write(f"{source}\t{target}\n")
                self.pairs += 1
                self.characters += len(source) + len(target)
                self.copies += source == target
                hashes.append(hash((source, target)))
        self.duplicates = _count_repeats(hashes)
        if self.copies or self.duplicates:
            message = (
                "of the %d training pairs, %d have a target that copies the source, and %d duplicate an earlier pair"
            )
            logger.warning(f"{message}; neither is a reason to drop one", self.pairs, self.copies, self.duplicates)
        for split, count in (+self.overlap).items():
            logger.warning(
                "%d of the %d %s sentences are also in the training text", count, len(held_out[split]), split
            )
        if not self.pairs:
            self._report(0)

    def _rows(self) -> Iterator[tuple[str, ...]]:
        with open(self.spool, encoding="utf-8", newline="\n") as spool:
            yield from (tuple(line[:-1].split("\t")) for line in spool)

    def _map(self, maker: Callable[[], Any], label: str) -> Iterator[Any]:
        rows = iter(_progress(self._rows(), label, self.pairs))
        workers = min(self.job.workers, available_cores(), 1 + self.pairs // (2 * _CHUNK_PAIRS))
        return ordered_map([maker] * workers, iter(lambda: list(itertools.islice(rows, _CHUNK_PAIRS)), []))

    def _subword_model(self) -> Path:
        job = self.job
        if job.like:
            if (found := find_subword_model(job.like)) is None:
                raise InputError(f"--like {job.like}: it has no {SPM_FILE} or {BPE_FILE}")
            return Path(shutil.copyfile(found, self.folder / found.name))
        junk = self._likely_dropped()
        characters = self.characters - sum(junk.values())
        size = job.vocab_size or learning.fitting_size(characters)
        if job.subwords == "bpe":
            words = self._tokenise(junk)
            logger.info("learning up to %d BPE merges", size)
            path, model = self.folder / BPE_FILE, learning.learn_bpe(words, size)
        else:
            logger.info("learning up to %d sentencepiece pieces", size)
            draw, share = random.Random(0).random, _SAMPLE_CHARACTERS / characters
            sample = [text for i, row in enumerate(self._rows()) if i not in junk and draw() < share for text in row]
            path, model = self.folder / SPM_FILE, learning.learn_sentencepiece(sample, size, bool(job.vocab_size))
        path.write_bytes(model)
        return path

    def _likely_dropped(self) -> dict[int, int]:
        """The rows to learn no subwords from, with their lengths. A few lines of junk would take most of the merges."""
        limits = self.job.limits
        short = (row for row in self._rows() if max(map(len, row)) <= limits.max_length)
        words = {word for row in itertools.islice(short, _USUAL_PAIRS) for text in row for word in text.split()}
        junk = {
            number: len(source) + len(target)
            for number, (source, target) in enumerate(self._rows())
            if limits.likely_fault(source, target, words)
        }
        return junk if len(junk) < 0.9 * self.pairs else {}  # then the guess does not suit this text

    def _tokenise(self, junk: Container[int]) -> Counter[str]:
        """Add the tokens to the spool, and count those that are not in `junk`."""
        words: Counter[str] = Counter()
        numbers = itertools.count()
        with open(self.scratch / "tokens", "w", encoding="utf-8", newline="\n") as spool:
            for rows, counts in self._map(partial(Tokeniser, self.job.langs, self.job.train_tokenized), "tokenising"):
                spool.writelines("\t".join(row) + "\n" for row in rows)
                words.update(counts)
                words.subtract(word for row in rows if next(numbers) in junk for word in " ".join(row[2:]).split())
        (self.scratch / "tokens").replace(self.spool)
        return +words

    def _collect(self, split: str, chunks: Iterable[Chunk]) -> list["_SideWriter"]:
        writers = [_SideWriter(self.scratch / f"{split}.{lang}") for lang in self.job.langs]
        for chunk in chunks:
            self.dropped.update(chunk.dropped)
            self.placeholders += chunk.placeholders
            for lang, writer, text, side in zip(self.job.langs, writers, chunk.texts, chunk.sides, strict=True):
                writer.add(side)
                with open(self.folder / f"{split}.{lang}", "ab") as file:
                    file.write(text.encode())
        return writers

    def _vocabularies(self, model: Path, sides: list["_SideWriter"]) -> list[Vocabulary]:
        """Every piece that sentencepiece can make gets an id, even one that the training text lacks."""
        possible: dict[str, int] = {}
        if model.name == SPM_FILE:
            processor = SentencePiece(model).processor
            possible = {processor.id_to_piece(i): 0 for i in range(len(processor))}
        counts = (
            [side.counts for side in sides]
            if self.job.separate_vocabularies
            else [sides[0].counts + sides[1].counts] * 2
        )
        return [Vocabulary.from_counts({**possible, **found}) for found in counts]

    def _report(self, kept: int) -> None:
        reasons = ", ".join(f"{count} {REASONS[reason]}" for reason, count in self.dropped.items())
        corpora = ", ".join(self.job.train)
        by_flags = Counter({reason: self.dropped[reason] for reason in _CURES})
        if by_flags.total() > kept:
            amount = "most training pairs would be dropped from" if kept else "no training pair is left in"
            cure = _CURES[by_flags.most_common(1)[0][0]]
            raise InputError(
                f"{amount} {corpora}: {reasons}, and {kept} kept. If the two sides do match line for line, {cure}"
            )
        if not kept:
            raise InputError(f"no training pair is left in {corpora}; dropped {reasons}")
        logger.info("kept %d training pairs; dropped %s", kept, reasons)
        if self.placeholders:
            logger.info("%d of them teach the model to copy reserved symbols", self.placeholders)

    def _report_unknown(self, split: str, sides: list["_SideWriter"], vocabularies: list[Vocabulary]) -> list[float]:
        """Return the share of unknown pieces in the source and in the target."""
        shares = [side.unknown_share(vocabulary) for side, vocabulary in zip(sides, vocabularies, strict=True)]
        shown = ", ".join(f"{share:.2%} of {lang}" for lang, share in zip(self.job.langs, shares, strict=True))
        if max(shares) <= _MOST_UNKNOWN:
            logger.info("unknown pieces in %s: %s", split, shown)
        else:
            logger.warning("many unknown pieces in %s: %s; %s", split, shown, self._cause_of_unknown())
        return [round(share, 6) for share in shares]

    def _cause_of_unknown(self) -> str:
        if self.job.like:
            return f"the dictionaries of --like {self.job.like} do not suit this text"
        if self.job.train_tokenized:
            return (
                "with --train-tokenized, the training text must have Moses' tokens and escapes, "
                "and the other splits must be raw text in the same letter case"
            )
        return "it has characters that the training text lacks"


class _SideWriter:
    """Spools ids by order of first sight, since the dictionary's order is known only at the end."""

    def __init__(self, path: Path) -> None:
        self.path, self.sentences = path, 0
        self.counts: Counter[str] = Counter()
        self._numbers: dict[str, int] = {}
        self._lengths: list[np.ndarray] = []

    def add(self, side: SegmentedSide) -> None:
        numbers = np.array([self._numbers.setdefault(piece, len(self._numbers)) for piece in side.symbols], np.int32)
        self.counts.update(dict(zip(side.symbols, np.bincount(side.ids).tolist(), strict=True)))
        with open(self.path, "ab") as file:
            file.write(np.insert(numbers[side.ids], side.lengths.cumsum(), -1).tobytes())  # -1 will index EOS
        self._lengths.append(side.lengths + 1)
        self.sentences += len(side.lengths)

    def unknown_share(self, vocabulary: Vocabulary) -> float:
        ids = vocabulary.encode(self.counts)[:-1]
        unknown = sum(count for count, number in zip(self.counts.values(), ids, strict=True) if number == UNK)
        return unknown / max(1, self.counts.total())

    def finish(self, prefix: str, vocabulary: Vocabulary) -> np.ndarray:
        final = np.array(vocabulary.encode(self._numbers), datasets.id_dtype(len(vocabulary)))
        assert final[-1] == EOS
        with open(self.path, "rb") as spool, open(f"{prefix}.bin", "wb") as file:
            while block := spool.read(1 << 24):
                file.write(final[np.frombuffer(block, np.int32)].tobytes())
        lengths = np.concatenate(self._lengths)
        datasets.write_index(prefix, lengths, final.dtype)
        return lengths


def _count_repeats(hashes: "array[int]") -> int:
    ordered = np.frombuffer(hashes, np.int64)
    ordered.sort()
    return int(np.count_nonzero(ordered[1:] == ordered[:-1]))


def _progress(items: Iterable[Any], label: str, total: int | None = None) -> Iterable[Any]:
    return tqdm(items, label, total, leave=False, unit=" pairs", unit_scale=True, disable=None)
