import contextlib
import gzip
import json
import re
import signal
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from google.protobuf import json_format
from google.protobuf.message_factory import GetMessageClass

from callprep_server import limits
from callprep_server.rpc.servicer import CONTRACT, UNARY_METHODS
from tests.rpc.calls import (
    METRICS,
    MIB,
    PRUNE,
    SERVICE,
    Hold,
    call,
    connect,
    failed_start,
    refusal,
    replace,
    rigged,
)
from tests.rpc.web import HTTP, JSON, PROTOBUF, dial, post, receive, request
from tests.support.certificates import Authority
from tests.support.data import ROOT
from tests.support.serving import eventually, serving

BODY = json.dumps({"model": "openai:gpt-5-mini", "messages": [{"role": "user", "content": "é😀"}]})
REQUESTS = {
    "PruneMessages": {"messages": [{"role": "ROLE_USER", "text": "Hello"}]},
    "PruneJson": {"json": BODY, "format": "FORMAT_OPENAI_CHAT"},
    "PrepareCall": {"json": BODY, "format": "FORMAT_OPENAI_CHAT"},
    "AdaptCall": {"json": '{"model":"openai:tts-1"}', "url": "https://a.test/v1/audio/speech"},
    "ResolveModel": {"id": "openai:gpt-5-mini"},
    "ListModels": {"page_size": 3},
}


@pytest.fixture(scope="module")
def server():
    with rigged(*HTTP, *METRICS, "--config", ROOT / "examples/models.yaml") as started:
        yield started


def encoded(method, fields):
    kind = GetMessageClass(CONTRACT.methods_by_name[method].input_type)
    return json_format.ParseDict(fields, kind()).SerializeToString()


def begin(server, length, first=b""):
    """A connection on which only the start of a request has been sent."""
    connection = dial(server)
    headers = {"content-type": PROTOBUF, "content-length": str(length)}
    connection.request("POST", SERVICE + "PruneJson", first, headers)
    return contextlib.closing(connection)


@pytest.mark.parametrize("method", UNARY_METHODS)
def test_every_unary_rpc_gives_grpcs_answer_as_protobuf_and_as_json(server, method):
    kind = GetMessageClass(CONTRACT.methods_by_name[method].output_type)
    sent = encoded(method, REQUESTS[method])
    with connect(server.address) as channel:
        expected = kind.FromString(call(channel, method, sent))
    binary, text = post(server, method, sent), post(server, method, REQUESTS[method])
    assert (binary.headers["content-type"], text.headers["content-type"]) == (PROTOBUF, JSON)
    assert kind.FromString(binary.body) == json_format.Parse(text.body, kind()) == expected


@pytest.mark.parametrize(
    ("method", "fields", "status"),
    [
        ("ResolveModel", {"id": "opnai:gpt-5-mini"}, 404),
        ("PruneJson", {"json": "[", "format": "FORMAT_AI_SDK"}, 400),
        ("PruneJson", REQUESTS["PruneJson"] | {"options": {"maxInputTokens": 1}}, 400),
    ],
)
def test_a_refusal_has_grpcs_code_message_and_details(server, method, fields, status):
    with connect(server.address) as channel:
        expected = refusal(call, channel, method, encoded(method, fields))
    reply = post(server, method, fields)
    assert (reply.status, reply.json["code"]) == (status, expected.code.name.lower())
    assert (reply.json["message"], reply.info.reason) == (expected.message, expected.reason)
    assert reply.info.metadata == expected.metadata


@pytest.mark.parametrize(
    ("fields", "path", "problem"),
    [
        ({"options": {"maxInputToken": 5}}, "options.maxInputToken", "maxInputTokens"),
        ({"options": {"maxInputTokens": "secret"}}, "options.maxInputTokens", "a number"),
        ({"options": {"maxInputTokens": 1e400}}, "request", "JSON is malformed"),
        ({"options": {"reasoning": "secret"}}, "options.reasoning", "REASONING_ALL"),
        ({"options": "secret"}, "options", "an object"),
        ({"messages": {"secret": 1}}, "messages", "a list"),
        ({"messages": [{}, {"text": ["secret"]}]}, "messages[1].text", "a string"),
        ({"messages": [{"text": "secret", "parts": {}}]}, "messages[0]", "exclude each other"),
        ({"messages": [{"text": "secret\ud83d"}]}, "request", "surrogate"),
        ({"json": "secret"}, "json", "no field"),
        (["secret"], "request", "object"),
    ],
)
def test_bad_json_is_refused_by_its_field_without_being_quoted(server, fields, path, problem):
    reply = post(server, "PruneMessages", fields)
    assert (reply.status, reply.info.metadata["field"]) == (400, path)
    assert problem in reply.json["message"]
    assert b"secret" not in reply.body


def test_a_body_that_is_given_as_an_object_is_told_to_be_a_string(server):
    reply = post(server, "PruneJson", {"json": json.loads(BODY)})
    assert reply.json["message"].startswith("json: must be a string that holds the JSON")
    assert "surrogate" in post(server, "PruneJson", {"json": "\ud83d"}).json["message"]


def test_json_may_have_a_bom_crlf_a_charset_and_gzip(server):
    text = b'\xef\xbb\xbf{\r\n"id": "openai:gpt-5-mini"}\r\n'
    headers = {"content_type": "Application/JSON; charset=UTF-8", "content_encoding": "gzip"}
    reply = post(server, "ResolveModel", gzip.compress(text), **headers)
    assert reply.json["modelId"] == "gpt-5-mini"
    assert post(server, "ResolveModel", text, **headers).status == 400
    assert "withheld" not in server.log()


def test_what_is_no_unary_call_is_told_what_is(server):
    assert post(server, "Prune", {}).status == 404
    assert post(server, "PruneStream", {}).status == 501
    assert request(server, "GET", SERVICE + "ListModels").status == 405
    assert JSON in post(server, "ListModels", {}, content_type="text/plain").json["message"]
    assert post(server, "ListModels", {}, connect_timeout_ms="-1").info.reason == "INVALID_FIELD"


def test_a_request_past_a_limit_is_refused_before_it_is_all_read(server):
    with begin(server, limits.MAX_REQUEST_BYTES + 1) as connection:
        assert receive(connection).info.reason == "LIMIT_EXCEEDED"
    bomb = gzip.compress(bytes(100 * MIB), 1)
    inflated = post(server, "PruneJson", bomb, content_encoding="gzip").info
    assert int(inflated.metadata["value"]) < 100 * MIB
    many = {"messages": [{}] * (limits.MAX_ENVELOPE_VALUES + 2)}
    assert post(server, "PruneMessages", many).info.metadata["what"] == "values in a JSON request"


def test_a_call_is_counted_and_given_up_at_its_deadline(server, tmp_path):
    def abandoned():
        return server.metric("callprep_errors_total", method="PruneJson", reason="ABANDONED")

    before, hold = abandoned(), Hold(tmp_path / "hold")
    for timeout in ("0", "200"):
        reply = post(server, "PruneJson", hold.request, connect_timeout_ms=timeout)
        assert (reply.status, reply.json["code"]) == (504, "deadline_exceeded")
    hold.release()
    with begin(server, 100):
        assert post(server, "PruneJson", PRUNE).status == 200
    eventually(lambda: abandoned() == before + 3)


def test_load_is_shed_by_the_same_limits(tmp_path):
    hold = Hold(tmp_path / "hold")
    flags = ("--in-flight-mib", 1, "--memory-mib", 1)
    with rigged(*HTTP, *flags) as server, connect(server.address) as channel:
        held = hold.occupy(channel)
        assert post(server, "PruneJson", hold.request).status == 429
        hold.release()
        held.result()
        with begin(server, len(PRUNE)) as oldest:
            assert post(server, "PruneJson", PRUNE).status == 200
            with begin(server, len(PRUNE)) as slow:
                assert receive(slow).info.metadata["what"] == "bytes of memory"
            oldest.send(PRUNE)
            assert receive(oldest).status == 200


def test_a_drain_fails_health_closes_connections_and_finishes_calls(tmp_path):
    hold = Hold(tmp_path / "hold")
    with (
        rigged(*HTTP, "--drain-delay", 1.5) as server,
        ThreadPoolExecutor() as pool,
        begin(server, 8 * MIB) as arriving,
    ):
        assert request(server, "GET", "/healthz").status == 200
        assert post(server, "PruneJson", PRUNE).headers["connection"] is None
        held = pool.submit(post, server, "PruneJson", hold.request)
        eventually(hold.started)
        server.process.send_signal(signal.SIGTERM)
        eventually(lambda: request(server, "GET", "/healthz").status == 503)
        assert post(server, "PruneJson", PRUNE).headers["connection"] == "close"
        host, port = server.http_address.split(":")

        def closed():
            with socket.socket() as probe:
                return probe.connect_ex((host, int(port)))

        eventually(closed)
        hold.release()
        assert held.result().body == b"released"
        arriving.send(b"!echo".ljust(8 * MIB, b"\0"))
        assert len(receive(arriving).body) == 8 * MIB
        assert server.process.wait(10) == 0


def test_an_old_connection_is_closed_after_its_answer():
    with serving(*HTTP, "--connection-age", 1) as server, contextlib.closing(dial(server)) as one:

        def closing():
            one.request("GET", "/healthz")
            return receive(one).headers["connection"] == "close"

        assert not closing()
        eventually(closing)


def test_counting_stops_at_the_deadline_on_both_transports(server):
    spin = b"!count".ljust(MIB, b"\0")
    assert post(server, "PruneJson", spin, connect_timeout_ms="200").status == 504
    with connect(server.address) as channel:
        assert refusal(call, channel, "PruneJson", spin, 0.2).code.name == "DEADLINE_EXCEEDED"
    eventually(lambda: server.metric("callprep_in_flight_bytes") == 0, 5)
    assert not server.events("internal error")


def test_workers_share_the_port_its_tokens_and_its_reloaded_certificates(tmp_path):
    old, new = Authority(tmp_path, "old"), Authority(tmp_path, "new")
    served, renewed = old.issue("served"), new.issue("renewed")
    member, stranger = old.issue("member"), new.issue("stranger")
    clients, tokens = tmp_path / "clients.pem", tmp_path / "tokens"
    clients.write_bytes(old.ca_file.read_bytes())
    tokens.write_text("secret")

    def status(authority, pair, token="secret"):
        tls = ssl.create_default_context(cafile=authority.ca_file)
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if pair:
            tls.load_cert_chain(*pair)
        with contextlib.suppress(OSError):
            return post(server, "PruneJson", PRUNE, tls, authorization=f"Bearer {token}").status

    flags = ("--tls-cert", served.cert_file, "--tls-key", served.key_file, "--workers", 2)
    flags += ("--tls-client-ca", clients, "--token-file", tokens, "--log-level", "debug")
    with serving(*HTTP, *flags) as server:
        assert {status(old, member) for _ in range(30)} == {200}
        assert len({event["pid"] for event in server.events("call")}) == 2
        assert status(old, member, "secre") == 401
        assert status(old, stranger) is status(old, None) is None

        replace(served.cert_file, renewed.cert_file.read_bytes())
        replace(served.key_file, renewed.key_file.read_bytes())
        replace(clients, new.ca_file.read_bytes())
        eventually(lambda: all(status(new, stranger) == 200 for _ in range(20)))
        assert status(new, member) is status(new, None) is None


def test_the_http_port_refuses_to_listen_openly_or_on_a_port_in_use(server):
    assert "--insecure" in failed_start("--http-listen", "0.0.0.0:0")
    assert "in use" in failed_start("--http-listen", server.http_address)


@pytest.mark.programs
def test_the_commands_in_the_docs_print_what_the_docs_say(server):
    page = (ROOT / "docs/reference/http.md").read_text(encoding="utf-8")
    examples = re.findall(r"```sh\n((?:grpc|c)url .*?)```\n\n```json\n(.*?)```", page, re.DOTALL)
    assert {command.split()[0] for command, _ in examples} == {"curl", "grpcurl"}
    for command, printed in examples:
        command = command.replace("127.0.0.1:8080", server.http_address)
        command = command.replace("127.0.0.1:50051", server.address)
        done = subprocess.run(["bash", "-c", command], capture_output=True, check=True)
        assert json.loads(printed).items() <= json.loads(done.stdout).items()
