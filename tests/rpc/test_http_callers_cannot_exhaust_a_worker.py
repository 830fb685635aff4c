import contextlib
import gzip
import socket

import psutil
import pytest

from tests.rpc.calls import METRICS, MIB, PRUNE, SERVICE, Hold, rigged
from tests.rpc.web import HTTP, PROTOBUF, dial, post, receive
from tests.support.serving import eventually, serving


@pytest.fixture(scope="module")
def server():
    with rigged(*HTTP, *METRICS, "--in-flight-mib", 20) as started:
        yield started


def sent(server, body, **headers):
    """A connection with a request on it, whose answer has not been read."""
    connection = dial(server)
    connection.request("POST", SERVICE + "PruneJson", body, {"content-type": PROTOBUF} | headers)
    return contextlib.closing(connection)


def test_a_strangers_body_is_not_inflated(tmp_path):
    (tmp_path / "tokens").write_text("secret")
    bomb = gzip.compress(bytes(16 * MIB)) * 64
    with serving(*HTTP, "--token-file", tmp_path / "tokens") as server:
        worker = psutil.Process(server.process.pid)
        before = sum(worker.cpu_times()[:2])
        with sent(server, bomb, **{"content-encoding": "gzip"}) as connection:
            assert receive(connection).status == 401
            connection.request("GET", "/healthz")  # It waits until the body has been passed over.
            assert receive(connection).status == 200
        assert sum(worker.cpu_times()[:2]) - before < 0.4  # Inflating takes five times that.


@pytest.mark.parametrize("encoding", ["br", "zstd"])
def test_an_unknown_encoding_is_unimplemented(server, encoding):
    reply = post(server, "PruneJson", PRUNE, content_encoding=encoding)
    assert (reply.status, reply.json["code"]) == (501, "unimplemented")
    assert reply.headers["accept-encoding"] == "gzip"


def test_gzip_that_is_cut_short_is_malformed(server):
    reply = post(server, "PruneJson", gzip.compress(PRUNE)[:-9], content_encoding="gzip")
    assert reply.info.reason == "MALFORMED"


def test_a_caller_that_has_closed_its_sending_side_is_answered(server, tmp_path):
    hold = Hold(tmp_path / "hold")
    with sent(server, hold.request) as connection:
        connection.sock.shutdown(socket.SHUT_WR)
        eventually(hold.started)
        assert post(server, "PruneJson", PRUNE).status == 200
        hold.release()
        assert receive(connection).body == b"released"
        assert connection.sock.recv(1) == b""


def test_a_caller_that_waits_to_send_its_body_is_told_to(server):
    headers = {"expect": "100-continue", "content-length": str(len(PRUNE))}
    with sent(server, b"", **headers) as connection:
        assert connection.sock.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.send(PRUNE)
        assert receive(connection).status == 200


def test_an_answer_that_is_not_read_counts_and_times_out(server):
    large = b"!echo".ljust(16 * MIB, b"\0")
    with sent(server, large) as stalled:
        stalled.sock.recv(1, socket.MSG_PEEK)
        assert post(server, "PruneJson", large).status == 429
        eventually(lambda: server.metric("callprep_in_flight_bytes"))  # The gauge lags a little.
        eventually(lambda: server.metric("callprep_in_flight_bytes") == 0)
        assert len(post(server, "PruneJson", large).body) == len(large)
