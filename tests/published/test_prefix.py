"""Text-to-text tasks other than translation, which a user names by T5's prefix."""

import json

import numpy as np
import pytest

import keras_transformer as kt
from tests.helpers import backend_free, synthetic
from tests.published.checkpoints import SOURCES, TARGETS, torch, transformers

pytestmark = backend_free
PREFIX = "A dog sees "  # The test vocabulary has pieces for these words.
TWO = " ".join(SOURCES[:2])
# These reports are synthetic.
REPORTS = [
    "The town council met on Friday to discuss the old bridge. Engineers said that the bridge is "
    "no longer safe for heavy lorries, and that repairs would take two years. The council voted "
    "to close it in March. Shop owners fear that they will lose customers.",
    "A storm hit the northern coast on Sunday night. About 4,000 homes lost power, and several "
    "roads were flooded. Nobody was hurt. Schools will stay closed until Wednesday, while workers "
    "clear fallen trees from the railway line.",
]


@pytest.fixture(scope="module")
def with_prefix(t5_folder):
    return kt.Translator.load(t5_folder, prefix=PREFIX)


def test_a_prefix_replaces_the_tasks_and_needs_no_languages(with_prefix, t5_folder):
    translating = kt.Translator.load(t5_folder, source="en", target="de").tokenizer
    expected = translating.encode([PREFIX + SOURCES[0]])
    assert with_prefix.tokenizer.encode_sources(SOURCES[:1]) == expected
    assert translating.with_prefix("").encode_sources(SOURCES) == translating.encode(SOURCES)
    assert with_prefix.source is with_prefix.target is None


@pytest.mark.filterwarnings("ignore::keras_transformer.InputWarning")
def test_lines_are_split_only_on_request(with_prefix, monkeypatch):
    counts, search = [], with_prefix.engine.search

    def spy(sources, *options):
        counts.append(len(sources))
        return search(sources, *options)

    monkeypatch.setattr(with_prefix.engine, "search", spy)
    for options in ({}, {"split_sentences": True}):
        with_prefix.translate([TWO], beam_size=1, **options)
    assert [count for count in counts if count] == [1, 2]


def test_a_folder_and_a_ctranslate2_export_keep_the_prefix(with_prefix, tmp_path):
    pytest.importorskip("ctranslate2")
    with_prefix.save(tmp_path / "model")
    with_prefix.export(tmp_path / "converted", format="ctranslate2")
    assert json.loads((tmp_path / "model/config.json").read_text())["format_version"] == 3
    for name in ("model", "converted"):
        loaded = kt.Translator.load(tmp_path / name)
        assert loaded.tokenizer.extension.keeps_lines_whole
        scores = [each.score(SOURCES, TARGETS) for each in (loaded, with_prefix)]
        np.testing.assert_allclose(*scores, atol=1e-2)


def test_the_command_fine_tunes_on_a_table_without_languages(t5_folder, tmp_path, run_cli):
    rows = [("input", "output"), *synthetic().train.pairs[:40]]
    table, run = tmp_path / "task.tsv", tmp_path / "run"
    table.write_text("".join("\t".join(row) + "\n" for row in rows), "utf-8")
    options = "--steps", 1, "--tokens-per-step", 128, "--max-length", 128, "--output", run
    arguments = "train", "--initial-model", t5_folder, "--train", table, *options
    status, _, errors = run_cli(*arguments, "--prefix", PREFIX)
    assert status == 0, errors
    tuned = kt.Translator.load(run)
    assert tuned.tokenizer.join(tuned.tokenizer.pieces(tuned.tokenizer.prefix_ids)) == "A dog sees"
    assert tuned.target is None
    assert "--prefix was" in run_cli(*arguments, "--prefix", "A cat")[2]


def test_a_prefix_that_cannot_work_is_refused(t5_folder, marian_folder):
    with pytest.raises(kt.InputError, match="characters that the model lacks"):
        kt.Translator.load(t5_folder, prefix="要約: ")
    with pytest.raises(kt.InputError, match="no task prefix"):
        kt.Translator.load(marian_folder, prefix=PREFIX)


@pytest.mark.slow
def test_t5_small_gives_the_summaries_of_transformers(run_cli):
    name, prefix = "google-t5/t5-small", "summarize: "
    arguments = "translate", f"hf://{name}", "--prefix", prefix, "--beam-size", 1
    arguments += "--precision", "float32"
    status, output, errors = run_cli(*arguments, stdin="\n".join(REPORTS).encode())
    assert status == 0, errors
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    inputs = tokenizer([prefix + x for x in REPORTS], padding=True, return_tensors="pt")
    with torch.no_grad():
        model = transformers.T5ForConditionalGeneration.from_pretrained(name).eval()
        found = model.generate(**inputs, max_new_tokens=150)
    options = {"skip_special_tokens": True, "clean_up_tokenization_spaces": False}
    assert output.splitlines() == tokenizer.batch_decode(found, **options)
