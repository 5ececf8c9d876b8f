"""No client holds the server up. Each test ends with other clients being answered."""

import contextlib
import json
import socket
import threading
import time
from unittest import mock

import pytest

from keras_transformer.server import bodies, connections, turns
from keras_transformer.server.reading import Upload
from keras_transformer.text import layout
from tests.helpers import MODEL, backend_free
from tests.server.running import command, multipart, scripted_directions, serving, until

pytestmark = backend_free
DIRECTION = {"source": "en", "target": "de"}
HALF_A_HEADER = b"POST /translate HTTP/1.1\r\nHost: localhost\r\nContent-"
GONE = 'keras_transformer_requests_total{route="translate",status="499"}'


@pytest.fixture
def client(capfd):
    with serving(scripted_directions(str.title), keys=["key"]) as client:
        yield client
        assert client.call("/health")[0] == client.translate("dog", api_key="key")[0] == 200
    assert capfd.readouterr().err == ""


def connect(client, data=b"", buffer_size=None):
    connection = socket.socket()
    if buffer_size:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, buffer_size)
    connection.settimeout(60)
    connection.connect(("127.0.0.1", client.port))
    connection.sendall(data)
    return connection


def rest_of(connection):
    """All that the server sends until it closes the connection."""
    received = b""
    with connection, contextlib.suppress(ConnectionResetError):
        while block := connection.recv(65_536):
            received += block
    return received


def test_more_silent_connections_than_file_descriptors():
    resource = pytest.importorskip("resource")
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < 2_000:
        resource.setrlimit(resource.RLIMIT_NOFILE, (2_000, hard))
    limited = "sh", "-c", 'ulimit -n 512 && exec "$@"', "sh"
    with command(MODEL, before=limited) as client, contextlib.ExitStack() as opened:
        for number in range(1_100):
            opened.enter_context(connect(client, HALF_A_HEADER * (number % 2)))
        assert client.call("/health")[0] == client.translate("A dog.")[0] == 200
        assert client.metric("process_open_fds") < 512
        client.process.terminate()
        assert client.process.wait(60) == 0 and client.process.stderr.read() == ""


def test_a_connection_that_sends_no_whole_header_is_closed(client, monkeypatch):
    monkeypatch.setattr(connections, "SECONDS_FOR_A_HEADER", 0.2)
    request = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"
    idle, later = connect(client, request), connect(client, request)
    assert b"200 OK" in idle.recv(9_999) and b"200 OK" in later.recv(9_999)
    later.sendall(HALF_A_HEADER)
    for each in (connect(client), connect(client, HALF_A_HEADER), later):
        assert b"HTTP" not in rest_of(each)
    idle.sendall(request.replace(b"Host", b"Connection: close\r\nHost"))  # It was kept alive.
    assert b"200 OK" in rest_of(idle)


def test_a_connection_that_reads_no_reply_is_closed(client, monkeypatch):
    monkeypatch.setattr(connections, "SECONDS_FOR_A_BODY", 0.2)
    large, drop = Upload("a.txt", b"a" * 20_000_000), connections.Connection.drop
    monkeypatch.setattr(client.service.downloads, "get", lambda _: large)
    with mock.patch.object(connections.Connection, "drop", autospec=True, side_effect=drop) as spy:
        connection = connect(
            client, b"GET /download_file/a/b HTTP/1.1\r\nHost: localhost\r\n\r\n", 4_096
        )
        until(lambda: spy.called)
    assert len(rest_of(connection)) < len(large.data)


def test_stalled_uploads_with_a_wrong_key_make_room_for_a_right_one(client):
    head = b"POST /translate_file HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer no\r\n"
    start = head + b"Content-Length: 10000000\r\n\r\n" + b"a" * 9_800_000
    stalled = [connect(client, start) for _ in range(26)]
    until(lambda: client.service._bodies._bytes == 26 * 9_800_000)
    body, headers = multipart("a.txt", b"dog" + b" " * 1_900_000, **DIRECTION, api_key="key")
    assert client.call("/translate_file", body, headers)[0] == 200
    assert client.service._bodies._bytes <= bodies.MOST_BYTES
    assert b" 408 " in rest_of(stalled[0])
    for connection in stalled:
        connection.close()
    until(lambda: client.service._bodies._bytes == 0)


def test_long_texts_take_turns_and_their_preparing_stops_when_their_clients_leave(client):
    body = {"q": "The committee will publish its report today. " * 21_700, **DIRECTION}
    data = json.dumps(body | {"api_key": "key"})  # It has 977 KB.
    engine = client.service.directions[0].pipeline.model.engine
    tokenizer = client.service.directions[0].pipeline.model.tokenizer
    encode, sentences = tokenizer.encode_sources, []

    def slowly(texts):
        """Preparing the long texts would take this function 400 seconds."""
        if texts[:1] == ["The committee will publish its report today."]:
            sentences.append(time.sleep(0.01))
        return encode(texts)

    with mock.patch.object(tokenizer, "encode_sources", slowly):
        leaving = [client.start("/translate", data) for _ in range(2)]
        until(lambda: client.metric("keras_transformer_requests_in_flight") == 2 and sentences)
        assert client.translate("Dog. " * 500, api_key="key")[0] == client.call("/health")[0] == 200
        for connection in leaving:
            connection.close()
        until(lambda: client.metric(GONE) == 2)
    assert len(sentences) < 21_700 and "committee" not in "".join(engine.read)


def test_a_step_that_cannot_be_interrupted_loses_its_turn(client):
    is_stuck, may_go_on, split = threading.Event(), threading.Event(), layout.split

    def stuck_once(*arguments):
        if not is_stuck.is_set():
            is_stuck.set()
            assert may_go_on.wait(60)
        return split(*arguments)

    fields = {"q": "Dog. " * 500, "api_key": "key", **DIRECTION}
    with mock.patch.object(layout, "split", stuck_once):
        first = client.start("/translate", fields)
        assert is_stuck.wait(60) and client.call("/translate", fields)[0] == 200
        may_go_on.set()
        assert client.finish(first)[0] == 200


@pytest.mark.parametrize(
    ("name", "unit", "counted"),
    [
        ("list.md", b"- a\n", "nodes"),
        ("paragraph.md", b"*a* ", "nodes"),
        ("page.html", b"<p>a", "nodes"),
        ("list.yaml", b"- 1\n", "nodes"),
        ("lines.txt", b"a\n", "segments"),
        ("line.txt", b"a\t", "sentences"),
    ],
)
def test_a_file_of_too_many_parts_is_refused_at_the_limit(client, name, unit, counted):
    data, check, counts = unit * (2_000_000 // len(unit)), turns.Worker.check, []

    def counting(self, made=None):
        counts.append(made)
        check(self, made)

    with mock.patch.object(turns.Worker, "check", counting):
        status, reply = client.call(
            "/translate_file", *multipart(name, data, **DIRECTION, api_key="key")
        )
    assert status == 413 and f"over {turns.MOST[counted]:,}" in reply["error"]
    assert counts.count(counted) == turns.MOST[counted] + 1  # The rest was never parsed.
