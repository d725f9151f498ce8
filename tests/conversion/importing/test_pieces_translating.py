"""What `Translator` does with an imported model's codecs. The weights are random."""

from unittest import mock

import pytest
import torch

from aan_plugin import Translator
from aan_plugin.conversion.importing.importer import import_model
from aan_plugin.engine.engine import Engine
from tests.conversion.importing import tokenisers

transformers = pytest.importorskip("transformers")

_SIZES = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16}


@pytest.fixture(scope="module", params=["marian", "bart", "fsmt"])  # one of each codec
def case(request, tmp_path_factory):
    kind, folder = request.param, tmp_path_factory.mktemp("model")
    theirs = tokenisers.build(kind, folder / "theirs")
    source, target = tokenisers.vocabulary_sizes(theirs)
    sizes = {"src_vocab_size": source, "tgt_vocab_size": target} if kind == "fsmt" else {"vocab_size": source}
    ids = {"pad_token_id": theirs.pad_token_id, "eos_token_id": 0 if kind == "marian" else 2}
    ids |= {"forced_eos_token_id": None, "decoder_start_token_id": theirs.pad_token_id if kind == "marian" else 2}
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, init_std=0.5, **_SIZES, **sizes, **ids)
    transformers.AutoModelForSeq2SeqLM.from_config(config).save_pretrained(folder / "theirs")
    import_model(str(folder / "theirs"), folder / "ours", ("en", "de"), "fp32")
    return kind, Translator.load(folder / "ours", "cpu", "fp32", 1), theirs


def test_spans_are_carried_over(case):
    kind, translator, _ = case
    line = "The <b>old dog</b> sees {name} near https://example.org/a with 犬 today."
    (translation,) = translator.translate([line], beam=2, max_len_a=0, max_len_b=12)
    unknown = [] if kind == "bart" else ["犬"]
    for span in ("<b>", "</b>", "{name}", "https://example.org/a", *unknown):
        assert translation.count(span) == 1, translation
    assert translation.index("<b>") < translation.index("</b>")


def test_without_carrying_nothing_is_respelt(case):
    _, translator, theirs = case
    line = "The “naïve” teacher’s qwxz – 犬"
    with mock.patch.object(Engine, "search", autospec=True, side_effect=Engine.search) as search:
        translator.translate([line], max_len_a=0, max_len_b=3, carry=False)
    (request,) = search.call_args.args[1]
    ours = [translator._model.source.symbols[i] for i in request.source]
    expected = theirs(line).input_ids
    pieces = {row: piece for piece, row in theirs.get_vocab().items()}
    assert [piece.removesuffix("@@") for piece in ours] == [pieces[row].removesuffix("</w>") for row in expected]
