import grpc
import pytest

from callprep import Client
from callprep_server.cli import main
from callprep_server.errors import Refusal, StartError
from callprep_server.processes import supervisor
from callprep_server.rpc.credentials import Certificates, Tokens
from callprep_server.rpc.servicer import STREAM_METHODS, UNARY_METHODS
from tests.rpc.calls import (
    METRICS,
    PRUNE,
    REFLECTION,
    SERVICE,
    START,
    Stream,
    bearer,
    call,
    connect,
    failed_start,
    health,
    refusal,
    replace,
)
from tests.support.certificates import Authority
from tests.support.serving import eventually, serving


def tls_flags(pair):
    return "--tls-cert", pair.cert_file, "--tls-key", pair.key_file


def trusting(authority, pair=None):
    identity = [pair.key_file.read_bytes(), pair.cert_file.read_bytes()] if pair else []
    return grpc.ssl_channel_credentials(authority.ca_file.read_bytes(), *identity)


def accepted(function, *args, **keywords):
    try:
        function(*args, **keywords)
    except grpc.RpcError:
        return False
    return True


def reachable(server, credentials):
    with connect(server.address, credentials) as channel:
        return accepted(call, channel, "PruneJson", PRUNE)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("secrets")


@pytest.fixture(scope="module")
def authority(folder):
    return Authority(folder)


@pytest.fixture(scope="module")
def guarded(folder, authority):
    (folder / "tokens").write_text("secret-one\nsecret-two\nsecret-old\n")
    flags = tls_flags(authority.issue("server"))
    with serving(*flags, "--token-file", folder / "tokens", *METRICS) as server:
        yield server


@pytest.fixture
def channel(guarded, authority):
    with connect(guarded.address, trusting(authority)) as opened:
        yield opened


@pytest.mark.parametrize(
    "path",
    [
        *(SERVICE + method for method in (*UNARY_METHODS, *STREAM_METHODS)),
        REFLECTION,
        REFLECTION.replace("v1", "v1alpha"),
    ],
)
def test_every_rpc_but_health_refuses_before_it_reads_a_request(channel, path):
    error = refusal(Stream(channel, path).receive)
    assert (error.code, error.reason) == (grpc.StatusCode.UNAUTHENTICATED, "UNAUTHENTICATED")


def test_health_needs_no_token(channel):
    assert health(channel) == "SERVING"


@pytest.mark.parametrize(
    "header", ["Bearer secret", "Bearer secret-one1", "Bearer ", "secret-one", "Basic  secret-one"]
)
def test_a_near_miss_is_no_token(channel, header):
    error = refusal(call, channel, "PruneJson", PRUNE, metadata=[("authorization", header)])
    assert error.reason == "UNAUTHENTICATED"
    assert "secret" not in error.message


@pytest.mark.parametrize("token", ["secret-one", "secret-two"])
def test_the_client_connects_with_tls_and_any_of_the_tokens(guarded, authority, token):
    with Client(guarded.address, token=token, ca_file=authority.ca_file) as client:
        assert client.resolve_model("openai:gpt-5-mini").provider == "openai"


def test_a_tls_port_takes_no_plaintext(guarded):
    with connect(guarded.address) as plain:
        assert refusal(health, plain).code == grpc.StatusCode.UNAVAILABLE


def test_tokens_rotate_live_and_a_revoked_one_loses_its_stream(guarded, channel, folder):
    stream = Stream(channel, metadata=bearer("secret-old"))
    stream.exchange(START)
    replace(folder / "tokens", "secret-one\nsecret-two\nsecret-new\n")
    eventually(lambda: accepted(call, channel, "PruneJson", PRUNE, metadata=bearer("secret-new")))
    assert refusal(stream.exchange, b"").reason == "UNAUTHENTICATED"

    replace(folder / "tokens", "")
    eventually(lambda: guarded.metric("callprep_reload_failures_total", file="tokens") == 1)
    assert accepted(call, channel, "PruneJson", PRUNE, metadata=bearer("secret-new"))
    assert not accepted(call, channel, "PruneJson", PRUNE)
    assert "secret-" not in guarded.log()


def test_mutual_tls_admits_only_its_authoritys_clients_and_reloads_whole_pairs(tmp_path):
    old, new = Authority(tmp_path, "old"), Authority(tmp_path, "new")
    served, renewed = old.issue("served"), new.issue("renewed")
    member, stranger = old.issue("member"), new.issue("stranger")
    clients = tmp_path / "clients.pem"
    clients.write_bytes(old.ca_file.read_bytes())
    flags = (*tls_flags(served), "--tls-client-ca", clients, "--health-listen", "127.0.0.1:0")
    with serving(*flags, *METRICS) as server, connect(server.health_address) as probe:
        assert reachable(server, trusting(old, member))
        assert not reachable(server, trusting(old, stranger))
        assert not reachable(server, trusting(old))
        assert health(probe) == "SERVING"
        assert refusal(call, probe, "PruneJson", PRUNE).code == grpc.StatusCode.UNIMPLEMENTED

        replace(served.cert_file, renewed.cert_file.read_bytes())
        eventually(lambda: server.metric("callprep_reload_failures_total", file="tls"))
        assert reachable(server, trusting(old, member))

        replace(served.key_file, renewed.key_file.read_bytes())
        replace(clients, new.ca_file.read_bytes())
        eventually(lambda: reachable(server, trusting(new, stranger)))
        assert not reachable(server, trusting(new, member))
        assert not reachable(server, trusting(new))


@pytest.mark.parametrize(
    "flags",
    [
        (),
        ("--token-file", "tokens"),
        ("--tls-cert", "tls.crt", "--tls-key", "tls.key"),
    ],
)
def test_listening_beyond_loopback_needs_tls_and_authentication(flags):
    assert "--insecure" in failed_start("--listen", "0.0.0.0:0", *flags)


@pytest.mark.parametrize(
    "flags",
    [
        ("--insecure",),
        ("--tls-cert", "tls.crt", "--tls-key", "tls.key", "--token-file", "tokens"),
        ("--tls-cert", "tls.crt", "--tls-key", "tls.key", "--tls-client-ca", "ca.pem"),
    ],
)
def test_a_mesh_or_tls_with_authentication_may_listen_beyond_loopback(monkeypatch, flags):
    started = []
    monkeypatch.setattr(supervisor, "serve", started.append)
    main(["serve", "--listen", "0.0.0.0:50051", *flags])
    assert [str(settings.listen) for settings in started] == ["0.0.0.0:50051"]


@pytest.mark.parametrize("flag", ["--tls-cert", "--tls-key", "--tls-client-ca", "--token-file"])
def test_a_missing_file_stops_the_start(authority, tmp_path, flag):
    message = failed_start(*tls_flags(authority.issue("unused")), flag, tmp_path / "absent")
    assert f"{tmp_path / 'absent'}: No such file" in message


def test_a_key_of_another_certificate_or_an_empty_ca_file_stops_the_start(authority, tmp_path):
    one, other = authority.issue("one"), authority.issue("other")
    with pytest.raises(StartError, match="certificate and its unencrypted key"):
        Certificates(one.cert_file, other.key_file)
    (tmp_path / "empty").touch()
    with pytest.raises(StartError, match="holds no PEM certificate"):
        Certificates(*one, tmp_path / "empty")


def test_a_token_file_may_have_a_bom_crlf_comments_and_spaces(tmp_path):
    (tmp_path / "tokens").write_bytes(b"\xef\xbb\xbfone\r\n\r\n# two\r\n  three  ")
    tokens = Tokens(tmp_path / "tokens")
    tokens.check(bearer("one"))
    tokens.check([("authorization", "bearer three")])
    with pytest.raises(Refusal):
        tokens.check(bearer("# two"))


@pytest.mark.parametrize(
    ("content", "problem"),
    [(b"# none\n", "no token"), (b"ok\nsecret x\n", ":2:"), ("secret".encode("utf-16"), "UTF-8")],
)
def test_a_bad_token_file_is_refused_without_being_quoted(tmp_path, content, problem):
    (tmp_path / "tokens").write_bytes(content)
    with pytest.raises(StartError, match=problem) as caught:
        Tokens(tmp_path / "tokens")
    assert "secret" not in str(caught.value)


def test_only_the_servers_own_variable_lifts_its_demands(monkeypatch, capsys):
    monkeypatch.setattr(supervisor, "serve", lambda _: 0)
    monkeypatch.setenv("CALLPREP_INSECURE", "true")
    assert main(["serve", "--listen", "0.0.0.0:50051"]) == 1
    assert "CALLPREP_SERVE_INSECURE" in capsys.readouterr().err
    monkeypatch.setenv("CALLPREP_SERVE_INSECURE", "true")
    assert main(["serve", "--listen", "0.0.0.0:50051"]) == 0
