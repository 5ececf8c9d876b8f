"""One translator serves many threads, and refuses to hang in a forked process."""

import concurrent.futures
import os
import subprocess
import sys

import pytest

import keras_transformer as kt
from keras_transformer.core import progress
from keras_transformer.generation import compiled
from tests.helpers import MODEL, backend_free, expected_of_stored, slow_if_compiled

SOURCES, TRANSLATIONS = (expected_of_stored()[key] for key in ("sources", "translations"))
ENGINES = [
    pytest.param("keras", marks=slow_if_compiled),
    pytest.param("ctranslate2", marks=backend_free),
]
FORKING = """
import os, signal, sys
import keras_transformer as kt

translator = kt.Translator.load(sys.argv[1], engine=sys.argv[2])
translator.translate(["A dog."])
if os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
signal.alarm(60)
for load in (lambda: translator, lambda: kt.Translator.load(sys.argv[1], engine=sys.argv[2])):
    try:
        print(*load().translate(["A dog sees a cat."]), flush=True)
    except kt.InputError as error:
        print(error, flush=True)
if sys.argv[2] == "keras":
    os._exit(0)  # As the workers of multiprocessing do. The backends have exit handlers that hang.
"""


@pytest.mark.parametrize("engine", ENGINES)
def test_many_threads_share_one_translator(engine, monkeypatch):
    monkeypatch.setattr(compiled, "CALLS_BEFORE_TRACING", 2)
    translator = kt.Translator.load(MODEL, engine=engine)

    def work(index):
        pair = SOURCES[index : index + 1], TRANSLATIONS[index : index + 1]
        return *translator.translate(pair[0]), *translator.score(*pair)

    indices = [0, 1, 2, 3] * 3
    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        texts, scores = zip(*pool.map(work, indices), strict=True)
    assert list(texts) == [TRANSLATIONS[index] for index in indices]
    assert scores == pytest.approx([work(index)[1] for index in indices], abs=1e-4)


def in_a_fork(engine, threads):
    command = [sys.executable, "-c", FORKING, MODEL, engine]
    environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
    return subprocess.check_output(command, encoding="utf-8", env=environment).splitlines()


@pytest.mark.parametrize("engine", ENGINES)
def test_a_forked_process_is_refused(engine):
    assert ["Load the Translator in the worker" in x for x in in_a_fork(engine, 2)] == [True] * 2


@pytest.mark.only_on("torch")
def test_a_forked_process_translates_where_torch_has_no_thread_pool():
    assert in_a_fork("keras", 1) == ["Ein Hund sieht eine Katze."] * 2


@pytest.mark.only_on("jax")
def test_compiling_is_announced_once_and_only_on_request(capsys):
    translator = kt.Translator.load(MODEL)
    with progress.announcing():
        for _ in range(2):
            translator.translate(["A dog."], beam_size=1)
    progress.announce("Compiling")
    assert capsys.readouterr().err.count("Compiling") == 1
