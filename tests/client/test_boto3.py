"""What is particular to the hook for boto3. tests/docs runs it through a long loop."""

import json
from urllib.parse import unquote

import pytest

from callprep import CallprepError, Client
from tests.mock.provider import Provider

pytestmark = pytest.mark.peers

CLAUDE = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
HELLO = [{"role": "user", "content": [{"text": "Hi"}]}]


@pytest.fixture
def home():
    with Provider() as provider:
        yield provider


@pytest.fixture
def away():
    with Provider() as provider:
        yield provider


@pytest.fixture
def hooked(home, away, tmp_path, monkeypatch):
    import boto3

    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    aliases = {"near": {"model": f"bedrock:{CLAUDE}", "failover": ["away:big"]}, "far": "away:big"}
    endpoint = {"api": "bedrock-converse", "baseUrl": away.url}
    config = {"providers": {"away": endpoint, "team": {"languageModels": aliases}}}
    (tmp_path / "models.json").write_text(json.dumps(config))
    session = boto3.Session("secret-id", "secret-key", "secret-token", "us-east-1")
    sdk = session.client("bedrock-runtime", endpoint_url=home.url)
    return lambda **options: Client.embedded(tmp_path / "models.json").hook_boto3(sdk, **options)


def test_the_signature_is_of_the_prepared_request(hooked, home):
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    hooked().converse(modelId="team:near", messages=HELLO * 2)
    (seen,) = home.seen
    assert (seen.model, len(seen.body["messages"])) == (CLAUDE, 1)
    names = seen.headers["authorization"].split("SignedHeaders=")[1].split(",")[0].split(";")
    request = AWSRequest(
        "POST", home.url + seen.target, {n: seen.headers[n] for n in names}, seen.raw
    )
    request.context["timestamp"] = seen.headers["x-amz-date"]
    auth = SigV4Auth(Credentials("secret-id", "secret-key"), "bedrock", "us-east-1")
    signed = auth.string_to_sign(request, auth.canonical_request(request))
    assert seen.headers["authorization"].endswith(auth.signature(signed, request))


def test_another_host_gets_its_own_key_and_no_signature(hooked, home, away):
    home.cues = [429]
    hooked(providers={"away": "away-key"}).converse(modelId="team:near", messages=HELLO)
    (seen,) = away.seen
    assert (seen.model, seen.key) == ("big", "away-key")
    assert "secret" not in str(seen.headers)


def test_invoke_model_is_prepared_for_claude(hooked, home):
    hello = {"role": "user", "content": "Hi"}
    blank = {"role": "assistant", "content": ""}
    body = {"anthropic_version": "bedrock-2023-05-31", "messages": [hello, blank, hello]}
    sdk = hooked()
    with pytest.raises(sdk.exceptions.ClientError):  # The mock has no such path.
        sdk.invoke_model(modelId="team:near", body=json.dumps(body))
    (seen,) = home.seen
    assert unquote(seen.target) == f"/model/{CLAUDE}/invoke"
    assert blank not in json.loads(seen.raw)["messages"]


def test_hooking_again_replaces_the_options(hooked, away):
    hooked(providers={"away": "away-key"})
    with pytest.raises(CallprepError, match="providers="):
        hooked().converse(modelId="team:far", messages=HELLO)
    assert not away.seen
