"""Many clients at once against the real command, with bad requests and dropped connections."""

import json
import random
import socket
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import keras_transformer as kt
from tests.helpers import MODEL, backend_free, expected_of_stored
from tests.server.running import command, multipart, until

pytestmark = backend_free
SOURCES = expected_of_stored()["sources"]
DIRECTION = {"source": "en", "target": "de"}


def one_request(client, expected, number):
    """Send a random request, and return its status. A translation must be that request's own."""
    chance = random.Random(number)
    sources = chance.choices(SOURCES, k=chance.choice([1, 1, 1, 3, 12]))
    texts, wanted = ([f"{x}\t{number}" for x in y] for y in (sources, map(expected.get, sources)))
    body = json.dumps({"q": texts, **DIRECTION}).encode()
    kind = chance.choices(
        ["text", "html", "predict", "file", "broken", "dropped", "cut"], [8, 2, 3, 1, 3, 2, 1]
    )[0]
    if kind == "dropped":
        client.start("/translate", body).close()
        return kind
    if kind == "cut":
        with socket.create_connection(("127.0.0.1", client.port)) as connection:
            head = b"POST /translate HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999\r\n\r\n{"
            connection.sendall(head[: chance.randint(1, len(head))])
        return kind
    form, headers = multipart("a.json", json.dumps(texts).encode(), **DIRECTION)
    if kind == "broken":
        rows = json.dumps({"instances": texts}).encode()
        path, data, headers = chance.choice(
            [
                ("/translate", body, {}),
                ("/translate_file", form, headers),
                ("/v1/models/model:predict", rows, {}),
            ]
        )
        place = chance.randrange(len(data))
        return client.call(path, data[:place] + chance.randbytes(2) + data[place + 3 :], headers)[0]
    if kind == "text":
        status, reply = client.call("/translate", body)
        assert reply["translatedText"] == wanted
    elif kind == "html":
        status, reply = client.translate(f"<p id={number}><b>{sources[0]}</b>", format="html")
        assert reply["translatedText"] == f"<p id={number}><b>{expected[sources[0]]}</b>"
    elif kind == "predict":
        status, reply = client.call("/v1/models/model:predict", {"inputs": texts})
        assert reply["outputs"]["translation"] == wanted
    else:
        status, reply = client.call("/translate_file", form, headers)
        if status != 429:
            path = reply["translatedFileUrl"].removeprefix(client.url)
            assert json.loads(client.call(path)[1]) == wanted
    return status


@pytest.mark.parametrize(
    "count", [500, pytest.param(10_000, marks=[pytest.mark.slow, pytest.mark.soak])]
)
def test_mixed_requests_get_their_own_replies_in_flat_memory(count):
    results = kt.Translator.load(MODEL, engine="auto").review(SOURCES)
    expected = {source: result.text for source, result in zip(SOURCES, results, strict=True)}
    statuses, megabytes = Counter(), []
    with command(MODEL) as client, ThreadPoolExecutor(24) as clients:
        for start in range(0, count, count // 5):
            numbers = range(start, start + count // 5)
            statuses.update(clients.map(lambda x: one_request(client, expected, x), numbers))
            until(lambda: not client.metric("keras_transformer_requests_in_flight"))
            megabytes.append(client.metric("process_resident_memory_bytes") / 2**20)
        metrics = client.call("/metrics")[1].decode()
        client.process.terminate()
        assert client.process.stderr.read() == ""
    print(statuses, [round(each, 1) for each in megabytes])
    assert 'status="5' not in metrics and {200, 400} <= set(statuses)
    assert megabytes[-1] <= megabytes[1] + 15
