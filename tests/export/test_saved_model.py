import base64
import concurrent.futures
import json
import os
import shutil
import subprocess
import sys
import time
import unicodedata
import urllib.request
from pathlib import Path

import numpy as np
import pytest

import keras_transformer as kt
from keras_transformer.formats.lines import clean
from tests.helpers import MODEL, ROOT, expected_of_stored, free_port, small_model
from tests.server.running import load_directions, serving

pytestmark = pytest.mark.only_on("tensorflow")
SOURCES, TRANSLATIONS = (expected_of_stored()[key] for key in ("sources", "translations"))


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """Version 8, by the recipe, from a model trained on JAX and a shell set to JAX."""
    destination = tmp_path_factory.mktemp("served")
    (destination / "7").mkdir()
    done = subprocess.run(
        [sys.executable, "-m", "recipes.export_saved_model", MODEL, destination, "--n-best", "3"],
        env=os.environ | {"KERAS_BACKEND": "jax"},
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert done.stdout == f"{destination / '8'}\n", done.stderr
    assert "oneDNN" not in done.stderr
    return destination / "8"


def load(folder):
    import tensorflow as tf
    import tensorflow_text  # noqa: F401

    model = tf.saved_model.load(str(folder))

    def serve(signature="serving_default", **inputs):
        tensors = {name: tf.constant(rows, tf.string) for name, rows in inputs.items()}
        return {
            name: np.vectorize(bytes.decode, otypes="O")(output.numpy()).tolist()
            if output.dtype == tf.string
            else output.numpy()
            for name, output in model.signatures[signature](**tensors).items()
        }

    return serve


@pytest.fixture(scope="module")
def serve(exported):
    return load(exported)


def test_the_text_is_translators_alone_in_batches_and_from_threads(serve):
    assert serve(text=SOURCES * 7)["translation"] == TRANSLATIONS * 7
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        alone = pool.map(lambda source: serve(text=[source])["translation"][0], SOURCES)
        assert list(alone) == TRANSLATIONS


def test_n_best_lists_and_scores_are_translators(serve, translator):
    expected = np.array(translator.candidates(SOURCES, count=3), object)
    outputs = serve("n_best", text=SOURCES)
    assert outputs["translations"] == expected[..., 0].tolist()
    np.testing.assert_allclose(outputs["scores"], expected[..., 1].astype(float), atol=1e-4)
    wrong = TRANSLATIONS[::-1]
    scores = serve("score", source=SOURCES, target=wrong)["score"]
    np.testing.assert_allclose(scores, translator.score(SOURCES, wrong), rtol=1e-5, atol=1e-4)


def test_a_bad_row_gets_its_status_and_leaves_its_neighbours_alone(serve):
    bad = {
        "": "empty",
        " \t\u00a0\n": "empty",
        b"A \xff dog": "invalid_utf8",
        b"\xed\xa0\x80": "invalid_utf8",
        "dog " * 99: "too_long",
        "x" * 10**7: "too_long",
    }
    rows, statuses = [SOURCES[0], *bad, SOURCES[1]], ["ok", *bad.values(), "ok"]
    outputs = serve(text=rows)
    assert outputs["status"] == serve("n_best", text=rows)["status"] == statuses
    kept = [text if status == "empty" else "" for text, status in bad.items()]
    assert outputs["translation"] == [TRANSLATIONS[0], *kept, TRANSLATIONS[1]]
    assert outputs["score"][1:-1].tolist() == [0, 0, *[-1e9] * 4]
    good = [SOURCES[0]] * len(rows)
    assert serve("score", source=rows, target=good)["status"] == statuses
    assert serve("score", source=good, target=rows)["status"] == statuses
    assert serve(text=list(bad))["status"] == list(bad.values())
    assert serve(text=[])["translation"] == []


def test_the_graph_reads_and_writes_text_as_python_does(translator):
    import tensorflow as tf

    from keras_transformer.export.serving_text import GraphTokenizer
    from keras_transformer.export.serving_text import clean as clean_in_graph

    chance = np.random.default_rng(0)
    alphabet = [
        *"dog  \t\r\n\x00\x1c\x85\ufeff\u2028\u3000▁\ufdd0\ufdd1\ufffd\uffff…½字😀",
        "u\u0308",
    ]
    texts = [
        "".join(alphabet[i] for i in chance.integers(len(alphabet), size=6)) for _ in range(500)
    ]
    texts.append(unicodedata.normalize("NFD", "Schlüssel"))
    graph = GraphTokenizer(translator.tokenizer)
    ids, *_ = rows = graph.encode(clean_in_graph(tf.constant(texts)), 64, are_sources=False)
    assert ids.to_list() == translator.tokenizer.encode([clean(text) for text in texts])
    decoded = graph.decode(ids.to_tensor()[:, None], rows, None)[0].numpy()[:, 0]
    assert [each.decode() for each in decoded] == [clean(text) for text in texts]


def test_space_that_a_model_writes_around_a_sentence_is_dropped_alike(translator, monkeypatch):
    from keras_transformer.export.serving_text import GraphTokenizer

    (ids,) = translator.tokenizer.encode(["   Ein  Hund. \t"])
    monkeypatch.setattr(translator.engine, "search", lambda *_: [[(ids, -1.0)]])
    served, _ = GraphTokenizer(translator.tokenizer).decode(np.array([[ids]], "int32"), None, None)
    assert translator.translate(["A dog."]) == [served[0, 0].numpy().decode()] == ["Ein  Hund."]


def test_only_stock_ops_and_any_batch_size(exported):
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    (graph,) = SavedModel.FromString((exported / "saved_model.pb").read_bytes()).meta_graphs
    functions = graph.graph_def.library.function
    nodes = [*graph.graph_def.node, *(node for each in functions for node in each.node_def)]
    assert not [node.op for node in nodes if "Xla" in node.op or "PyFunc" in node.op]
    assert not [each for each in [*nodes, *functions] if each.attr["_XlaMustCompile"].b]
    for name in ("serving_default", "n_best", "score"):
        signature = graph.signature_def[name]
        tensors = [*signature.inputs.values(), *signature.outputs.values()]
        assert all(tensor.tensor_shape.dim[0].size == -1 for tensor in tensors)


def test_each_weight_is_stored_once_beside_the_transposed_table(translator, exported):
    import tensorflow as tf

    folder, model = exported, translator.model
    stored = tf.train.list_variables(str(folder / "variables/variables"))
    transposed_table = model.config.vocabulary_size * model.config.hidden_dim
    assert sum(np.prod(x) for _, x in stored if x) == model.count_params() + transposed_table


@pytest.mark.slow
def test_xla_on_request_with_post_norm_and_learned_positions(translator, tmp_path):
    model = small_model(translator.tokenizer.vocabulary_size, learned_positions=True, max_length=16)
    other = kt.Translator(model, translator.tokenizer)
    serve = load(other.export(tmp_path, beam_size=1, xla=True))
    expected = other.translate(["A dog.", ""], beam_size=1, repair=False)
    assert serve(text=["A dog.", ""])["translation"] == expected
    assert b"_XlaMustCompile" in (tmp_path / "1/saved_model.pb").read_bytes()


@pytest.mark.slow
@pytest.mark.only_on("jax", "torch")
def test_another_backend_exports_through_a_second_process(translator, tmp_path):
    pytest.importorskip("tensorflow_text")
    folder = translator.export(tmp_path / "served", beam_size=2, n_best=1)
    assert folder == tmp_path / "served/1"
    expected = [[text] for text in translator.translate(SOURCES, beam_size=2)]
    code = (
        "import json, sys; from tests.export.test_saved_model import SOURCES, load\n"
        "print(json.dumps(load(sys.argv[1])('n_best', text=SOURCES)['translations']))"
    )
    environment = os.environ | {"KERAS_BACKEND": "tensorflow"}
    served = subprocess.check_output(
        [sys.executable, "-c", code, folder], env=environment, cwd=ROOT
    )
    assert json.loads(served) == expected


@pytest.mark.slow
def test_an_export_that_fails_its_check_leaves_no_version(translator, tmp_path, monkeypatch):
    from keras_transformer.export.serving_text import GraphTokenizer

    encode = GraphTokenizer.encode
    monkeypatch.setattr(
        GraphTokenizer,
        "encode",
        lambda self, text, *more, **named: encode(self, text + " x", *more, **named),
    )
    with pytest.raises(kt.InputError, match="Nothing was exported"):
        translator.export(tmp_path, beam_size=1)
    assert not [path for path in tmp_path.iterdir() if path.is_dir()]


def test_the_servers_tensorflow_runs_it_without_this_package(exported):
    python = os.environ.get("KERAS_TRANSFORMER_SERVER_PYTHON")
    if not python or sys.platform != "linux":
        pytest.skip("needs Linux and the environment of `make test-oldest`")

    def run(script, *arguments):
        command = [python, "-I", Path(__file__).with_name(script), exported, *arguments]
        done = subprocess.run(command, input=json.dumps(SOURCES), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    found = run("through_graph_mode.py")
    assert found["version"].startswith("2.20.") and found["max_batch_size"] == 1024
    assert found["warm_up"] == {"serving_default": ["ok"], "n_best": ["ok"], "score": ["ok"]}
    assert found["translations"] == run("through_c_api.py", *found["tensors"]) == TRANSLATIONS


@pytest.mark.skipif(not shutil.which("tensorflow_model_server"), reason="needs TF Serving's binary")
def test_the_real_server_over_rest(exported, tmp_path):
    shutil.copytree(exported, tmp_path / "1")
    port = free_port()
    flags = [f"--port={free_port()}", f"--rest_api_port={port}", f"--model_base_path={tmp_path}"]
    flags += ["--enable_batching", "--enable_per_model_batching_parameters"]
    url = f"http://127.0.0.1:{port}/v1/models/default:predict"
    post = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    with subprocess.Popen(["tensorflow_model_server", *flags]) as server:
        try:
            for _ in range(120):
                try:
                    response = post(url, json.dumps({"instances": SOURCES}).encode())
                    break
                except OSError:
                    time.sleep(1)
            else:
                pytest.fail("The server never answered.")
            assert [
                row["translation"] for row in json.load(response)["predictions"]
            ] == TRANSLATIONS
        finally:
            server.kill()


def test_paragraphs_capitals_and_lines_without_letters_are_as_in_translator(serve, translator):
    paragraph = " ".join(SOURCES[:3])
    rows = [
        paragraph,
        paragraph.upper(),
        " ".join(SOURCES * 3),
        " 4\u00a0% ",
        "\u200b",
        "1. The\tdog.",
    ]
    outputs = serve("n_best", text=rows)
    assert outputs["status"] == ["ok"] * 6
    assert outputs["translations"][0][0] == " ".join(TRANSLATIONS[:3])
    for row, expected in enumerate(translator.candidates(rows, count=3)):
        texts, scores = zip(*expected, *[("", -1e9)] * (3 - len(expected)), strict=True)
        assert outputs["scores"][row] == pytest.approx(scores, abs=1e-3)
        # With equal sentences in a row, the later candidates tie.
        assert outputs["translations"][row][0] == texts[0]
        assert row == 2 or outputs["translations"][row] == list(texts)
    assert serve(text=[f"{SOURCES[0]} {'Dog ' * 99}"])["status"] == ["too_long"]


def test_our_server_answers_as_the_saved_model_does(serve):
    from google.protobuf import json_format
    from tensorflow.core.protobuf import meta_graph_pb2

    rows = [*SOURCES[:3], " ".join(SOURCES[:3]), " 12 ", "", " \t", "dog " * 500, "a" * 100_001]
    rows = [*(row.encode() for row in rows), b"\xff"]
    requests = {"serving_default": {"text": rows}, "n_best": {"text": rows}}
    requests["score"] = {
        "source": rows * 2,
        "target": [TRANSLATIONS[0].encode()] * len(rows) + rows[::-1],
    }
    with serving(load_directions(MODEL, "--engine=keras", "--no-repair")) as client:
        for name, inputs in requests.items():
            encoded = {
                x: [{"b64": base64.b64encode(y).decode()} for y in z] for x, z in inputs.items()
            }
            body = {"signature_name": name, "inputs": encoded}
            found, expected = (
                client.call("/v1/models/model:predict", body)[1]["outputs"],
                serve(name, **inputs),
            )
            assert found.keys() == expected.keys()
            _, metadata = client.call("/v1/models/model/versions/1/metadata")
            # The reply is what TF Serving prints for a map of `SignatureDef` messages.
            printed = metadata["metadata"]["signature_def"]["signature_def"][name]
            signature = json_format.ParseDict(printed, meta_graph_pb2.SignatureDef())
            assert set(signature.inputs) == set(inputs) and set(signature.outputs) == set(found)
            for key, output in signature.outputs.items():
                assert len(output.tensor_shape.dim) == np.ndim(found[key])
                assert (output.dtype == 1) == (np.asarray(found[key]).dtype == float)
            for key, values in found.items():
                if key in ("translations", "scores"):  # The export has a list of only three.
                    values = [row[:3] for row in values]
                if key.startswith("score"):
                    np.testing.assert_allclose(values, expected[key], atol=1e-3)
                else:
                    assert values == expected[key]
