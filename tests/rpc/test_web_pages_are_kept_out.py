import pytest

from callprep_server.cli import main
from callprep_server.processes import supervisor
from tests.rpc.calls import METRICS, SERVICE
from tests.rpc.web import HTTP, post, request
from tests.support.serving import serving

ALLOWED = "https://app.example"
STRANGERS = [
    "https://evil.example",
    "null",
    "",
    "http://app.example",
    "https://app.example:8443",
    "https://app.example.evil.example",
    "http://localhost:3000",
]


@pytest.fixture(scope="module")
def server():
    with serving(*HTTP, *METRICS, "--http-origins", "HTTPS://App.Example:443/, http://b:1") as one:
        yield one


def preflight(server, origin):
    headers = {"origin": origin, "access-control-request-method": "POST"}
    return request(server, "OPTIONS", SERVICE + "ListModels", headers=headers)


@pytest.mark.parametrize("origin", STRANGERS)
def test_another_origin_gets_no_answer_and_no_preflight(server, origin):
    before = server.metric("callprep_errors_total", reason="ORIGIN_NOT_ALLOWED")
    for reply in (post(server, "ListModels", {}, origin=origin), preflight(server, origin)):
        assert (reply.status, reply.info.reason) == (403, "ORIGIN_NOT_ALLOWED")
        assert "access-control-allow-origin" not in reply.headers
    assert server.metric("callprep_errors_total", reason="ORIGIN_NOT_ALLOWED") == before + 2


@pytest.mark.parametrize(
    "kind", [None, "text/plain", "application/x-www-form-urlencoded", "multipart/form-data"]
)
def test_a_request_that_needs_no_preflight_is_no_call_even_without_an_origin(server, kind):
    assert post(server, "ListModels", {}, content_type=kind).status == 415


def test_an_allowed_origin_may_call_and_read_errors(server):
    asked = preflight(server, ALLOWED)
    assert "authorization" in asked.headers["access-control-allow-headers"]
    replies = [asked, *(post(server, m, {}, origin=ALLOWED) for m in ("ListModels", "PruneJson"))]
    assert [reply.status for reply in replies] == [204, 200, 400]
    assert {reply.headers["access-control-allow-origin"] for reply in replies} == {ALLOWED}


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("evil.example:8080", 403),
        ("localhost.evil.example", 403),
        ("127.0.0.1.evil.example", 403),
        ("LOCALHOST:8080", 200),
        ("[::1]:8080", 200),
        ("app.example", 200),
    ],
)
def test_a_name_that_was_rebound_to_an_open_server_is_refused(server, host, status):
    assert post(server, "ListModels", {}, host=host).status == status


def test_a_server_in_a_mesh_takes_any_name_but_still_no_page():
    with serving(*HTTP, "--insecure") as server:
        assert post(server, "ListModels", {}, host="callprep.svc").status == 200
        rebound = post(server, "ListModels", {}, host="evil.example", origin="http://evil.example")
        assert rebound.status == 403


@pytest.mark.parametrize("word", ["*", "null", "app.example", "https://*.a.example", "http://a/b"])
def test_what_is_no_origin_stops_the_start(word, capsys, monkeypatch):
    monkeypatch.setattr(supervisor, "serve", lambda _: 0)
    with pytest.raises(SystemExit):
        main(["serve", *HTTP, "--http-origins", word])
    assert "is not an origin" in capsys.readouterr().err
