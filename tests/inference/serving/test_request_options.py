"""A request may set the decoding options that are declared safe, within their bounds."""

import pytest

from aan_plugin import Translator
from aan_plugin.formats.folder import Defaults
from aan_plugin.inference.options import OPTIONS, REQUEST_OPTIONS
from aan_plugin.inference.settings import Settings
from aan_plugin.workflow.demo.corpus import generate

# The model is unsure of words in a wrong order, so the beam matters.
LINES = [f"{pair.en} Sees 12345 {' '.join(pair.en[:-1].lower().split()[::-1])}." for pair in generate(20)]
ASKED = {"q": LINES, "source": "en", "target": "de"}


@pytest.mark.parametrize("options", [{"beam": 1}, {"split": "none"}, {"carry": False}], ids=str)
def test_an_option_holds_for_its_own_request_alone(client, model, options):
    translator = Translator.load(model, "cpu", threads=1)
    wanted, usual = translator.translate(LINES, **options), translator.translate(LINES)
    assert wanted != usual
    assert client.post("/translate", json=ASKED | options).json()["translatedText"] == wanted
    assert client.post("/translate", data=ASKED | options).json()["translatedText"] == wanted
    assert client.post("/translate", json=ASKED).json()["translatedText"] == usual


def test_a_seed_gives_other_samples(start):
    client = start(settings=Settings.from_options(Defaults(), sampling=True))
    found = [client.post("/translate", json=ASKED | {"seed": seed}).json() for seed in (2**63 - 1, 1, None)]
    assert found[0]["translatedText"] != found[1]["translatedText"] == found[2]["translatedText"]


@pytest.mark.parametrize(
    ("name", "value"), [("beam", 5), ("beam", 0), ("split", "words"), ("seed", -1), ("seed", 2**63), ("lenpen", 2)]
)
def test_what_is_out_of_bounds_or_not_offered_is_refused_by_name(client, name, value):
    answer = client.post("/translate", json=ASKED | {name: value})
    assert answer.status_code == 400 and name in answer.json()["error"].split(":")[1]


def test_the_openapi_document_has_the_offered_options(client):
    body = client.get("/openapi.json").json()["paths"]["/translate"]["post"]["requestBody"]
    fields = body["content"]["application/json"]["schema"]["properties"]
    assert fields.keys() & OPTIONS.keys() == {"source", "target", *REQUEST_OPTIONS}
