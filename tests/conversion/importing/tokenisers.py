"""Small tokenisers, trained on the spot and saved as each family's published models have them.

`build("marian", folder)` writes the files and returns transformers' tokeniser for them. Give a model
`vocabulary_sizes(tokeniser)` rows or more, and the tokeniser's `pad_token_id` and `eos_token_id`.
"""

import functools
import io
import json
import random

import sentencepiece

_WORDS = {
    "en": "the a old young quiet dog cat woman child teacher river garden house train sees finds carries paints likes "
    "near under behind with today never slowly London Taxi IBM e-mail well-known don't it's 12 5 30 47 1,000 3.5 "
    'translate English to German: French: Romanian: "yes" (maybe) & 50% $9',
    "de": "der die das alte junge ruhige Hund Katze Frau Kind Lehrerin Fluss Garten Haus Zug sieht findet trägt malt "
    "mag über unter hinter mit heute nie größer schön London Taxi IBM E-Mail Straße 12 5 30 47 1.000 3,5 „ja“ (oder) €",
}
MADLAD_TAGS = ["<2de>", "<2en>", "<2fr_CA>", "<2zh_Hant>"]
MARIAN_TAGS = [">>deu<<", ">>nld<<", ">>ltz_Latn<<"]
NLLB_CODES = ["ace_Arab", "deu_Latn", "eng_Latn", "fra_Latn", "zho_Hans", "zho_Hant"]
# For a T5 model's config.
T5_TASKS = {
    "summarization": {"prefix": "summarize: "},
    "translation_en_to_de": {"prefix": "translate English to German: "},
    "translation_en_to_fr": {"prefix": "translate English to French: "},
}


def sentences(lang, count, seed=0):
    rng, words = random.Random(f"{lang} {seed}"), _WORDS[lang].split()
    lines = (" ".join(rng.choices(words, k=rng.randint(2, 9))) + rng.choice(".,?!") for _ in range(count))
    return [line[0].upper() + line[1:] for line in lines]


def build(kind, folder, **settings):
    """``kind`` is one of KINDS. ``settings`` go into tokenizer_config.json."""
    folder.mkdir(parents=True, exist_ok=True)
    write_json(folder / "tokenizer_config.json", KINDS[kind](folder) | settings)
    return load(folder)


def load(folder):
    import transformers

    name = json.loads((folder / "tokenizer_config.json").read_text())["tokenizer_class"]
    return getattr(transformers, name).from_pretrained(folder)


def vocabulary_sizes(tokeniser):
    """The fewest rows that a model needs for its source and its target."""
    if hasattr(tokeniser, "tgt_vocab_size"):
        return tokeniser.src_vocab_size, tokeniser.tgt_vocab_size
    if getattr(tokeniser, "separate_vocabs", False):
        return len(tokeniser.encoder), len(tokeniser.target_encoder)
    size = 1 + max(*tokeniser.get_vocab().values(), *getattr(tokeniser, "lang_code_to_id", {"": 0}).values())
    return size, size


def write_json(path, value):
    path.write_text(json.dumps(value), "utf-8")


def _corpus(langs):
    return [line for lang in langs.split() for line in sentences(lang, 200)]


@functools.cache
def trained_spm(langs, size, **options):
    """The model's bytes, and its pieces."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(_corpus(langs)),
        model_writer=model,
        vocab_size=size,
        hard_vocab_limit=False,
        character_coverage=1.0,
        num_threads=1,
        minloglevel=2,
        **options,
    )
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return model.getvalue(), [processor.id_to_piece(number) for number in range(len(processor))]


def _numbered(pieces):
    return {piece: number for number, piece in enumerate(dict.fromkeys(pieces))}


def _shuffled(pieces):
    """Without the last few, as a vocabulary lacks the pieces that were rare in training."""
    return random.Random(0).sample(pieces[:-2], len(pieces) - 2)


def _t5(folder):
    (folder / "spiece.model").write_bytes(trained_spm("en de", 150, pad_id=0, eos_id=1, unk_id=2, bos_id=-1)[0])
    return {"tokenizer_class": "T5Tokenizer", "extra_ids": 4}


def _madlad(folder):
    """With T5's special pieces, since transformers takes the third piece for <unk>. The real one's is the first."""
    model, _ = trained_spm(
        "en de", 150, pad_id=0, eos_id=1, unk_id=2, bos_id=-1, user_defined_symbols=",".join(MADLAD_TAGS)
    )
    (folder / "spiece.model").write_bytes(model)
    return {"tokenizer_class": "T5Tokenizer", "extra_ids": 0}


def _marian(folder, tags=(), separate=False):
    (source, source_pieces), (target, target_pieces) = trained_spm("en", 100), trained_spm("de", 100)
    (folder / "source.spm").write_bytes(source)
    (folder / "target.spm").write_bytes(target)
    pieces = source_pieces[3:] if separate else target_pieces[3:] + source_pieces[3:]
    write_json(folder / "vocab.json", _numbered(["</s>", "<unk>", *_shuffled([*tags, *pieces]), "<pad>"]))
    if separate:
        write_json(folder / "target_vocab.json", _numbered(["</s>", "<unk>", *_shuffled(target_pieces[3:]), "<pad>"]))
    langs = {"source_lang": "en", "target_lang": "gmw" if tags else "de"}
    return {"tokenizer_class": "MarianTokenizer", "separate_vocabs": separate, **langs}


def _m2m100(folder):
    model, pieces = trained_spm("en de", 150, model_type="bpe")
    (folder / "sentencepiece.bpe.model").write_bytes(model)
    write_json(folder / "vocab.json", _numbered(["<s>", "<pad>", "</s>", "<unk>", *_shuffled(pieces[3:])]))
    return {"tokenizer_class": "M2M100Tokenizer"}


def _nllb(folder):
    model, pieces = trained_spm("en de", 150, model_type="bpe")
    (folder / "sentencepiece.bpe.model").write_bytes(model)
    rows = enumerate([*NLLB_CODES, "<mask>"], len(pieces) + 1)
    added = {row: {"content": piece, "special": True} for row, piece in rows}
    return {"tokenizer_class": "NllbTokenizer", "additional_special_tokens": NLLB_CODES, "added_tokens_decoder": added}


def _mbart(folder, name):
    (folder / "sentencepiece.bpe.model").write_bytes(trained_spm("en de", 150)[0])
    return {"tokenizer_class": name}


def _bart(folder):
    import tokenizers

    trained = tokenizers.ByteLevelBPETokenizer()
    specials = ["<s>", "<pad>", "</s>", "<unk>"]
    trained.train_from_iterator(_corpus("en de"), vocab_size=350, special_tokens=specials, show_progress=False)
    trained.save_model(str(folder))
    rows = trained.get_vocab()
    write_json(folder / "vocab.json", rows | {"<mask>": len(rows)})
    return {"tokenizer_class": "BartTokenizer"}


@functools.cache
def _fsmt_tables():
    import sacremoses
    from subword_nmt.apply_bpe import BPE
    from subword_nmt.learn_bpe import learn_bpe

    def tokens(lang):
        tokenize = sacremoses.MosesTokenizer(lang).tokenize
        return [tokenize(line, aggressive_dash_splits=True, return_str=True) for line in sentences(lang, 100)]

    sides, codes = [tokens("en"), tokens("de")], io.StringIO()
    learn_bpe(sides[0] + sides[1], codes, 80)
    bpe, vocabularies = BPE(codes), []
    for lines in sides:
        pieces = sorted({piece for line in lines for piece in bpe.segment(line).split()})
        marked = (piece[:-2] if piece.endswith("@@") else piece + "</w>" for piece in pieces)
        vocabularies.append(_numbered(["<s>", "<pad>", "</s>", "<unk>", *marked]))
    return "".join(f"{merge} 9\n" for merge in codes.getvalue().splitlines()[1:]), *vocabularies


def _fsmt(folder):
    merges, source, target = _fsmt_tables()
    (folder / "merges.txt").write_text(merges, "utf-8")
    write_json(folder / "vocab-src.json", source)
    write_json(folder / "vocab-tgt.json", target)
    return {"tokenizer_class": "FSMTTokenizer", "langs": ["en", "de"]}


KINDS = {
    "t5": _t5,
    "madlad": _madlad,
    "marian": _marian,
    "marian-tags": functools.partial(_marian, tags=MARIAN_TAGS),
    "marian-separate": functools.partial(_marian, separate=True),
    "m2m100": _m2m100,
    "nllb": _nllb,
    "mbart25": functools.partial(_mbart, name="MBartTokenizer"),
    "mbart50": functools.partial(_mbart, name="MBart50Tokenizer"),
    "bart": _bart,
    "fsmt": _fsmt,
}
