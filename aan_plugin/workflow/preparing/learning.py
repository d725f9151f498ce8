"""Learning subword models. The same text always gives the same bytes."""

import contextlib
import io
from collections import Counter
from collections.abc import Sequence

from aan_plugin.errors import InputError
from aan_plugin.text.reserved import RESERVED
from aan_plugin.text.vocabulary import BOS, EOS, PAD, UNK

_USUAL_SIZE, _SMALLEST_SIZE = 32_000, 256
_CHARACTERS_PER_PIECE = 1000  # of text, so that most pieces are seen often enough to be learnt
_FIXED_PIECES = 256 + len(RESERVED)  # a piece for each byte, and the reserved symbols
_ROOM_TO_LEARN = 1000


def fitting_size(characters: int) -> int:
    """The default vocabulary size for this much training text."""
    return min(_USUAL_SIZE, max(_SMALLEST_SIZE, characters // _CHARACTERS_PER_PIECE // 8 * 8))


def learn_sentencepiece(lines: Sequence[str], size: int, exact: bool) -> bytes:
    """A BPE model of at most ``size`` pieces. Unless ``exact``, the size grows to hold the alphabet.

    The fixed pieces come on top of a size so small that they would crowd out what is learnt.
    """
    import sentencepiece

    alphabet: set[str] = set()
    for line in lines:
        alphabet.update(line)
    if not exact:
        size = max(size, min(_USUAL_SIZE, 2 * len(alphabet) + 8))
    total = size if size - _FIXED_PIECES >= max(_ROOM_TO_LEARN, 2 * len(alphabet) + 8) else size + _FIXED_PIECES
    most = _FIXED_PIECES + _ROOM_TO_LEARN + len(alphabet) + sum(map(len, lines))  # each merge uses up a character
    model = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(lines),
            model_writer=model,
            model_type="bpe",
            vocab_size=min(total, most),
            byte_fallback=True,
            user_defined_symbols=list(RESERVED),
            hard_vocab_limit=False,
            character_coverage=1.0 if 2 * len(alphabet) < size else 0.9995,
            normalization_rule_name="identity",  # the text is clean, and NFKC would change what translations can say
            max_sentence_length=1 << 15,
            num_threads=16,  # recorded in the model, so it must not follow the machine
            minloglevel=2,
            bos_id=BOS,
            pad_id=PAD,
            eos_id=EOS,
            unk_id=UNK,
        )
    except RuntimeError as error:
        if "required_chars" in str(error):
            raise InputError(f"--vocab-size {size} is too small for the text's {len(alphabet)} characters") from None
        raise InputError(f"sentencepiece cannot learn from this text: {error}") from None
    return model.getvalue()


def learn_bpe(words: Counter[str], merges: int) -> bytes:
    """subword-nmt's codes for these token counts."""
    from subword_nmt.learn_bpe import learn_bpe as learn

    codes = io.StringIO()
    merges = min(merges, sum(map(len, words)))
    if any(len(word) > 1 for word in words):
        with contextlib.redirect_stderr(io.StringIO()):
            learn([f"{word} {count}" for word, count in sorted(words.items())], codes, merges, is_dict=True)
    if codes.getvalue().count("\n") < 2:
        raise InputError("the training text is too small to learn BPE from: no pair of letters comes twice")
    return codes.getvalue().encode()
