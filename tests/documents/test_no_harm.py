"""No default ruins or replaces a user's file."""

import json

import pytest

import keras_transformer as kt
from tests.documents.engines import Run, shout, tokenizer
from tests.documents.test_files_and_folders import SOURCE, TARGET, contents, write
from tests.helpers import MODEL, backend_free
from tests.scripted import scripted

pytestmark = backend_free
NOT_PROSE = {
    "mkdocs.yml": "site_name: Welcome to the garden\n",
    "config": "title: Welcome to the garden\nlayout: wide page\n",
    "layout.xml": '<TextView text="Open the door"/>\n',
    "a.ipynb": '{"cells": [], "nbformat": 4}',
    "a.rst": "A title\n=======\n\nThe garden is open.\n",
    "app.ts": '<?xml version="1.0"?>\n<TS><context/></TS>\n',
    "main.ts": 'import { a } from "b";\nconst text = open("the door");\n',
    "run": "#!/bin/sh\necho the garden is open\n",
    "a.py": 'import garden\n\n\ndef main():\n    garden.open("now")\n',
    "a.sql": "select name from the garden\n",
    "a.svg": "<svg><text>The garden is open</text></svg>",
    ".env": "TITLE=The garden is open\n",
    "a.pdf": "%PDF-1.7\nThe garden is open.\n",
    "paper.txt": "%PDF-1.7\nThe garden is open.\n",
    "a.xlsx": "PK\x03\x04\x14\0\0\0\x08\0",
    "a.csv": "name,note\nAnn,The garden is open.\n",
    "requirements.txt": "requests\nblack\n",
    "package.json": '{"description": "A tool for the garden"}',
    "build.json": '{"dependencies": {"a": "^1.0"}, "description": "A tool for the garden"}',
}


@pytest.mark.parametrize("name", NOT_PROSE)
def test_a_file_that_is_no_prose_is_refused_before_a_model_is_opened(name, run_cli, tmp_path):
    given = write(tmp_path, {name: NOT_PROSE[name]}) / name
    status, _, errors = run_cli(
        "translate", "no-model", "--input", given, "--output", tmp_path / "o"
    )
    assert status == 2 and "po, xliff, json" in errors and "--format text" in errors
    with pytest.raises(kt.InputError, match="neither plain prose"):
        Run(name, NOT_PROSE[name])
    assert list(tmp_path.iterdir()) == [given]


@pytest.mark.parametrize("name", ["words.txt", "words.en", "words", "test.src", "a.rst"])
def test_prose_is_read_as_lines_and_so_is_any_text_on_request(name, run_cli, tmp_path):
    lines = "dog\ncat\n" * name.startswith("words") + f"{SOURCE}\n"
    flags = ["--format", "text"] * (name == "a.rst")
    _, output, _ = run_cli(
        "translate", MODEL, "--input", write(tmp_path, {name: lines}) / name, *flags
    )
    assert output.endswith(f"{TARGET}\n") and output.count("\n") == lines.count("\n")


def test_a_folder_copies_settings_and_data_and_what_is_excluded(tmp_path):
    copied = {
        "robots.txt": "User-agent: *\nDisallow: /old house\n",
        "packages.txt": "requests\nblack\n",
        "package.json": NOT_PROSE["package.json"],
        "tsconfig.json": "{a: 1,}",
        "people.json": '[{"name": "Ann Smith"}]',
        "en/sizes.json": '{"label": "Large page", "width": 12}',
    }
    excluded = dict.fromkeys(["drafts/old/a.md", "b/LICENSE.txt", "b/c.md"], SOURCE)
    translated = {
        "a.txt": SOURCE,
        "c.md": SOURCE,
        "b/app_en.json": f'{{"a": "{SOURCE}", "b": "{SOURCE}", "c": 1}}',
    }
    given = write(tmp_path / "in", copied | excluded | translated)
    with pytest.warns(kt.InputWarning, match="so it is copied") as caught:
        scripted(tokenizer(), {SOURCE: TARGET}).translate_file(
            given, tmp_path / "out", exclude=["/drafts/", "LICENSE*", "b/*.md"]
        )
    changed = {name: text.replace(SOURCE, TARGET) for name, text in translated.items()}
    assert contents(tmp_path / "out") == copied | excluded | changed and len(caught) == len(copied)


def test_an_exclusion_may_name_a_link_and_one_that_matches_nothing_is_reported(tmp_path):
    given, translator = write(tmp_path / "in", {"a.md": SOURCE}), scripted(tokenizer(), shout)
    (given / "latest").symlink_to(given)
    with pytest.raises(kt.InputError, match="--exclude"):
        translator.translate_file(given, tmp_path / "out")
    with pytest.warns(kt.InputWarning, match="matches no file") as caught:
        translator.translate_file(given, tmp_path / "out", exclude=["latest", "a.mdd"])
    assert list(contents(tmp_path / "out")) == ["a.md"] and "a.mdd" in str(caught[1].message)


def test_identifiers_and_paths_stay_in_a_catalogue():
    names = ["arrow-right", "/old/prices", "images/a.png", "cart.pay_now", "MAX_SIZE", "onClick"]
    given = {
        "names": names,
        "icon": "home",
        "link": "/pricing",
        "perMonth": "/month",
        "readOnly": "read-only",
        "type": "Type",
        "a": "and/or",
    }
    changed = {"perMonth": "/MONTH", "readOnly": "READ-ONLY", "type": "TYPE", "a": "AND/OR"}
    assert json.loads(Run("en.json", json.dumps(given)).output) == given | changed


@pytest.mark.parametrize(
    "flags",
    [
        "--input a.json --output a.json",
        "--input a.md --output link.md",
        "--input a.txt --output ./en/../a.txt",
        "--input a.txt --output terms.tsv --glossary terms.tsv",
        "--input a.po --output terms.tsv --memory terms.tsv",
        "--input en --output en",
        "--input en --output .",
    ],
)
def test_no_output_replaces_an_input(flags, run_cli, tmp_path, monkeypatch):
    texts = dict.fromkeys(["a.md", "a.txt", "en/x.md", "en/en/x.md"], SOURCE)
    texts |= {"a.json": '["A dog"]', "terms.tsv": "a\tb\n", "a.po": 'msgid "a"\nmsgstr ""\n'}
    monkeypatch.chdir(write(tmp_path, texts))
    (tmp_path / "link.md").symlink_to("a.md")
    status, _, errors = run_cli("translate", MODEL, *flags.split(), "--overwrite")
    assert status == 2 and "which this job reads" in errors
    assert contents(tmp_path) == texts | {"link.md": SOURCE}


def test_a_file_that_keeps_its_sources_is_filled_in_place(tmp_path):
    entry, translator = 'msgid "a dog"\nmsgstr "{}"\n', scripted(tokenizer(), shout)
    write(tmp_path, {"de.po": entry.format(""), "app.pot": entry.format(""), "logo.svg": "<svg/>"})
    old = tmp_path / "de.po"
    translator.translate_file(old, old, overwrite=True, fuzzy=False)
    summary = translator.translate_file(tmp_path / "app.pot", old, memory=old, overwrite=True)
    assert old.read_text().endswith(entry.format("A DOG")) and summary.reused == 1


def test_a_folder_job_that_stops_names_the_files_that_it_has_written(run_cli, tmp_path):
    given = write(tmp_path / "en", dict.fromkeys(["a.md", "b/c.md"], SOURCE))
    output = write(tmp_path / "de", {"b": "A file stands in the way of the folder."})
    status, _, errors = run_cli("translate", MODEL, "--input", given, "--output", output)
    assert status == 2 and f"no other was written:\n  {output / 'a.md'}\nerror" in errors
