"""Small seeded models of every family, built and saved by transformers, each with a tokeniser of whole words."""

import json
import shutil
from typing import NamedTuple

import torch
import transformers

from tests.helpers import FORMAT_1

WORDS = [f"w{number}" for number in range(26)]
FAIRSEQ = ["<s>", "<pad>", "</s>", "<unk>", *WORDS]
MARIAN = ["</s>", "<unk>", *WORDS, "<pad>"]
T5 = ["<pad>", "</s>", "<unk>", *WORDS]

_SIZES = {"d_model": 24, "max_position_embeddings": 40, "encoder_layers": 2, "decoder_layers": 1}
_SIZES |= {"encoder_ffn_dim": 33, "decoder_ffn_dim": 20, "encoder_attention_heads": 2, "decoder_attention_heads": 3}
_MARIAN = _SIZES | {"activation_function": "swish", "scale_embedding": True}
_T5 = {"d_model": 24, "d_ff": 33, "num_heads": 2, "d_kv": 12, "num_layers": 2}
_T5 |= {"relative_attention_num_buckets": 8, "relative_attention_max_distance": 7, "decoder_start_token_id": 0}
_FLAN = _T5 | {"feed_forward_proj": "gated-gelu", "d_kv": 7, "num_decoder_layers": 1, "tie_word_embeddings": False}
_SPACES = {"type": "WordPiece", "prefix": "##", "cleanup": False}
TASKS = {
    "translation_en_to_de": {"prefix": "w1 w2 ", "num_beams": 3, "max_length": 12, "early_stopping": True},
    "translation_en_to_fr": {"prefix": "w1 w3 ", "num_beams": 2, "max_length": 12, "early_stopping": True},
}


class Case(NamedTuple):
    """``pieces`` are by the model's row. ``source`` and ``opening`` frame a sentence from en to de."""

    model_type: str
    config: dict
    pieces: list
    source: str
    opening: str
    target_pieces: list | None = None


def _marian(pieces):
    return _MARIAN | {"pad_token_id": pieces.index("<pad>"), "decoder_start_token_id": pieces.index("<pad>")}


_OTHER_MARIAN = ["</s>", "<unk>", *WORDS[::-1], "<pad>", "x", "y"]
CASES = {
    "marian": Case("marian", _marian(MARIAN), MARIAN, "{} </s>", "<pad>"),
    "marian-separate": Case(
        "marian",
        _marian(MARIAN) | {"share_encoder_decoder_embeddings": False, "decoder_vocab_size": len(_OTHER_MARIAN)},
        *(MARIAN, "{} </s>", "<pad>", _OTHER_MARIAN),
    ),
    "m2m100": Case("m2m_100", _SIZES, [*FAIRSEQ, "__en__", "__de__"], "__en__ {} </s>", "</s> __de__"),
    "bart": Case("bart", _SIZES, FAIRSEQ, "<s> {} </s>", "</s> <s>"),
    "mbart": Case("mbart", _SIZES | {"scale_embedding": True}, [*FAIRSEQ, "en_XX", "de_DE"], "{} </s> en_XX", "de_DE"),
    "fsmt": Case("fsmt", _SIZES, FAIRSEQ, "{} </s>", "</s>"),
    "t5": Case("t5", _T5 | {"task_specific_params": TASKS}, T5, "w1 w2 {} </s>", "<pad>"),
    "madlad": Case("t5", _FLAN, [*T5, "<2de>", "<2fr>"], "<2de> {} </s>", "<pad>"),
}
# With these, outputs depend on the source and end at several lengths.
_SEEDS = {"marian": 3, "marian-separate": 0, "m2m100": 6, "bart": 5, "mbart": 5, "fsmt": 3, "t5": 1, "madlad": 4}


def build(name):
    """No weight is left at 0 or 1."""
    case = CASES[name]
    size = len(case.pieces)
    sizes = {"src_vocab_size": size, "tgt_vocab_size": size} if name == "fsmt" else {"vocab_size": size}
    config = transformers.AutoConfig.for_model(case.model_type, **case.config, **sizes)
    model = transformers.AutoModelForSeq2SeqLM.from_config(config).eval()
    if name == "madlad":
        model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone())
    generator = torch.Generator().manual_seed(_SEEDS[name])
    for key, weight in model.state_dict().items():
        if "embed_positions" not in key or case.model_type != "marian":
            noise = torch.randn(weight.shape, generator=generator)
            weight.copy_(_scaled(key, noise))
    if name == "bart":
        model.generation_config.forced_bos_token_id = 0
    return model


def _scaled(key, noise):
    if "norm" in key and key.endswith("weight"):
        return noise.sign() + 0.2 * noise  # with positive gains, a tied model would repeat its input
    if "relative_attention_bias" in key or "embed_positions" in key:
        return noise
    return noise * (0.1 if noise.dim() == 1 else 0.3)


def save(model, name, folder, **options):
    model.save_pretrained(folder, **options)
    case = CASES[name]
    rows = {piece: row for row, piece in enumerate(case.pieces)}
    if case.target_pieces:
        for side in ("source", "target"):
            shutil.copyfile(FORMAT_1 / "data" / "spm.model", folder / f"{side}.spm")
        write_json(folder / "vocab.json", rows)
        write_json(folder / "target_vocab.json", {piece: row for row, piece in enumerate(case.target_pieces)})
        write_json(folder / "tokenizer_config.json", {"separate_vocabs": True})
        return folder
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    added = [
        {"id": row, "content": piece, "special": True, **flags} for piece, row in rows.items() if piece not in WORDS
    ]
    words = {"type": "WordLevel", "vocab": rows, "unk_token": "<unk>"}
    tokenizer = {"model": words, "added_tokens": added, "pre_tokenizer": {"type": "WhitespaceSplit"}}
    write_json(folder / "tokenizer.json", tokenizer | {"decoder": _SPACES})
    return folder


def write_json(path, values):
    path.write_text(json.dumps(values))


def edit_json(path, **changes):
    write_json(path, json.loads(path.read_text()) | changes)
