"""`source=auto`, `/detect`, and what real clients send. The sample sentences are model-written."""

import pytest
from libretranslatepy import LibreTranslateAPI

from aan_plugin.text.framing import Framing
from tests.framed import MADLAD, NLLB, framed
from tests.inference.serving.helpers import SCHAF, SHEEP, metric, translate

FRENCH = "Le chat dort sur le canapé depuis ce matin."
GERMAN = "Mein Chef war fast die ganze Woche krank."
ENGLISH = "The old farmer sees a small dog and calls the sheep."
JAPANESE = "今日は天気がいいので、公園を散歩しました。"
SIMPLIFIED, TRADITIONAL = "这个问题我们明天开会的时候再讨论。", "這個問題我們明天開會的時候再討論。"


def auto(client, q, **fields):
    return translate(client, q, source="auto", **fields)


def languages_of(answer):
    return [found["language"] for found in answer.json()["detectedLanguage"]]


@pytest.mark.parametrize("q", [FRENCH, FRENCH.upper(), [SHEEP, FRENCH], "Bonjour tout le monde", "Où est la gare ?"])
def test_a_language_that_no_model_reads_is_refused_by_name(client, q):
    answer = auto(client, q)
    assert answer.status_code == 400 and "French (fr)" in answer.json()["error"]


@pytest.mark.slow
def test_each_text_has_its_own_language_and_the_targets_is_unchanged(client):
    answer = auto(client, [GERMAN, SHEEP, " Das Kind will bald ins Bad.\r\n", ""], alternatives=1)
    assert answer.json()["translatedText"] == [GERMAN, SCHAF, " Das Kind will bald ins Bad.\r\n", ""]
    assert languages_of(answer) == ["de", "en", "de", "en"]
    assert answer.json()["alternatives"][0] == []


def test_short_or_unclear_text_is_translated(client):
    texts = ["OK", "Die", "42", "RIO DE JANEIRO", "José María de la Cruz", "git rebase --onto %s", "Hello [X21X]!"]
    texts += ["Jean-Pierre Lefèvre met François Hollande", "https://example.org/le/chat/dort/sur/le/canape"]
    assert auto(client, texts).json()["translatedText"] == translate(client, texts).json()["translatedText"]


def test_html_is_identified_by_its_prose(client):
    page = f'<script>// {ENGLISH * 9}</script><p title="{ENGLISH}">{GERMAN}</p>'
    assert auto(client, page, format="html").json()["translatedText"] == page
    page = f'<p title="{FRENCH}">{SHEEP}</p><code>{FRENCH * 9}</code>'
    assert auto(client, page, format="html").json()["translatedText"] == page.replace(SHEEP, SCHAF)


@pytest.mark.parametrize(("form", "line"), [("text", "{}\n"), ("html", "<p><b>{}</b></p>\n")])
def test_only_the_readable_lines_of_a_mixed_text_are_translated(client, form, line):
    text = "".join(map(line.format, [GERMAN, ENGLISH, FRENCH, GERMAN]))
    answer = auto(client, text, format=form).json()
    assert answer["translatedText"] == text.replace(ENGLISH, translate(client, ENGLISH).json()["translatedText"])
    assert "language" in answer["warnings"]


@pytest.mark.parametrize(
    ("q", "language"),
    [
        ("今天Google宣布将在明年推出新的翻译服务，支持一百多种语言。", "zh-Hans"),
        ("昨日IBMは新しい製品を発表しました。", "ja"),
        ("你好，世界", "zh-Hans"),
        ("Привет, мир", "bg"),  # Bulgarian has both words too
        ("Спасибо Большое Дорогой Друг", "ru"),
    ],
)
def test_text_in_a_script_that_is_not_served_is_named_and_refused(client, q, language):
    assert client.post("/detect", json={"q": q}).json()[0]["language"] == language
    answer = auto(client, q)
    assert answer.status_code == 400 and f"({language})" in answer.json()["error"]


def test_a_symbol_or_a_quoted_word_of_another_script_is_translated(client):
    assert languages_of(auto(client, ["π", "Say Привет", "Welcome to 北京"])) == ["en"] * 3


@pytest.mark.parametrize("lines", [[GERMAN, FRENCH], [FRENCH, GERMAN, FRENCH]])
def test_a_text_with_a_line_in_the_target_language_is_not_refused(client, lines):
    answer = auto(client, "\n".join(lines)).json()
    assert (answer["translatedText"], answer["warnings"]) == ("\n".join(lines), ["language"])


def test_short_lines_amid_the_target_language_go_by_their_likeliest_language(client):
    german = [GERMAN, "Das Kind will bald ins Bad.", "Vielen Dank!", "Hier klicken.", "Hallo", "Bis bald", "42"]
    english = ["Click here.", "A dog runs."]
    translated = translate(client, english).json()["translatedText"]
    before = metric(client, "aan_characters_total", source="en", target="de")
    assert auto(client, "\n".join(german + english)).json()["translatedText"] == "\n".join(german + translated)
    assert metric(client, "aan_characters_total", source="en", target="de") - before == len("\n".join(english))


def test_a_named_source_is_obeyed_with_a_warning(client):
    french, english = translate(client, [FRENCH, SHEEP]).json()["warnings"]
    assert "language" in french and english == []


def test_detect_names_languages_that_are_not_served_too(client):
    found = client.post("/detect", json={"q": [FRENCH, GERMAN, ENGLISH, TRADITIONAL]}).json()
    assert [each["language"] for each in found] == ["fr", "de", "en", "zh-Hant"]
    assert all(50 < each["confidence"] <= 100 for each in found)


def test_a_multilingual_model_is_told_each_texts_language(start, tmp_path):
    client = start([framed(tmp_path / "model", NLLB)])
    answer = auto(client, [JAPANESE, GERMAN, SIMPLIFIED, TRADITIONAL, "OK"], target="zh")
    assert languages_of(answer) == ["ja", "de", "zh-Hans", "zh-Hant", "en"]
    assert answer.json()["translatedText"][2] == SIMPLIFIED
    for source, text in (("ja", JAPANESE), ("de", GERMAN), ("zh-Hant", TRADITIONAL)):
        assert metric(client, "aan_characters_total", source=source, target="zh-Hans") == len(text)
    assert translate(client, SHEEP, target="zt").status_code == 200
    assert metric(client, "aan_characters_total", target="zh-Hant") == len(SHEEP)


def test_a_model_from_many_languages_lists_them(start, tmp_path):
    client = start([framed(tmp_path / "model", Framing(any_source=True), ("", "de"))])
    listed = {language["code"]: language for language in client.get("/languages").json()}
    assert listed["fr"] == {"code": "fr", "name": "French", "targets": ["de"]} and len(listed) > 100
    answer = auto(client, [FRENCH, GERMAN])
    assert languages_of(answer) == ["fr", "de"] and answer.json()["translatedText"][1] == GERMAN


@pytest.mark.slow
def test_hundreds_of_languages_are_listed_in_under_a_megabyte(start, tmp_path):
    letters = "abcdefghijklmnopq"
    codes = ["en", "de", *(f"q{one}{other}" for one in letters for other in letters + "rstuvwxyz")]
    tags = dict.fromkeys([*codes, "en_xx_simple"], MADLAD.target_tags[next(iter(MADLAD.target_tags))])
    framing = Framing(MADLAD.source, MADLAD.target, target_tags=tags, any_source=True)
    answer = start([framed(tmp_path / "model", framing)]).get("/languages")
    targets = {language["code"]: language["targets"] for language in answer.json()}
    assert len(answer.content) < 1_000_000
    assert targets["fr"] == sorted(codes) and targets["qaa"] == ["de", "en"]


def test_a_field_that_is_not_honoured_is_refused(client):
    answer = translate(client, SHEEP, formality="more")
    assert answer.status_code == 400 and "'formality': no such field" in answer.json()["error"]
    assert client.post("/detect?target=de", json={"q": SHEEP}).status_code == 400


def test_what_clients_send_is_taken(client, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    api = LibreTranslateAPI(str(client.base_url), api_key="unneeded")
    assert api.translate(GERMAN, "auto", "de") == GERMAN and api.detect(FRENCH)[0]["language"] == "fr"
    mastodon = {"q": [f"<p>{SHEEP}</p>"], "source": "auto", "target": "de", "format": "html", "api_key": None}
    assert client.post("/translate", json=mastodon).json()["translatedText"] == [f"<p>{SCHAF}</p>"]
    deep_translator = {"q": SHEEP, "source": "auto", "target": "de", "format": "text", "api_key": "unneeded"}
    assert client.post("/translate", params=deep_translator).json()["translatedText"] == SCHAF
    assert client.post("/detect", data={"q": SHEEP, "api_key": ""}).json()[0]["language"] == "en"
