"""Draws the sentences that a student learns from: OUT/train.source, and a few others as OUT/valid.source.

A sentence's chance goes with its length, since long ones are where a fixed state differs from attention. The draw is a
hash, so a repeated sentence counts once, and a text of any size is read once. Of four times too many, those with the
rarest pieces are kept, since a student forgets the words that it is not shown.
"""

import argparse
import hashlib
import heapq
import math
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path

from aan_plugin.errors import InputError
from aan_plugin.files import atomic_file
from aan_plugin.formats.encoding import Encoding
from aan_plugin.formats.folder import ModelFolder
from aan_plugin.text.pipeline.splitting import split_sentences
from aan_plugin.text.segments import open_segments

_FEWEST = 20
_MOST_HELD_OUT, _HOLD_OUT_EVERY = 100, 10
_CANDIDATES = 4  # for each sentence that is kept
_SENTENCE_COST = 10  # pieces; without it, short sentences with one rare name would win
_LONGEST_SENTENCE = 128  # pieces; a longer one is rarely a sentence


def main(argv: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="sample", description=__doc__)
    parser.add_argument("model")
    parser.add_argument("text")
    parser.add_argument("--sentences", type=int, required=True)
    parser.add_argument("-s", "--source")
    parser.add_argument("-t", "--target")
    parser.add_argument("-o", "--output", type=Path, required=True)
    args = parser.parse_args(argv)

    folder = ModelFolder.open(args.model)
    vocabularies = folder.load_vocabularies()
    encoding = Encoding(folder, vocabularies, folder.load_codecs(vocabularies), args.source, args.target)
    drawn = draw(_sentences(args.text, folder, encoding.langs[0]), _CANDIDATES * args.sentences)
    room = encoding.positions if folder.split == "none" else min(encoding.positions, _LONGEST_SENTENCE)
    fitting = {sentence: ids for sentence in drawn if 1 < len(ids := encoding.source.encode(sentence)) <= room}
    kept = most_varied(fitting, args.sentences)
    if len(kept) < _FEWEST:
        raise InputError(
            f"a student needs at least {_FEWEST} different sentences of up to {room} pieces, "
            f"but only {len(kept)} were drawn from {args.text}"
        )
    held_out = min(_MOST_HELD_OUT, len(kept) // _HOLD_OUT_EVERY)
    args.output.mkdir(parents=True, exist_ok=True)
    for split, sentences in (("valid", kept[:held_out]), ("train", kept[held_out:])):
        with atomic_file(args.output / f"{split}.source", "w") as file:
            file.writelines(f"{sentence}\n" for sentence in sentences)
    left_out = f"{len(drawn) - len(fitting):,} more had no pieces or over {room}"
    print(
        f"drew {len(kept) - held_out:,} sentences to learn from and {held_out} to validate on; {left_out}",
        file=sys.stderr,
    )


def _sentences(path: str, folder: ModelFolder, lang: str) -> Iterator[str]:
    with open_segments(path, None) as reader:
        for line in reader:
            yield from filter(None, map(str.strip, [line] if folder.split == "none" else split_sentences(line, lang)))


def draw(sentences: Iterable[str], count: int) -> list[str]:
    """Up to ``count`` different ones, in a random order (Efraimidis and Spirakis's weighted reservoir)."""
    best: list[tuple[float, str]] = []
    held: set[str] = set()
    for sentence in sentences:
        if sentence not in held:
            held.add(sentence)
            heapq.heappush(best, (math.log(_uniform(sentence, b"draw")) / len(sentence), sentence))
            if len(best) > count:
                held.remove(heapq.heappop(best)[1])
    return sorted(held, key=lambda sentence: _uniform(sentence, b"order"))


def most_varied(pieces: Mapping[str, Sequence[int]], count: int) -> list[str]:
    """The ``count`` sentences whose pieces are rarest among all, in their given order."""
    counts = Counter(chain.from_iterable(pieces.values()))

    def rarity(sentence: str) -> float:
        return sum(counts[piece] ** -0.5 for piece in pieces[sentence]) / (len(pieces[sentence]) + _SENTENCE_COST)

    best = set(heapq.nlargest(count, pieces, rarity))
    return [sentence for sentence in pieces if sentence in best]


def _uniform(text: str, purpose: bytes) -> float:
    """In (0, 1]."""
    digest = hashlib.blake2b(text.encode(), digest_size=8, person=purpose).digest()
    return (int.from_bytes(digest, "big") + 1) / 2**64
