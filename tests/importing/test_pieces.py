"""Each family's text, against transformers' own tokeniser."""

import random
import shutil

import pytest

from aan_plugin.importing.pieces import MISSING, read_text
from aan_plugin.storage.folder import DICTIONARIES
from aan_plugin.text.cleaning import clean
from aan_plugin.text.subwords import IMPORTED_JSON_FILE, load_codec
from aan_plugin.text.vocabulary import Vocabulary
from tests.importing import tokenisers
from tests.importing.tokenisers import write_json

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
        self.text = text = read_text(folder, sizes)
        out = folder / "imported"
        out.mkdir(exist_ok=True)
        text.write(out)
        self.vocabularies = [Vocabulary.load(out / name) for name in DICTIONARIES]
        sides = zip(text.text, langs, self.vocabularies, strict=True)
        self.codecs = [load_codec(out / side.subwords, lang, known, side.conventions) for side, lang, known in sides]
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
