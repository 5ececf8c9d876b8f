"""`translate` says what it is doing, and can be stopped and started again."""

import os
import signal
import subprocess
import sys

import pytest

from keras_transformer.cli import line_job
from tests.helpers import MODEL, backend_free, synthetic, train_arguments

pytestmark = backend_free
LINES = [source for source, _ in synthetic().train.pairs[:400]]
# The third chunk, which starts only when the first has been written, never ends. Like a search that
# is being compiled, it is in native code that no signal interrupts, and the exit would wait for it.
STUCK = """
import concurrent.futures, os, signal, sys, time
from keras_transformer.cli import translate
from keras_transformer.cli.main import main

def hang():
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM, signal.SIGHUP})
    print("stuck", file=sys.stderr, flush=True)
    time.sleep(600)

def review_lines(pipeline, lines, first_line, real=translate.review_lines):
    if first_line > 320:
        concurrent.futures.ThreadPoolExecutor().submit(hang).result()
    return real(pipeline, lines, first_line)

translate.review_lines = review_lines
main()
"""


@pytest.fixture
def source(tmp_path):
    (path := tmp_path / "in.txt").write_text("".join(line + "\n" for line in LINES))
    return path


def stopped(arguments, number=signal.SIGINT):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen([sys.executable, "-c", STUCK, *map(str, arguments)], **pipes) as process:
        try:
            assert "stuck\n" in iter(process.stderr.readline, "")
            process.send_signal(number)
            assert process.wait(60) == (-number if number == signal.SIGKILL else 128 + number)
            return process.stdout.read(), process.stderr.read()
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("engine", "number"),
    [("keras", signal.SIGTERM)]
    + [("ctranslate2", x) for x in (signal.SIGINT, signal.SIGHUP, signal.SIGKILL)],
)
def test_a_stopped_job_keeps_its_lines_and_goes_on(engine, number, source, run_cli, tmp_path):
    output, partial = tmp_path / "out.txt", tmp_path / "out.txt.partial"
    command = (
        "translate",
        MODEL,
        "--input",
        source,
        "--engine",
        engine,
        "--beam-size=1",
        "--batch-size=64",
    )
    _, errors = stopped([*command, "--output", output], number)
    whole, kept = run_cli(*command)[1], partial.read_text()
    assert (number == signal.SIGKILL or str(partial) in errors) and not output.exists()
    assert kept.count("\n") in (64, 320) and whole.startswith(kept)

    command += "--output", output
    assert "other options" in run_cli(*command, "--length-penalty", 2)[2]
    source.write_text("A cat.\n" + (text := source.read_text()))
    assert "another input" in run_cli(*command)[2]
    source.write_text(text)
    for edited in (kept[:-5], kept + "A line of my own." * 9_999):
        partial.write_text(edited)
        assert "was changed" in run_cli(*command)[2]
    partial.write_text(kept)

    status, _, errors = run_cli(*command)
    assert status == 0 and f"Resuming after the {len(kept.splitlines())} lines" in errors
    assert output.read_text() == whole and set(tmp_path.iterdir()) == {source, output}


@pytest.mark.parametrize("name", ["out", "x" * 243, "字" * 85], ids=len)
def test_a_full_disk_loses_no_finished_line(name, source, run_cli, tmp_path):
    resource = pytest.importorskip("resource")
    command = ["translate", MODEL, "--input", source, "--beam-size=1"]
    whole = run_cli(*command)[1]
    command += ["--output", tmp_path / name]
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    start = f"import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (8000, {limits[1]}))\n"
    program = start + "from keras_transformer.cli.main import main; main()"
    done = subprocess.run([sys.executable, "-Bc", program, *command], capture_output=True)
    assert done.returncode == 2 and b"The first 64 lines are in" in done.stderr
    assert done.stderr.count(b"Languages cannot be detected or checked") == 1
    assert "Resuming after the 64 lines" in run_cli(*command)[2]
    assert (tmp_path / name).read_text() == whole
    assert set(tmp_path.iterdir()) == {source, tmp_path / name}


def test_two_jobs_never_share_a_partial_file(source, run_cli, tmp_path):
    fcntl = pytest.importorskip("fcntl")
    command = "translate", MODEL, "--input", source, "--output", tmp_path / "out"
    stopped(command)
    with (tmp_path / "out.partial").open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        assert "Another job is writing" in run_cli(*command)[2]
    assert "Resuming" in run_cli(*command)[2]


def test_a_stopped_job_says_how_much_went_to_standard_output(source):
    output, errors = stopped(["translate", MODEL, "--input", source])
    assert f"Stopped after {len(output.splitlines())} lines" in errors and output


def test_a_file_of_the_users_with_that_name_is_left_alone(source, run_cli, tmp_path):
    (partial := tmp_path / "out.partial").write_text("mine")
    status, _, errors = run_cli("translate", MODEL, "--input", source, "--output", tmp_path / "out")
    assert (status, partial.read_text()) == (2, "mine") and f"delete {partial}" in errors


def test_a_terminal_gets_a_bar_and_a_log_gets_lines(source, run_cli, monkeypatch):
    pty, termios = pytest.importorskip("pty"), pytest.importorskip("termios")
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    command = [sys.executable, "-m", "keras_transformer", "translate", MODEL, "--input", source]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=terminal, check=True)
    assert b"| 64/400 " in os.read(screen, 2**16)
    monkeypatch.setattr(line_job, "_SECONDS_BETWEEN_LOG_LINES", 0)
    assert "Translated 64 of 400 lines" in run_cli("translate", MODEL, "--input", source)[2]


def test_each_slow_step_is_announced(run_cli, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    assert "Loading" in run_cli("translate", MODEL, "--engine", "keras")[2]
    assert "Converting" in run_cli("translate", MODEL)[2]
    errors = run_cli(*train_arguments(tmp_path, steps=2, valid_bleu_sentences=2))[2]
    steps = "Building the model", "Starting to train", "Validating step 2", "Translating 2 valid"
    assert sorted(steps, key=errors.index) == list(steps)
