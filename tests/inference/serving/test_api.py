import json
import logging
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from libretranslatepy import LibreTranslateAPI

from aan_plugin import InputError, Translator
from aan_plugin.engine.search import SearchOptions
from aan_plugin.formats.folder import _digest
from aan_plugin.inference.serving.directions import ServedDirections
from aan_plugin.inference.settings import Settings
from aan_plugin.text.languages import matching, standard_code
from aan_plugin.workflow.demo.corpus import generate
from tests.inference.serving.helpers import CAT, EN_DE, KATZE, SCHAF, SHEEP, metric, translate

JSON, FORM = "application/json", "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data; boundary=b"
PART = b'--b\r\nContent-Disposition: form-data; name="q"\r\n\r\n'


def test_libretranslatepy_works_unchanged(start, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    api = LibreTranslateAPI(str(start(api_key="secret").base_url), api_key="secret")
    assert api.translate(SHEEP, "en", "de") == api.translate(SHEEP, "auto", "de") == SCHAF
    assert api.detect(SHEEP) == [{"language": "en", "confidence": pytest.approx(95, abs=5)}]
    assert api.languages() == [
        {"code": "de", "name": "German", "targets": []},
        {"code": "en", "name": "English", "targets": ["de"]},
    ]


@pytest.mark.parametrize(("q", "expected"), [(SHEEP, SCHAF), ([SHEEP, "", CAT], [SCHAF, "", KATZE]), ("", "")])
def test_every_kind_of_body_gives_the_same_answer(client, q, expected):
    fields = {"q": q, **EN_DE, "format": "text", "alternatives": 0, "api_key": ""}
    kinds = [{"json": fields}, {"data": fields}, {"params": fields}, {"data": fields, "files": {"other": b""}}]
    kinds.append({"content": json.dumps(fields), "headers": {"content-type": FORM}})
    for kind in kinds:
        assert client.post("/translate", **kind).json()["translatedText"] == expected


def test_a_list_stays_a_list_and_a_file_may_hold_the_text(client):
    assert translate(client, []).json() == {"translatedText": [], "warnings": []}
    assert translate(client, [SHEEP], format=None).json() == {"translatedText": [SCHAF], "warnings": [[]]}
    assert client.post("/translate", data=EN_DE, files={"q": SHEEP.encode()}).json() == {
        "translatedText": SCHAF,
        "warnings": [],
    }


def test_line_breaks_and_outer_white_space_survive(client):
    shape = "\n  {0}\t\r\n\r\n{1} {0}\u2028\xa0{1}\r \n"
    assert translate(client, shape.format(SHEEP, CAT)).json()["translatedText"] == shape.format(SCHAF, KATZE)


def test_html_keeps_its_markup_even_without_carrying(start):
    page = '<ul>\n <li title="{2}">{0}</li>\n <li><a data-x\n href="a  b">{1}</a></li>\n</ul><script>// {2}</script>'
    found = translate(start(settings=Settings(carry=False)), page.format(SHEEP, CAT, SHEEP), format="html")
    assert found.json()["translatedText"] == page.format(SCHAF, KATZE, SHEEP)


def test_alternatives_are_the_next_best_and_fewer_than_the_beam(client, model):
    best, *others = (found.text for found in Translator.load(model, "cpu").nbest([SHEEP], 4)[0])
    assert translate(client, SHEEP, alternatives=2).json() == {
        "translatedText": best,
        "alternatives": others[:2],
        "warnings": [],
    }
    assert translate(client, [f"{SHEEP}\n", ""], alternatives=99, source="auto").json() == {
        "translatedText": [f"{best}\n", ""],
        "warnings": [[], []],
        "alternatives": [[f"{other}\n" for other in others], []],
        "detectedLanguage": [{"language": "en", "confidence": pytest.approx(value, abs=5)} for value in (95, 0)],
    }


@pytest.mark.slow
def test_concurrent_clients_get_the_translations_of_a_file(client, model):
    lines = [source for source, _ in generate(96)]
    with ThreadPoolExecutor(32) as clients:
        found = clients.map(lambda line: translate(client, line, alternatives=len(line) % 2).json(), lines)
    assert [answer["translatedText"] for answer in found] == Translator.load(model, "cpu").translate(lines)


def test_no_line_shifts_between_the_windows_of_a_long_request(client, monkeypatch):
    monkeypatch.setattr("aan_plugin.inference.pipelines._WINDOW", 2)
    found = translate(client, [SHEEP, f"{CAT}\n{CAT}\n\n{SHEEP}", " ", CAT]).json()["translatedText"]
    assert found == [SCHAF, f"{KATZE}\n{KATZE}\n\n{SCHAF}", " ", KATZE]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"q": None}, "q: Field required"),
        ({"q": 5}, "q: must be a string or a list"),
        ({"q": ["a", ["b"]]}, "q: item 1 must be a string"),
        ({"q": "a\ud800"}, "q: has a lone surrogate at character 1"),
        ({"source": ""}, "source: Field required"),
        ({"source": "\ud800"}, "source"),
        ({"target": ["de"]}, "target: Input should be a valid string"),
        ({"target": "fr"}, "'en' to 'fr' is not supported; this server translates en to de"),
        ({"source": "de", "target": "en"}, "is not supported"),
        ({"format": "pdf"}, "format: Input should be 'text' or 'html'"),
        ({"alternatives": -1}, "alternatives"),
        ({"alternatives": "many"}, "alternatives"),
    ],
)
def test_a_bad_field_gets_400_with_the_cause(client, fields, cause):
    body = json.dumps({"q": SHEEP, **EN_DE, **fields})
    answer = client.post("/translate", content=body, headers={"content-type": JSON})
    assert answer.status_code == 400 and cause in answer.json()["error"]


@pytest.mark.parametrize(
    ("kind", "body", "cause"),
    [
        (JSON, b'{"q": ', "invalid JSON"),
        (JSON, b"[" * 100_000, "invalid JSON"),
        (JSON, b"[]", "must be an object"),
        (JSON, b'{"q": "\xe9"}', "not UTF-8"),
        (JSON, b"", "q: Field required"),
        (FORM, b"q=caf%E9", "not UTF-8"),
        (MULTIPART, PART + b"\xe9\r\n--b--\r\n", "not UTF-8"),
        (MULTIPART, PART + b"cut", "closing boundary"),
        (MULTIPART, b"no parts", "invalid multipart"),
        ("multipart/form-data", PART, "boundary"),
        ("text/plain", b"A dog.", "Content-Type must be"),
    ],
    ids=range(11),
)
def test_a_bad_body_gets_400_with_the_cause(client, kind, body, cause, caplog):
    answer = client.post("/translate", content=body, headers={"content-type": kind})
    assert answer.status_code == 400 and cause in answer.json()["error"]
    assert not caplog.records


def test_the_log_has_no_warning_for_each_request_and_no_text(start, caplog, monkeypatch):
    client = start(settings=Settings(max_len_a=0, max_len_b=2))
    caplog.set_level(logging.INFO, "aan_plugin")
    assert translate(client, f"Привет, мир! {SHEEP} https://example.com").status_code == 200
    assert not caplog.records
    monkeypatch.setattr(client.directions.all[0], "translate", lambda texts, *_: {}[texts[0]])
    answer = translate(client, SHEEP)
    assert answer.status_code == 500 and "KeyError" in answer.json()["error"]
    assert "KeyError" in caplog.text and SHEEP not in caplog.text
    assert metric(client, "aan_requests_total", status="500") == 1 and metric(client, "aan_queue_length") == 0


def test_the_key_guards_translating_and_nothing_else(start):
    client = start(api_key="secret")
    for key in (None, "secre", "sécret", 7, ["secret"]):
        assert translate(client, SHEEP, api_key=key).status_code == 403
    assert client.post("/detect", json={"q": SHEEP}).status_code == 403
    assert client.get("/health").json() == {"status": "ok"}
    assert client.get("/frontend/settings").json()["keyRequired"] is True
    client.headers["authorization"] = "Bearer secret"
    assert translate(client, SHEEP).json() == {"translatedText": SCHAF, "warnings": []}


def test_metrics_count_requests_under_labels_that_no_client_chooses(start):
    client = start()
    translate(client, [SHEEP, CAT], source="EN-nonsense")
    translate(client, SHEEP, target="nonsense")
    assert client.get("/nonsense").json() == {"error": "Not Found"}
    assert metric(client, "aan_requests_total", path="/translate", status="200") == 1
    assert metric(client, "aan_requests_total", path="/translate", status="400") == 1
    assert metric(client, "aan_request_seconds_count", path="/translate") == 1
    assert metric(client, "aan_characters_total", **EN_DE) == len(SHEEP + CAT)
    assert "nonsense" not in client.get("/metrics").text.lower()


def test_the_openapi_example_is_a_request_that_works(client):
    operation = client.get("/openapi.json").json()["paths"]["/translate"]["post"]
    assert set(operation["responses"]) == {"200", "400", "403", "408", "413", "429", "503"}
    bodies = operation["requestBody"]["content"]
    assert set(bodies) == {JSON, FORM, "multipart/form-data"}
    schema = bodies[JSON]["schema"]
    example = {name: schema["properties"][name]["examples"][0] for name in schema["required"]}
    assert client.post("/translate", json=example).json()["translatedText"]
    assert "openapi.json" in client.get("/", follow_redirects=True).text


def relabelled(model, folder, source, target):
    shutil.copytree(model, folder)
    config = json.loads((folder / "config.json").read_text()) | {"source_lang": source, "target_lang": target}
    del config["checksum"]
    (folder / "config.json").write_text(json.dumps(config | {"checksum": _digest(config)}))
    return folder


def test_several_models_give_several_directions(start, model, tmp_path):
    client = start(
        [model, relabelled(model, tmp_path / "a", "fra", "de"), relabelled(model, tmp_path / "b", "en", "pt_BR")]
    )
    targets = {language["code"]: language["targets"] for language in client.get("/languages").json()}
    assert targets == {"de": [], "en": ["de", "pt-BR"], "fr": ["de"], "pt-BR": []}
    assert translate(client, SHEEP, source="auto", target="pt").json()["detectedLanguage"]["language"] == "en"
    assert translate(client, CAT, source="fr-CA", target="deu").status_code == 200
    assert metric(client, "aan_characters_total", source="fr", target="de") == len(CAT)
    assert translate(client, SHEEP, source="auto").json()["translatedText"] == SCHAF
    assert client.post("/detect", json={"q": SHEEP}).json()[0]["language"] == "en"


def test_two_models_for_one_direction_are_refused_before_either_loads(model, tmp_path):
    with pytest.raises(InputError, match="both translate en to de"):
        ServedDirections([model, relabelled(model, tmp_path / "other", "eng", "DE")], pytest.fail)


@pytest.mark.parametrize(
    ("asked", "folders", "expected"),
    [
        ("EN_us", ["en"], {"en"}),
        ("deu_Latn", ["de"], {"de"}),
        ("zh-hant", ["zho_Hans", "zho_Hant"], {"zh-Hant"}),
        ("zh", ["zho_Hans", "zho_Hant"], {"zh-Hans"}),
        ("zh", ["yue"], set()),
        ("pt", ["pt", "pt_BR"], {"pt"}),
        ("pt-PT", ["pt_BR"], set()),
    ],
)
def test_language_codes_match_in_their_usual_spellings(asked, folders, expected):
    assert matching(asked, set(map(standard_code, folders))) == expected


@pytest.mark.parametrize("beam", [1, 4])
def test_a_fast_server_still_gives_alternatives_and_says_once_that_it_has_no_selector(start, caplog, beam):
    client = start(settings=Settings(SearchOptions(beam), fast=True))
    answer = client.post("/translate", json={"q": SHEEP, **EN_DE, "alternatives": 3}).json()
    assert answer["translatedText"] == SCHAF and len(answer["alternatives"]) == beam - 1
    assert caplog.text.count("has no selector") == 1
