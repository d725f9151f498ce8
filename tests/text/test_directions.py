"""Which of a model's directions a user means."""

import pytest

from aan_plugin import InputError
from aan_plugin.text.directions import Directions
from aan_plugin.text.framing import Framing


def tagged(codes, default=("", ""), **options):
    tags = {code: f"__{code}__" for code in codes.split()}
    return Directions(Framing(source_tags=tags, target_tags=tags, **options), default)


NLLB = tagged("arb_Arab ary_Arab deu_Latn eng_Latn pes_Arab prs_Arab srp_Cyrl tha_Thai yue_Hant zho_Hans zho_Hant")
MBART = tagged("de_DE en_XX pt_XX zh_CN", ("en_XX", "de_DE"))
BILINGUAL = Directions(Framing(), ("en", "de"))
UNNAMED = Directions(Framing(), ("", ""))
T5 = Directions(Framing(prompts={"en": {"de": "to German:", "fr": "to French:"}}), ("", ""))
MADLAD = tagged("de en", any_source=True)
PAIRS = tagged("de en fr", pairs=(("en", "de"), ("en", "fr"), ("de", "en")))


@pytest.mark.parametrize(
    ("directions", "asked", "expected"),
    [
        (NLLB, ("en", "de"), ("eng_Latn", "deu_Latn")),
        (NLLB, ("EN-us", "ar"), ("eng_Latn", "arb_Arab")),
        (NLLB, ("th", "fa"), ("tha_Thai", "pes_Arab")),
        (NLLB, ("yue", "zh-TW"), ("yue_Hant", "zho_Hant")),
        (MBART, (None, None), ("en_XX", "de_DE")),
        (MBART, (None, "pt-BR"), ("en_XX", "pt_XX")),
        (MBART, ("zho_Hans", None), ("zh_CN", "de_DE")),
        (MBART, ("de", "de"), ("de_DE", "de_DE")),
        (BILINGUAL, ("eng", "DE"), ("en", "de")),
        (Directions(Framing(), ("en", "en")), (None, None), ("en", "en")),
        (UNNAMED, (None, None), ("", "")),
        (T5, (None, "fr"), ("en", "fr")),
        (MADLAD, (None, "de"), ("", "de")),
        (MADLAD, ("ja", "de"), ("ja", "de")),
        (PAIRS, ("de", None), ("de", "en")),
        (PAIRS, (None, "en"), ("de", "en")),
    ],
)
def test_a_direction_is_found_by_any_code_that_names_it_alone(directions, asked, expected):
    assert directions.choose(*asked) == expected


@pytest.mark.parametrize(
    ("directions", "asked", "message"),
    [
        (NLLB, ("en", "dee"), "`target` 'dee' is not a target language .* nearest are deu_Latn,"),
        (NLLB, ("sr-Latn", "de"), "`source` 'sr-Latn' is not .* nearest are srp_Cyrl,"),
        (tagged("en pt_BR pt_PT"), ("en", "pt"), "ambiguous; name one of pt_BR, pt_PT$"),
        (tagged("en zh"), ("en", "zh-TW"), "is not a target language"),
        (tagged("en nno"), ("en", "nb"), "is not a target language"),
        (tagged("en pob"), ("en", "pt-PT"), "is not a target language"),
        (tagged("de en_xx_simple", any_source=True), (None, "en"), "it may be de$"),
        (tagged("de zxx_xx_dtynoise", any_source=True), (None, "zxx_xx_dtynoise"), "it may be de$"),
        (NLLB, (None, "de"), "`source` is needed"),
        (MBART, ("en", "zh-Hant"), "is not a target language"),
        (MBART, ("de", None), "`target` is needed"),
        (MBART, (None, "en"), "`source` is needed"),
        (BILINGUAL, ("de", "en"), "`source` 'de' is not a source language of the model; it may be en$"),
        (UNNAMED, ("en", "de"), "names no target language"),
        (T5, (None, None), "`target` is needed, .*: de, fr$"),
        (PAIRS, ("de", "fr"), "does not translate de to fr; from de, `target` may be en$"),
    ],
)
def test_any_other_is_refused_with_what_it_could_be(directions, asked, message):
    with pytest.raises(InputError, match=message):
        directions.choose(*asked)


@pytest.mark.parametrize(
    ("codes", "expected"),
    [
        ("por pob", {"pt-BR": "pob", "pb": "pob", "pt_br": "pob", "pt": "por", "pt-PT": "por"}),
        ("zh zh_Hant zh_Latn", {"zh-CN": "zh", "zh-Hans": "zh", "zh-TW": "zh_Hant", "zt": "zh_Hant"}),
        ("zho_Hans zho_Hant yue_Hant", {"zh": "zho_Hans", "zh-SG": "zho_Hans", "zh-MO": "zho_Hant"}),
        ("en en_xx_simple fr fr_CA", {"en-US": "en", "fr-FR": "fr", "fr-CA": "fr_CA"}),
        ("nob_Latn nno_Latn tgl_Latn", {"no": "nob_Latn", "nb-NO": "nob_Latn", "fil": "tgl_Latn"}),
        ("no nn fil he", {"nb": "no", "tl": "fil", "iw": "he"}),
    ],
)
def test_a_tag_finds_the_models_nearest_code(codes, expected):
    directions = tagged(codes)
    assert {asked: directions.own_target(asked) for asked in expected} == expected
    assert {asked: directions.own_source(asked) for asked in expected} == expected
