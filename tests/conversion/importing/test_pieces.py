"""Each family's text, against transformers' own tokeniser."""

import json
import random
import re
import shutil
import sys

import pytest
import sentencepiece

from aan_plugin.conversion.importing.pieces import MISSING, TOKENISER_FILES, read_text
from aan_plugin.errors import InputError
from aan_plugin.formats.folder import DICTIONARIES
from aan_plugin.text.cleaning import clean
from aan_plugin.text.pipeline.unknown import Alphabet
from aan_plugin.text.subwords import IMPORTED_JSON_FILE, load_codec
from aan_plugin.text.vocabulary import BOS, Vocabulary
from tests.conversion.importing import tokenisers
from tests.conversion.importing.tokenisers import write_json

pytest.importorskip("transformers")

UNTIDY = [
    "“Curly” quotes — and dashes… aren’t plain, n'est-ce pas ?",
    "ﬁne ＷＩＤＥ ① ½ Ⅳ ㎏ x² ™ naïve İstanbul",
    "日本語のテキスト。次の文、そして（かっこ）１２３",
    "Привет, мир! 🙂👩‍👩‍👧 \ue000",
    "a@@b @-@ x--y <b>bold</b> &amp; [1] | 50 % 3,5.",
    "THE DOG'S «bone» „ja“, ``so'' \"end\".",
    "x",
    "x" * 300,
]
# Each kind's direction, and what a user of transformers puts before the text for it.
DIRECTIONS = {
    "t5": ("en", "fr", "translate English to French: "),
    "madlad": ("", "fr_CA", "<2fr_CA> "),
    "marian-tags": ("en", "nld", ">>nld<< "),
    "m2m100": ("en", "de", ""),
    "nllb": ("eng_Latn", "deu_Latn", ""),
    "mbart25": ("en_XX", "de_DE", ""),
    "mbart50": ("en_XX", "sl_SI", ""),
}
WITH_JSON = ("t5", "madlad", "nllb", "mbart25", "mbart50", "bart")
LAYOUTS = [(kind, "published") for kind in tokenisers.KINDS] + [(kind, "saved") for kind in tokenisers.KINDS]
LAYOUTS += [(kind, "both") for kind in WITH_JSON]


class Imported:
    """The text of a Hugging Face folder, written out and read back as a model folder's is."""

    def __init__(self, folder, sizes, langs=("en", "de")):
        self.folder = folder
        self.text = text = read_text(folder, sizes)
        out = folder / "imported"
        out.mkdir(exist_ok=True)
        text.write(out)
        self.vocabularies = [Vocabulary.load(out / name) for name in DICTIONARIES]
        sides = zip(text.text, langs, self.vocabularies, strict=True)
        self.codecs = [load_codec(out / side.subwords, lang, known, side.conventions) for side, lang, known in sides]
        if len(text.framing.target_tags) == 1:
            langs = langs[0], *text.framing.target_tags
        self.frame = text.framing.frame(langs, self.vocabularies, self.codecs[0].encode)

    def ids(self, line, side=0):
        return self.vocabularies[side].encode(self.codecs[side].encode(line))

    def source_rows(self, line):
        return [self.text.source.rows[i] for i in self.frame.wrap(self.ids(line))]

    def opening_rows(self):
        return [self.text.target.rows[i] for i in (self.frame.start, *self.frame.forced)]

    def decode_rows(self, rows):
        return self.codecs[1].decode(self.vocabularies[1].decode(map(self.text.target.rows.index, rows)))


def lay_out(kind, layout, folder, **settings):
    """As a model was published, as transformers saves it today, or with the files of both."""
    theirs = tokenisers.build(kind, folder / "published", **settings)
    if layout == "both":
        shutil.copytree(folder / "published", folder / layout)
    if layout != "published":
        theirs.save_pretrained(folder / layout)
    if layout == "saved" and kind in WITH_JSON:
        for file in (folder / layout).iterdir():
            if not file.name.startswith("tokenizer"):
                file.unlink()
    write_json(folder / layout / "config.json", {"task_specific_params": tokenisers.T5_TASKS} if kind == "t5" else {})
    return folder / layout, theirs


@pytest.fixture(scope="module", params=LAYOUTS, ids="-".join)
def case(request, tmp_path_factory):
    kind, layout = request.param
    folder, theirs = lay_out(kind, layout, tmp_path_factory.mktemp(kind))
    source, target, _ = DIRECTIONS.get(kind, ("en", "de", ""))
    if kind in ("m2m100", "nllb", "mbart25", "mbart50"):
        theirs.src_lang, theirs.tgt_lang = source, target
    return kind, layout, Imported(folder, tokenisers.vocabulary_sizes(theirs), (source, target)), theirs


def test_the_encoder_reads_the_rows_that_transformers_gives_it(case):
    kind, _, ours, theirs = case
    before = DIRECTIONS.get(kind, ("",))[-1]
    for line in map(clean, [*UNTIDY, *tokenisers.sentences("en", 30, seed=1), *tokenisers.sentences("de", 10, seed=1)]):
        assert ours.source_rows(line) == theirs(before + line).input_ids, line


def test_a_given_translation_gets_transformers_rows(case):
    kind, _, ours, theirs = case
    for line in tokenisers.sentences("de", 20, seed=2):
        rows = [ours.text.target.rows[i] for i in ours.ids(line, side=1)[:-1]]
        if kind == "fsmt":  # transformers has no way to encode its target side
            assert ours.decode_rows(rows) == theirs.decode(rows, skip_special_tokens=True)
        else:
            assert rows == theirs(text_target=line, add_special_tokens=False).input_ids, line


def test_any_rows_decode_to_transformers_text_without_specials_or_tags(case):
    _, _, ours, theirs = case
    rng, size = random.Random(0), tokenisers.vocabulary_sizes(theirs)[1]
    symbols = dict(zip(ours.text.target.rows, ours.vocabularies[1].symbols, strict=True))
    for _ in range(60):
        rows = rng.choices(range(size), k=rng.randint(0, 12))
        untagged = [row for row in rows if symbols[row] not in ours.text.framing.tags]
        assert ours.decode_rows(rows) == clean(theirs.decode(untagged, skip_special_tokens=True)), rows


def test_each_row_has_one_id(case):
    _, _, ours, theirs = case
    sides = (ours.text.source, ours.text.target)
    for side, loaded, size in zip(sides, ours.vocabularies, tokenisers.vocabulary_sizes(theirs), strict=True):
        assert sorted(row for row in side.rows if row != MISSING) == list(range(size))
        assert MISSING not in side.rows[1:]
        assert loaded.symbols == side.vocabulary.symbols and len(loaded) == len(side.rows)


def test_the_decoder_opens_as_in_transformers(case):
    kind, _, ours, theirs = case
    expected = {
        "m2m100": ["</s>", "__de__"],
        "nllb": ["</s>", "deu_Latn"],
        "mbart25": ["de_DE"],
        "mbart50": ["</s>", "sl_SI"],
        "bart": ["</s>"],
        "fsmt": ["</s>"],
    }.get(kind, ["<pad>"])
    number = theirs.target_encoder.get if kind == "marian-separate" else theirs.convert_tokens_to_ids
    assert ours.opening_rows() == list(map(number, expected))
    assert ours.text.framing.free_prefix


def test_text_that_spells_a_special_piece_is_only_text(case):
    _, _, ours, _ = case
    ids = ours.ids("a </s> <pad> <s> <mask> <extra_id_0> de_DE deu_Latn __de__ >>nld<< b")[:-1]
    assert all(i >= 3 and ours.vocabularies[0].counts[i] for i in ids)


def test_sentencepiece_is_preferred(case):
    kind, layout, ours, _ = case
    assert (IMPORTED_JSON_FILE in ours.text.files) == (kind == "bart" or (layout == "saved" and kind in WITH_JSON))


def test_the_files_that_are_fetched_are_enough(case, tmp_path):
    _, _, ours, theirs = case
    for name in {*TOKENISER_FILES, "config.json"} & {file.name for file in ours.folder.iterdir()}:
        shutil.copy(ours.folder / name, tmp_path)
    again = read_text(tmp_path, tokenisers.vocabulary_sizes(theirs))
    assert (again.files, again.framing, again.target.rows) == (
        ours.text.files,
        ours.text.framing,
        ours.text.target.rows,
    )


def test_what_the_model_cannot_read_is_found(case):
    kind, _, ours, _ = case
    alphabet = Alphabet(ours.codecs[0], ours.vocabularies[0])
    assert alphabet.knows("London")
    assert alphabet.knows("London 犬") == (kind == "bart")  # which reads bytes


def imported(kind, folder, layout="published", config=None, spare=0, **settings):
    folder, theirs = lay_out(kind, layout, folder, **settings)
    if config is not None:
        write_json(folder / "config.json", config(theirs) if callable(config) else config)
    sizes = tuple(size + spare for size in tokenisers.vocabulary_sizes(theirs))
    langs = DIRECTIONS.get(kind, ("en", "de"))[:2]
    return Imported(folder, sizes, langs), theirs


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("fsmt", {"do_lower_case": True}),
        ("bart", {"add_prefix_space": True}),
        ("nllb", {"legacy_behaviour": True}),
        ("m2m100", {"language_codes": "wmt21"}),
    ],
)
def test_a_setting_changes_the_source_as_in_transformers(kind, settings, tmp_path):
    (usual, _), (ours, theirs) = imported(kind, tmp_path / "usual"), imported(kind, tmp_path, **settings)
    assert usual.source_rows("The Dog.") != ours.source_rows("The Dog.") == theirs("The Dog.").input_ids


@pytest.mark.parametrize("kind", ["t5", "marian", "m2m100", "mbart50", "nllb", "bart"])
def test_spaces_are_tidied_where_transformers_tidies_them(kind, tmp_path):
    ours, theirs = imported(kind, tmp_path, clean_up_tokenization_spaces=True)
    rows = theirs("the dog , it 's a cat ! the house ?", add_special_tokens=False).input_ids
    assert ours.decode_rows(rows) == theirs.decode(rows, skip_special_tokens=True)
    assert (" ," in ours.decode_rows(rows)) == (kind in ("nllb", "bart"))


@pytest.mark.parametrize(("kind", "layout"), [("marian", "both"), ("t5", "both"), ("bart", "both"), ("t5", "old")])
def test_words_added_in_fine_tuning_are_single_pieces(kind, layout, tmp_path):
    theirs = tokenisers.build(kind, tmp_path)
    theirs.add_tokens(["zork", "zorkmid", "c++"])
    if layout == "old":
        write_json(tmp_path / "added_tokens.json", theirs.get_added_vocab())
    else:
        theirs.save_pretrained(tmp_path)
    ours = Imported(tmp_path, (len(theirs),) * 2)
    rows = ours.source_rows("the zorkmid sees azorks in c++")
    assert rows == theirs("the zorkmid sees azorks in c++").input_ids and len(theirs) - 2 in rows
    assert ours.decode_rows(rows) == clean(theirs.decode(rows, skip_special_tokens=True))


def test_rows_beyond_the_tokeniser_are_kept_and_silent(tmp_path):
    ours, theirs = imported("t5", tmp_path, spare=5)
    size = len(theirs) + 5
    assert sorted(ours.text.target.rows) == list(range(size))  # one of them stands for BOS
    assert ours.decode_rows([*range(size - 5, size), *theirs("the dog").input_ids]) == "the dog"


def test_a_mask_that_the_model_has_no_row_for_is_left_out(tmp_path):
    ours, theirs = imported("bart", tmp_path, spare=-1)
    assert ours.text.source.rows == list(range(theirs.mask_token_id))


def test_marian_has_no_row_for_bos(tmp_path):
    ours, theirs = imported("marian", tmp_path)
    assert ours.text.target.rows[:4] == [MISSING, theirs.pad_token_id, 0, 1]


def test_madlad_starts_from_unk_pads_with_bos_and_reads_bytes(tmp_path):
    model, pieces = tokenisers.trained_spm("en de", 400, byte_fallback=True, user_defined_symbols="<2de>,<2en>,\n")
    (tmp_path / "spiece.model").write_bytes(model)
    write_json(tmp_path / "tokenizer_config.json", {"pad_token": "<s>", "extra_ids": 0})
    write_json(tmp_path / "config.json", {"model_type": "t5", "decoder_start_token_id": 0, "eos_token_id": 2})
    ours = Imported(tmp_path, (len(pieces),) * 2, ("", "de"))
    expected = sentencepiece.SentencePieceProcessor(model_proto=model).encode("<2de> the 犬", add_eos=True)
    assert ours.source_rows("the 犬") == expected and ours.decode_rows(expected) == "the 犬"
    assert ours.text.target.rows[:4] == [MISSING, 1, 2, 0] and ours.opening_rows() == [0]
    assert Alphabet(ours.codecs[0], ours.vocabularies[0]).knows("犬")


def test_nllb_with_no_rows_in_its_settings_has_its_codes_before_the_mask(tmp_path):
    expected, theirs = imported("nllb", tmp_path)
    write_json(expected.folder / "tokenizer_config.json", {"tokenizer_class": "NllbTokenizerFast"})
    write_json(expected.folder / "special_tokens_map.json", {"additional_special_tokens": tokenisers.NLLB_CODES})
    ours = read_text(expected.folder, tokenisers.vocabulary_sizes(theirs))
    assert ours.source.vocabulary.symbols == expected.vocabularies[0].symbols


@pytest.mark.parametrize("name", ["MarianTokenizer", "M2M100Tokenizer", "FSMTTokenizer", "PreTrainedTokenizerFast"])
def test_any_family_may_have_only_tokenizer_json(name, tmp_path):
    theirs = tokenisers.build("bart", tmp_path / "bart")
    theirs.add_tokens(["__en__", "__de__"], special_tokens=True)
    theirs.backend_tokenizer.enable_truncation(3)
    theirs.backend_tokenizer.save(str(tmp_path / "tokenizer.json"))
    write_json(tmp_path / "config.json", {"tokenizer_class": name, "model_type": "bart", "langs": ["en", "de"]})
    ours, line = Imported(tmp_path, (len(theirs),) * 2), "The dog sees a cat."
    assert ours.ids(line)[:-1] == theirs(line, add_special_tokens=False).input_ids
    assert ours.decode_rows(ours.source_rows(line)) == line


def _setting(name, piece):
    return lambda theirs: {name: theirs.convert_tokens_to_ids(piece)}


@pytest.mark.parametrize(
    ("kind", "config", "settings", "langs"),
    [
        ("t5", None, {}, ("en", None)),
        ("t5", {"task_specific_params": {"translation_en_to_fr": {"prefix": "French: "}}}, {}, ("en", "fr")),
        ("t5", {}, {}, (None, None)),
        ("marian", {}, {}, ("en", "de")),
        ("marian", {}, {"source_lang": "roa"}, (None, "de")),
        ("marian", {}, {"source_lang": "fr+es"}, (None, "de")),
        ("marian-tags", {}, {}, ("en", None)),
        ("fsmt", {}, {}, ("en", "de")),
        ("m2m100", {}, {}, (None, None)),
        ("m2m100", {}, {"src_lang": "ha", "tgt_lang": "zu"}, ("ha", "zu")),
        ("mbart25", _setting("decoder_start_token_id", "ro_RO"), {}, (None, "ro_RO")),
        ("mbart50", _setting("forced_bos_token_id", "en_XX"), {"src_lang": "fi_FI"}, ("fi_FI", "en_XX")),
    ],
)
def test_default_languages(kind, config, settings, langs, tmp_path):
    text = imported(kind, tmp_path, config=config, **settings)[0].text
    assert text.langs == langs
    assert text.framing.any_source == ("source_lang" in settings)


@pytest.mark.parametrize(("kind", "count"), [("m2m100", 100), ("mbart25", 25), ("mbart50", 52)])
def test_every_language_has_transformers_row(kind, count, tmp_path):
    ours, theirs = imported(kind, tmp_path)
    rows = dict(zip(ours.vocabularies[0].symbols, ours.text.source.rows, strict=True))
    found = {lang: rows[tag] for lang, tag in ours.text.framing.source_tags.items()}
    assert found == theirs.lang_code_to_id and len(found) == count


def test_bart_is_forced_to_say_bos_by_its_generation_settings(tmp_path):
    folder, theirs = lay_out("bart", "published", tmp_path)
    write_json(folder / "generation_config.json", {"forced_bos_token_id": 0, "eos_token_id": [2]})
    assert Imported(folder, tokenisers.vocabulary_sizes(theirs)).frame.forced == (BOS,)


NEEDED = [
    ("t5", "published", "spiece.model"),
    ("t5", "saved", "tokenizer.json"),
    ("bart", "saved", "tokenizer.json"),
    *(("bart", "published", name) for name in ("vocab.json", "merges.txt")),
    *(("marian-separate", "published", name) for name in ("source.spm", "target.spm", "target_vocab.json")),
    *(("m2m100", "published", name) for name in ("vocab.json", "sentencepiece.bpe.model")),
    *(("fsmt", "published", name) for name in ("vocab-src.json", "vocab-tgt.json", "merges.txt")),
]


@pytest.mark.parametrize(("kind", "layout", "name"), NEEDED)
def test_a_damaged_or_missing_file_is_named(kind, layout, name, tmp_path):
    folder, theirs = lay_out(kind, layout, tmp_path)
    whole, sizes = (folder / name).read_bytes(), tokenisers.vocabulary_sizes(theirs)
    for content in (whole[: len(whole) // 2] + b"\xff", b"", b"[]", b'{"model":"x"}', None):
        if content is None:
            (folder / name).unlink()
        else:
            (folder / name).write_bytes(content)
        with pytest.raises(InputError, match=re.escape(name)):
            read_text(folder, sizes)


@pytest.mark.parametrize(
    ("kind", "name", "changes", "message"),
    [
        ("t5", "tokenizer_config.json", {"tokenizer_class": "ByT5Tokenizer"}, "ByT5Tokenizer, is not one of Bart"),
        ("t5", "tokenizer_config.json", {"extra_ids": "many"}, "extra_ids should be of type int"),
        ("t5", "tokenizer_config.json", {"added_tokens_decoder": {"x": 1}}, "has no piece for 'x'"),
        ("t5", "tokenizer_config.json", {"eos_token": "<end>"}, "no piece of its own to end a sentence"),
        ("t5", "config.json", {"eos_token_id": 7}, "ends a sentence with piece 7"),
        ("t5", "config.json", {"decoder_start_token_id": 9999}, "decoder_start_token_id is 9999"),
        ("marian", "vocab.json", {"twin": 5}, "and 'twin' have the same number"),
        ("marian", "vocab.json", {"late": 9999}, "they do not belong together"),
        ("m2m100", "tokenizer_config.json", {"language_codes": "all"}, "language_codes is 'all'"),
        ("nllb", "tokenizer_config.json", {"added_tokens_decoder": {}, "additional_special_tokens": []}, "no language"),
        ("fsmt", "tokenizer_config.json", {"langs": ["en"]}, "langs should name"),
        ("fsmt", "tokenizer_config.json", {"added_tokens_decoder": {"9": {"content": "zork"}}}, "such as 'zork'"),
    ],
)
def test_settings_that_cannot_be_followed_are_refused(kind, name, changes, message, tmp_path):
    folder, theirs = lay_out(kind, "published", tmp_path)
    write_json(folder / name, json.loads((folder / name).read_bytes()) | changes)
    with pytest.raises(InputError, match=message):
        read_text(folder, tokenisers.vocabulary_sizes(theirs))


def test_the_translating_only_install_is_told_what_it_lacks(tmp_path, monkeypatch):
    ours, _ = imported("bart", tmp_path)
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(InputError, match=r'needs tokenizers, .* `pip install "tokenizers<1"`'):
        load_codec(ours.folder / "imported" / IMPORTED_JSON_FILE, "en")


def test_too_new_a_library_is_not_taken_for_a_damaged_file(tmp_path, monkeypatch):
    ours, _ = imported("bart", tmp_path)
    monkeypatch.setattr("tokenizers.__version__", "1.0.1")
    with pytest.raises(InputError, match=r'tokenizers 1\.0\.1 is too new .* `pip install "tokenizers<1"`'):
        load_codec(ours.folder / "imported" / IMPORTED_JSON_FILE, "en")
