"""Tags, prompts and a folder's defaults reach the engine, and nothing of them reaches the user."""

import json
import pickle
from dataclasses import replace

import pytest

from aan_plugin import InputError, Translator
from aan_plugin.engine.engine import Engine
from aan_plugin.engine.search import Request, SearchOptions
from aan_plugin.formats.folder import Defaults, ModelFolder, seal
from aan_plugin.text.framing import Framing
from aan_plugin.text.subwords import MosesBPE, SentencePiece, in_language
from tests.framed import MADLAD, NLLB, TAGS, framed
from tests.helpers import aan

LINE = "A dog sees a cat."
EN_DE = {"source": "en", "target": "de"}
EN, DE = TAGS["eng_Latn"], TAGS["deu_Latn"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return framed(tmp_path_factory.mktemp("framed") / "model", NLLB)


@pytest.fixture(scope="module")
def translator(folder):
    return Translator.load(folder, "cpu", "fp32")


@pytest.fixture
def searches(monkeypatch):
    """Each request that the engine gets, with its options."""
    seen, search = [], Engine.search

    def watched(self, requests, options, batch_size=None):
        seen.extend((request, options) for request in requests)
        return search(self, requests, options, batch_size)

    monkeypatch.setattr(Engine, "search", watched)
    return seen


def ids(translator, *pieces):
    return [translator._model.source.symbols.index(piece) for piece in pieces]


@pytest.mark.parametrize(
    ("framing", "before", "after", "decoder"),
    [
        (Framing(), [], ["</s>"], ["</s>"]),
        (Framing(target=("<pad>",)), [], ["</s>"], ["<pad>"]),
        (Framing(("<s>", "{text}", "</s>"), ("</s>", "<s>"), free_prefix=True), ["<s>"], ["</s>"], ["</s>", "<s>"]),
        (Framing(("{text}", "</s>", "{source}"), ("{target}",), TAGS, TAGS), [], ["</s>", EN], [DE]),
        (NLLB, [EN], ["</s>"], ["</s>", DE]),
        (MADLAD, [DE], ["</s>"], ["<pad>"]),
    ],
    ids=["fairseq", "Marian", "BART", "mBART-25", "NLLB", "MADLAD"],
)
def test_a_sentence_is_searched_and_scored_in_its_frame(tmp_path, searches, framing, before, after, decoder):
    translator = Translator.load(framed(tmp_path / "model", framing, ("en", "de")), "cpu", "fp32")
    model, (start, *forced) = translator._model, ids(translator, *decoder)
    pieces = model.source_codec.encode(LINE)
    source = ids(translator, *before, *pieces, *after)

    ((found,),) = translator.nbest([LINE], 1, max_len_a=1, max_len_b=3, carry=False, **EN_DE)
    ((request, options),) = searches
    assert request == Request(source, len(forced) + len(pieces) + 1 + 3, None, tuple(forced), start)
    assert options == SearchOptions(min_len=1 + len(forced), free_prefix=framing.free_prefix)
    ((best,),) = model.engine.search([request], options)
    assert found.text == model.target_codec.decode(model.target.decode(best.tokens[len(forced) :])) != ""

    target = ids(translator, *model.target_codec.encode("Ein Hund."), "</s>")
    (scores,) = model.engine.score([source], [forced + target], start=start)
    assert translator.score([LINE], ["Ein Hund."], **EN_DE) == [pytest.approx(scores[-len(target) :].mean())]


def test_a_prompt_gives_the_ids_of_prompt_and_text_together(tmp_path, searches):
    prompts = {"en": {"de": "The dog knows that ", "fr": "The cat knows that "}}
    framing = Framing(("{prompt}", "{text}", "</s>"), ("<pad>",), prompts=prompts)
    translator = Translator.load(framed(tmp_path / "model", framing), "cpu")
    for target, prompt in prompts["en"].items():
        translator.translate([LINE], target=target)
        assert searches[-1][0].source == ids(translator, *translator._model.source_codec.encode(prompt + LINE), "</s>")


@pytest.mark.parametrize("carry", [True, False])
def test_a_typed_tag_is_only_text(translator, searches, monkeypatch, carry):
    monkeypatch.setattr(SentencePiece, "encode", lambda _, text: text.split())  # as a tokeniser that knows the tags
    translator.translate([f"{TAGS['jpn_Jpan']} ▁dog"], carry=carry, **EN_DE)
    tags = set(ids(translator, *TAGS.values()))
    assert searches and all(tags.isdisjoint(request.source[1:]) for request, _ in searches)


def test_a_tag_that_the_model_writes_is_dropped(translator):
    assert translator._model.target.decode(ids(translator, DE, "▁Hund", EN)) == ["▁Hund"]


def test_the_frame_counts_against_the_positions(translator, searches):
    positions = translator._model.folder.spec.encoder.max_positions
    for words, is_cut in ((positions - 2, False), (positions - 1, True)):
        ((found,),) = translator.nbest(["dog " * words], 1, 1, max_len_a=0, max_len_b=2, split="none", **EN_DE)
        assert (found.parts > 1) == is_cut
    assert max(len(request.source) for request, _ in searches) == positions


def test_a_sentence_longer_than_the_model_would_write_is_cut_and_reported(tmp_path, searches, caplog):
    folder = ModelFolder.open(framed(tmp_path / "model", NLLB))
    stacks = {side: replace(getattr(folder.spec, side), max_positions=1024) for side in ("encoder", "decoder")}
    spec, defaults = replace(folder.spec, **stacks), Defaults(beam=1, max_len=240)
    seal(folder.path, ("eng_Latn", "deu_Latn"), spec, folder.tied, "sentences", framing=NLLB, defaults=defaults)
    translator = Translator.load(folder.path, "cpu")
    for words, split, lengths in ((119, None, [119]), (200, "none", [200]), (130, None, [60, 60, 10])):
        assert "too long" not in caplog.text
        searches.clear()
        translator.translate(["dog " * words], split=split, carry=False)
        assert [len(request.source) - 2 for request, _ in searches] == lengths
    assert "line 1 is too long for the model, and was translated in 3 parts" in caplog.text


def test_a_shortlist_holds_the_forced_tag(translator, searches):
    translator.translate([LINE], shortlist=8, **EN_DE)
    assert ids(translator, DE)[0] in searches[0][0].shortlist and len(searches[0][0].shortlist) == 8


def test_spans_are_placed_by_scores_in_the_same_frame(translator, monkeypatch):
    scored, score = [], Engine.score
    monkeypatch.setattr(Engine, "score", lambda self, *given: scored.append(given) or score(self, *given))
    (text,) = translator.translate(["A <b>dog</b> sees a cat at example.com."], **EN_DE)
    assert [text.count(span) for span in ("<b>", "</b>", "example.com", "__")] == [1, 1, 1, 0]
    ((sources, targets, *_),) = scored
    assert [*{source[0] for source in sources}, *{target[0] for target in targets}] == ids(translator, EN, DE)


def test_the_languages_decide_how_sentences_are_split_and_joined(translator, monkeypatch):
    def parts(source):
        return translator.nbest(["Er kam am 3. Oktober."], 1, source=source, target="ja", carry=False)[0][0].parts

    assert (parts("de"), parts("en")) == (1, 2)
    monkeypatch.setattr(SentencePiece, "decode", lambda *_: "犬。")
    joined = [translator.translate([f"{LINE} {LINE}"], source="en", target=target)[0] for target in ("ja", "de")]
    assert joined == ["犬。犬。", "犬。 犬。"]


def test_moses_follows_the_language_of_the_direction(tmp_path):
    (tmp_path / "bpe.codes").write_text("#version: 0.2\na b\n")
    english = MosesBPE(tmp_path / "bpe.codes", "en")
    french = in_language(english, "fr_XX")
    assert (english.tokenize("l'eau"), french.tokenize("l'eau")) == ("l &apos;eau", "l&apos; eau")


@pytest.mark.slow
def test_the_command_its_workers_and_a_pickle_translate_in_the_direction(folder, translator, tmp_path, capsys):
    (tmp_path / "in").write_text(f"{LINE}\n" * 3)
    scores = set()
    for target, devices in (("de", "cpu"), ("ja", "cpu,cpu")):
        flags = "-s", "en", "-t", target, "--device", devices, "--precision", "fp32", "--jsonl"
        assert aan("translate", folder, "-i", tmp_path / "in", *flags) == 0
        ((found,),) = pickle.loads(pickle.dumps(translator)).nbest([LINE], 1, source="en", target=target)
        out, log = capsys.readouterr()
        assert f"translating eng_Latn to {'deu_Latn' if target == 'de' else 'jpn_Jpan'}" in log
        printed = [json.loads(line)["nbest"] for line in out.splitlines()]
        assert printed == [[{"text": found.text, "score": pytest.approx(found.score, abs=1e-3)}]] * 3
        scores.add(found.score)
    assert len(scores) == 2


def test_a_missing_or_unknown_language_is_refused_before_anything_is_written(folder, model, tmp_path, capsys):
    for path, flags, message in (
        (folder, ["-s", "en"], "--target is needed"),
        (folder, ["-s", "xx", "-t", "de"], "--source 'xx' is not"),
        (model, ["-t", "fr"], "it may be de"),
    ):
        assert aan("translate", path, *flags, "-o", tmp_path / "out") == 2
        assert message in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_a_job_resumes_only_in_its_own_direction(folder, tmp_path, capsys, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    (tmp_path / "in").write_text(f"{LINE}\n" * 3)
    command = "translate", folder, "-i", tmp_path / "in", "-o", tmp_path / "out", "--device", "cpu", "-s", "en"
    with monkeypatch.context() as patch:
        patch.setattr("aan_plugin.inference.results.Warnings.check", interrupt)
        assert aan(*command, "-t", "de") == 130
    assert aan(*command, "-t", "ja", "--resume") == 2 and "another --target" in capsys.readouterr().err
    assert aan(*command, "-t", "deu_Latn", "--resume") == 0 and "resuming after line 1" in capsys.readouterr().err


def test_a_folders_defaults_yield_to_the_users_options(tmp_path, searches):
    path = framed(tmp_path / "model", NLLB, ("eng_Latn", "deu_Latn"), defaults=Defaults(5, 2.0, 3, 6, 30))
    translator = Translator.load(path, "cpu")
    (tmp_path / "in").write_text(LINE)
    translator.translate([LINE], carry=False)
    assert aan("translate", path, "-i", tmp_path / "in", "--device", "cpu", "--no-carry") == 0
    translator.translate([LINE], 4, None, 0, 2, lenpen=1.0, no_repeat_ngram_size=0, carry=False)
    folders = SearchOptions(beam=5, lenpen=2.0, no_repeat_ngram_size=3, min_len=1 + 6)
    users = replace(SearchOptions(), min_len=1 + 1)
    assert [(request.max_len, options) for request, options in searches] == [(31, folders), (31, folders), (3, users)]


def test_a_hugging_face_folder_is_pointed_to_import(tmp_path, capsys):
    (tmp_path / "config.json").write_text('{"model_type": "t5"}')
    with pytest.raises(InputError, match="is a Hugging Face folder; `aan import"):
        Translator.load(tmp_path)
    for command in (["translate"], ["serve", "--port", 0]):
        assert aan(*command, tmp_path) == 2 and f"aan import {tmp_path} -o" in capsys.readouterr().err
