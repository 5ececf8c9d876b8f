import pytest

from tests.helpers import backend_free
from tests.server.running import multipart, scripted_directions, serving, until

pytestmark = backend_free
FIELDS = {"q": "dog", "source": "en", "target": "de"}


def test_a_key_is_needed_to_translate_and_for_nothing_else():
    with serving(scripted_directions(str.title), keys=["old", "nëw"], is_local=False) as client:
        for key, status in ((None, 403), ("", 403), ("ol", 403), (["old"], 403), ("nëw", 200)):
            assert client.translate("dog", api_key=key)[0] == status
        for request in (
            ("/translate", FIELDS, {}),
            ("/detect", FIELDS, {}),
            ("/v1/models/toy:predict", {"instances": ["dog"]}, {}),
            ("/translate_file", *multipart("a.txt", b"dog", **FIELDS)),
        ):
            path, body, headers = request
            assert client.call(*request)[0] == 403
            assert client.call(path, body, headers | {"Authorization": "Bearer old"})[0] == 200
            assert client.call(f"{path}?api_key=old", body, headers)[0] == 200
        for path in ("/", "/health", "/metrics", "/languages", "/v1/models/toy"):
            assert client.call(path, headers={"Host": "translate.example"})[0] == 200


def test_without_a_key_only_local_names_are_answered():
    with serving(scripted_directions(str.title)) as client:
        hosts = {"localhost:1": 200, "[::1]:1": 200, "127.0.0.1.example": 403, "site.example": 403}
        assert {x: client.call("/translate", FIELDS, {"Host": x})[0] for x in hosts} == hosts


@pytest.mark.parametrize(
    ("origins", "allowed"),
    [([], None), (["https://a.example"], "https://a.example"), (["https://b.example"], None)],
)
def test_cors_is_off_unless_asked_for(origins, allowed):
    with serving(scripted_directions(str.title), origins=origins) as client:
        client.call("/translate", FIELDS, {"Origin": "https://a.example"})
        assert client.headers["Access-Control-Allow-Origin"] == allowed


def test_a_request_waits_for_the_models_and_only_health_says_503():
    with serving(None) as client:
        waiting = [client.start("/translate", FIELDS), client.start("/languages")]
        until(lambda: client.service._waiting == 2)
        client.start("/translate", FIELDS).close()
        assert client.call("/health")[0] == 503
        until(
            lambda: client.metric(
                'keras_transformer_requests_total{route="translate",status="499"}'
            )
        )
        client.service.open(scripted_directions(str.title))
        assert [client.finish(each)[0] for each in waiting] == [200, 200]
        assert client.call("/health")[0] == 200
    with serving(None) as client:
        waiting = client.start("/translate", FIELDS)
        until(lambda: client.service._waiting)
    assert client.finish(waiting)[0] == 503  # The server stopped before its models were ready.


def test_a_request_that_has_shown_no_key_takes_no_place_in_the_queue():
    with serving(scripted_directions(str.title), max_queue=1, keys=["key"]) as client:
        stalled = [client.start("/translate", b"", {"Content-Length": "9"}) for _ in range(3)]
        assert client.call("/health")[0] == client.translate("dog", api_key="key")[0] == 200
        for connection in stalled:
            connection.close()
