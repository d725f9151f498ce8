import asyncio

import httpx
import pytest

from tests.helpers import aan
from tests.inference.serving.helpers import EN_DE, SHEEP


@pytest.mark.parametrize(
    "name", ["example.com", "localhost.example.com", "127.0.0.1.example.com:5000", "localhost@example.com", "null", ""]
)
def test_another_site_is_refused(client, name):
    for headers in ({"host": name}, {"origin": name}, {"origin": f"https://{name}"}):
        refused = client.post("/translate", data={"q": SHEEP, **EN_DE}, headers=headers)
        assert refused.status_code == 403 and "--allow-host" in refused.json()["error"]
        assert "access-control-allow-origin" not in refused.headers
        assert client.get("/metrics", headers=headers).status_code == 403


@pytest.mark.parametrize("name", ["localhost", "LocalHost.:3000", "app.localhost", "127.0.0.1:8080", "[::1]:5000"])
def test_this_machine_is_answered(client, name):
    answer = client.post("/translate", data={"q": SHEEP, **EN_DE}, headers={"host": name, "origin": f"http://{name}"})
    assert answer.status_code == 200 and answer.headers["access-control-allow-origin"] == "*"


@pytest.mark.parametrize(
    ("flags", "allowed"),
    [
        ([], []),
        (["--allow-host", "A.example"], ["a.example"]),
        (["--allow-host", "https://a.example:8443/", "--allow-host", "b.example"], ["a.example", "b.example"]),
        (["--allow-host", "*"], ["a.example", "b.example"]),
        (["--api-key", "secret"], ["a.example", "b.example"]),
        (["--api-key", "secret", "--allow-host", "b.example"], ["b.example"]),
    ],
)
def test_the_flags_decide_which_sites_may_call(model, monkeypatch, flags, allowed):
    apps = []
    monkeypatch.setattr("aan_plugin.inference.serving.server.serve", lambda app, *_: apps.append(app))
    assert aan("serve", model, "--port", 0, "--device", "cpu", "--threads", 1, *flags) == 0

    def status(method, path, headers):
        client = httpx.AsyncClient(transport=httpx.ASGITransport(apps[0]), base_url="http://localhost")
        return asyncio.run(client.request(method, path, headers=headers)).status_code

    for name in ("a.example", "b.example"):
        preflight = {"origin": f"https://{name}", "access-control-request-method": "POST"}
        assert status("OPTIONS", "/translate", preflight) == (200 if name in allowed else 403)
        assert status("GET", "/health", {"host": name}) == (200 if name in allowed else 403)


def test_what_is_no_name_stops_the_start(model, capsys):
    assert aan("serve", model, "--port", 0, "--allow-host", "a.example,b.example") == 2
    assert "--allow-host must be a name" in capsys.readouterr().err
