"""A multilingual folder serves all its directions."""

import pytest

from aan_plugin import InputError, Translator
from aan_plugin.engine.engine import Engine
from aan_plugin.inference.serving.directions import ServedDirections
from aan_plugin.text.framing import Framing
from tests.framed import MADLAD, NLLB, framed
from tests.inference.serving.helpers import SCHAF, SHEEP, metric, translate

PLAIN_CODES = ["de", "en", "ja", "zh-Hans", "zh-Hant"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return framed(tmp_path_factory.mktemp("framed") / "model", NLLB)


def targets_of(client):
    return {language["code"]: language["targets"] for language in client.get("/languages").json()}


def test_each_listed_direction_gives_what_the_translator_does(start, folder, monkeypatch):
    client, translator, requests = start([folder]), Translator.load(folder, "cpu"), []
    search = Engine.search
    monkeypatch.setattr(Engine, "search", lambda self, *given: requests.extend(given[0]) or search(self, *given))
    assert targets_of(client) == dict.fromkeys(PLAIN_CODES, PLAIN_CODES)
    for source in PLAIN_CODES:
        for target in PLAIN_CODES:
            text = translate(client, SHEEP, source=source, target=target).json()["translatedText"]
            assert [text] == translator.translate([SHEEP], source=source, target=target)
    assert requests[::2] == requests[1::2]
    assert len({(request.source[0], request.prefix) for request in requests}) == len(PLAIN_CODES) ** 2
    assert translate(client, SHEEP, source="eng_Latn", target="zh-TW").status_code == 200
    assert metric(client, "aan_characters_total", source="en", target="zh-Hant") == 2 * len(SHEEP)
    assert 'aan_sentences_waiting{source="*",target="*"} 0' in client.get("/metrics").text
    usual = client.get("/frontend/settings").json()["language"]
    assert usual["source"]["code"] != usual["target"]["code"]


def test_a_direction_that_is_unknown_is_refused(start, folder):
    client = start([folder])
    for fields, cause in (
        ({"target": "fr"}, "the target may be de, en, ja"),
        ({"source": "fr"}, "the source may be de, en, ja"),
        ({"source": "auto", "target": "fr"}, "the target may be de, en, ja"),
    ):
        answer = translate(client, SHEEP, **fields)
        assert answer.status_code == 400 and cause in answer.json()["error"]


def test_a_bilingual_model_keeps_its_direction_beside_a_multilingual_one(start, folder, model):
    client = start([folder, model])
    multilingual, bilingual = client.directions.all
    assert [client.directions.find(source, "de")[0] for source in ("eng_Latn", "ja")] == [bilingual, multilingual]
    assert translate(client, SHEEP).json() == {"translatedText": SCHAF, "warnings": []}


def test_a_source_or_target_limits_what_is_served(start, folder, model):
    client = start([folder], source="en")
    assert targets_of(client) == {code: [] for code in PLAIN_CODES} | {"en": PLAIN_CODES}
    assert translate(client, SHEEP, source="auto").json()["detectedLanguage"]["language"] == "en"
    assert translate(client, SHEEP, source="ja").status_code == 400
    assert targets_of(start([folder], source="en", target="ja")) == {"en": ["ja"], "ja": []}
    with pytest.raises(InputError, match=f"{model}: `target` 'ja' is not"):
        ServedDirections([folder, model], pytest.fail, target="ja")


def test_a_model_that_reads_any_language_takes_any_source(start, tmp_path):
    client = start([framed(tmp_path / "model", MADLAD)])
    assert targets_of(client).items() > dict.fromkeys([*PLAIN_CODES, "fr"], PLAIN_CODES).items()
    texts = {translate(client, SHEEP, source=source).json()["translatedText"] for source in ("auto", "en", "nonsense")}
    assert len(texts) == 1 and "nonsense" not in client.get("/metrics").text
    assert client.get("/frontend/settings").status_code == 200


def test_a_folder_that_names_no_language_is_refused(tmp_path):
    with pytest.raises(InputError, match="import it with -s and -t"):
        ServedDirections([framed(tmp_path / "model", Framing())], pytest.fail)


def test_a_model_from_many_languages_to_one_has_settings_for_clients(start, tmp_path):
    client = start([framed(tmp_path / "model", Framing(any_source=True), ("", "de"))])
    usual = client.get("/frontend/settings").json()["language"]
    assert (usual["source"]["code"], usual["target"]["code"]) == ("auto", "de")
