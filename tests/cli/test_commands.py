import json
import subprocess
import sys

import pytest
import sacrebleu

from tests.helpers import MODEL, backend_free, expected_of_stored, synthetic, write_corpus

pytestmark = backend_free
SOURCES, TRANSLATIONS = (expected_of_stored()[key] for key in ("sources", "translations"))


def test_translate_gives_one_line_for_each(run_cli):
    text = f"\ufeff{SOURCES[0]}\r\n\r\na\rb\u2028c\n{'dog ' * 99}\n{SOURCES[1]}"
    status, output, errors = run_cli("translate", MODEL, stdin=text.encode())
    lines = output.split("\n")
    assert (status, len(lines)) == (0, 6)
    assert (lines[0], lines[1], lines[4]) == (TRANSLATIONS[0], "", TRANSLATIONS[1])
    assert "warning: Line 4 is longer" in errors and "synthetic" in errors


def test_translate_answers_a_pipe_line_by_line():
    command = [sys.executable, "-m", "keras_transformer", "translate", MODEL]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, encoding="utf-8", **pipes) as process:
        for source, translation in zip(SOURCES[:2], TRANSLATIONS, strict=False):
            print(source, file=process.stdin, flush=True)
            assert process.stdout.readline() == translation + "\n"
        _, errors = process.communicate("dog " * 99)
    assert process.returncode == 0
    warnings = [line[:15] for line in errors.splitlines() if "CTranslate2" not in line]
    assert list(dict.fromkeys(warnings)) == ["warning: This m", "warning: Line 3"]


def test_n_best_lists_agree_with_score(run_cli, tmp_path):
    _, output, _ = run_cli(
        "translate", MODEL, "--engine=keras", "--n-best=3", stdin=SOURCES[0].encode()
    )
    best, *others = json.loads(output)
    assert len(others) == 2 and best["text"] == TRANSLATIONS[0]
    sources, targets = write_corpus(tmp_path, "pair", [(SOURCES[0], best["text"])])
    _, output, _ = run_cli(
        "score", MODEL, "--sources", sources, "--targets", targets, "--length-penalty", 0.6
    )
    assert float(output) == pytest.approx(best["score"], abs=1e-4)


def test_an_output_file_is_replaced_only_on_request_and_only_whole(run_cli, tmp_path):
    path = tmp_path / "out"
    path.write_text("mine")
    status, _, errors = run_cli("translate", MODEL, "--output", path, stdin=b"A dog.")
    assert status == 2 and "--overwrite" in errors
    arguments = ("translate", MODEL, "--output", path, "--overwrite")
    status, _, errors = run_cli(*arguments, stdin=b"A dog.\n\xff")
    assert (status, path.read_text()) == (2, "mine") and "line 2: not valid UTF-8" in errors
    assert run_cli(*arguments, stdin=SOURCES[0].encode())[0] == 0
    assert path.read_text(encoding="utf-8") == TRANSLATIONS[0] + "\n"


def test_evaluate_scores_a_model_as_sacrebleu_does(run_cli, tmp_path):
    references = [target for _, target in synthetic().test.pairs[: len(SOURCES)]][::-1]
    test = write_corpus(tmp_path, "test", list(zip(SOURCES, references, strict=True)))
    scores = json.loads(run_cli("evaluate", MODEL, "--test", *test, "--json")[1])
    assert scores["bleu"] == sacrebleu.corpus_bleu(TRANSLATIONS, [references]).score > 0
    assert scores["chrf"] == sacrebleu.corpus_chrf(TRANSLATIONS, [references]).score


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "COMMAND"),
        (["translate", MODEL, "--beam-size", "0"], "--beam-size must be at least 1"),
        (["translate", MODEL, "--n-best", "9"], "Raise the beam size"),
        (["translate", MODEL, "--length-penalty", "nan"], "--length-penalty must be"),
        (["translate", MODEL, "--input", "nowhere"], "nowhere does not exist"),
        (["translate", MODEL.parent], "neither a run folder nor a model folder"),
        (["evaluate", MODEL], "Give either"),
        (["average", MODEL, "--last", "2", "--output", "unused"], "only 1 models"),
    ],
)
def test_a_mistake_gives_one_message_and_status_2(arguments, message, run_cli):
    status, output, errors = run_cli(*arguments)
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert message in errors
