import base64

import pytest

from tests.helpers import backend_free
from tests.server.running import scripted_directions, serving

pytestmark = backend_free
PREDICT = "/v1/models/toy:predict"


@pytest.fixture(scope="module")
def client():
    directions = scripted_directions(lambda x: [x.title(), x.upper()], [("en", "de"), ("en", "fr")])
    with serving(directions) as client:
        yield client


def test_rows_and_columns(client):
    row = {"translation": "Dog", "score": -1.0, "status": "ok"}
    for rows in (["dog"], [{"text": "dog"}], [{"b64": base64.b64encode(b"dog").decode()}]):
        assert client.call(PREDICT, {"instances": rows}) == (200, {"predictions": [row]})
    columns = {name: [value] for name, value in row.items()}
    for inputs in (["dog"], {"text": ["dog"]}):
        assert client.call(PREDICT, {"inputs": inputs}) == (200, {"outputs": columns})
    _, reply = client.call(PREDICT, {"signature_name": "n_best", "inputs": ["dog"]})
    assert reply["outputs"]["translations"] == [["Dog", "DOG", "", ""]]
    assert reply["outputs"]["scores"] == [[-1, -2, -1e9, -1e9]]


def test_a_model_is_named_with_or_without_its_direction(client):
    for path in ("toy", "toy-en-fr", "toy/versions/1"):
        (version,) = client.call(f"/v1/models/{path}")[1]["model_version_status"]
        assert (version["version"], version["state"]) == ("1", "AVAILABLE")
        assert client.call(f"/v1/models/{path}:predict", {"instances": ["a"]})[0] == 200
    for path in ("other", "toy/versions/2", "..%2Ftoy"):
        assert client.call(f"/v1/models/{path}:predict", {"instances": ["a"]})[0] == 404


@pytest.mark.parametrize(
    "body",
    [
        {},
        {"instances": ["a"], "inputs": ["a"]},
        {"instances": []},
        {"instances": "a"},
        {"instances": [1]},
        {"instances": [["a"]]},
        {"instances": [{"b64": "%"}]},
        {"instances": [{"other": "a"}]},
        {"signature_name": ["a"], "instances": ["a"]},
        {"signature_name": "score", "instances": ["a"]},
        {"signature_name": "score", "inputs": {"source": ["a"], "target": []}},
    ],
)
def test_a_bad_request_gets_an_error(client, body):
    status, reply = client.call(PREDICT, body)
    assert status == 400 and list(reply) == ["error"]
