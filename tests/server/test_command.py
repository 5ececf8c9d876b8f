import shutil
import signal
import socket

import pytest

import keras_transformer as kt
from keras_transformer.cli import serve
from keras_transformer.translation.pipeline import translate_lines
from tests.helpers import MODEL, backend_free, expected_of_stored
from tests.server.running import command, load_directions, until

pytestmark = backend_free
SOURCES = expected_of_stored()["sources"]


@pytest.fixture(scope="module")
def t5(tmp_path_factory):
    from tests.published.checkpoints import write_t5

    folder = tmp_path_factory.mktemp("models") / "t5"
    write_t5(folder)
    return folder


def test_it_translates_as_translator_does_logs_no_text_and_finishes_on_sigterm():
    texts = [f"{source} {other}" for source in SOURCES for other in SOURCES][:200]
    expected = [x.text for x in kt.Translator.load(MODEL, engine="auto").review(texts)]
    with command(MODEL, "--batch-size=2") as client:
        assert client.call("/translate?q=secret&source=en&target=de")[0] == 200
        connection = client.start("/translate", {"q": texts, "source": "en", "target": "de"})
        until(lambda: client.metric("keras_transformer_requests_in_flight"))
        client.process.send_signal(signal.SIGTERM)
        assert client.finish(connection)[1]["translatedText"] == expected
        assert client.process.wait(60) == 0 and client.process.stderr.read() == ""


@pytest.mark.parametrize("engine", ["keras", "ctranslate2"])
def test_the_directions_of_a_model_share_its_weights(t5, engine):
    first, second, own = load_directions(
        t5, MODEL, "--target", "de", "fr", "--engine", engine, "--batch-size=2"
    )
    assert [(x.model, x.target) for x in (first, second, own)] == [
        ("t5", "de"),
        ("t5", "fr"),
        ("model", "de"),
    ]
    assert first.pipeline.model.engine is second.pipeline.model.engine
    alone = kt.Translator.load(t5, source="en", target="fr", engine=engine)
    (found,) = second.pipeline.model.translate(["A dog."], second.pipeline.search)
    assert found[0].score == pytest.approx(alone.candidates(["A dog."])[0][0].score, abs=1e-4)
    assert second.pipeline.model.tokenizer.prefix_ids != first.pipeline.model.tokenizer.prefix_ids


def test_each_direction_gets_the_glossary_and_the_memory_in_its_languages(t5, tmp_path):
    files = {
        "de.csv": "en,de\ndog,Hund\n",
        "fr.csv": "en,fr\ndog,chien\n",
        "any.tsv": "dog\tHund\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    german, french, unnamed = (tmp_path / name for name in files)
    both = t5, "--target", "de", "fr", "--batch-size=2"
    first, second = (
        x.pipeline for x in load_directions(*both, "--glossary", german, french, "--memory", french)
    )
    assert [x.glossary.find("dog")[0].targets[0] for x in (first, second)] == ["Hund", "chien"]
    assert not first.memory and translate_lines(second, ["dog"])[0][0].origin == "memory"
    with pytest.raises(
        kt.InputError, match="does not say whether it is for en to de or for en to fr"
    ):
        load_directions(*both, "--glossary", unnamed)


def test_a_mistake_gives_one_message(run_cli, tmp_path, monkeypatch):
    monkeypatch.delenv(serve.KEY_VARIABLE, raising=False)
    (tmp_path / "keys").write_text("\n")
    shutil.copytree(MODEL, tmp_path / "model")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        for arguments, message in (
            (
                [MODEL, "--port", port],
                f"Cannot listen on port {port} of 127.0.0.1: Address already",
            ),
            ([MODEL, "--port", 70_000], "Cannot listen on port 70000"),
            ([MODEL, "--host", "0.0.0.0"], "pass --no-api-key"),
            ([MODEL, "--api-key-file", tmp_path / "keys"], "is empty"),
            ([MODEL, "--port=0", "--target", "de", "fr"], "None of the models has fr"),
            ([MODEL, tmp_path / "model", "--port=0"], "Two models are called model"),
            ([tmp_path / "nothing", "--port=0"], "nothing"),
        ):
            status, _, errors = run_cli("serve", *arguments)
            assert status == 2 and message in errors and errors.count("\n") == 1, errors


def test_a_key_comes_from_a_file_or_from_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv(serve.KEY_VARIABLE, "from-environment")
    (tmp_path / "keys").write_bytes(b"\xef\xbb\xbffirst\r\n# a note\r\n\r\nthe second\r\n")
    assert serve._keys(tmp_path / "keys") == ["first", "the second"]
    with command(MODEL) as client:
        assert [client.translate("A dog.", api_key=x)[0] for x in ("", "from-environment")] == [
            403,
            200,
        ]
