import json
import stat
import subprocess
import sys

import pytest

import keras_transformer as kt
from keras_transformer.formats.document_formats import FORMATS
from tests.documents.engines import shout, tokenizer
from tests.helpers import MODEL, ROOT, backend_free
from tests.scripted import scripted

pytestmark = backend_free
SOURCE, TARGET = "A dog sees a cat.", "Ein Hund sieht eine Katze."
FILES = {
    "index.MD": f"# {SOURCE}\n",
    "app/en.json": json.dumps({"a": SOURCE, "b": "12"}),
    "app/app.pot": f'msgid "{SOURCE}"\nmsgstr ""\n',
    "notes.txt": f"{SOURCE}\r\n",
    "logo.svg": "<svg/>",
    ".git/a.md": SOURCE,
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    return folder


def contents(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes().decode() for path in paths}


def test_a_folder_keeps_its_layout_and_equal_segments_are_translated_once(tmp_path):
    translator, given = scripted(tokenizer(), {SOURCE: TARGET}), write(tmp_path, FILES)
    for _ in range(2):  # The second run must not take the first one's output for input.
        summary = translator.translate_file(given, given / "de", overwrite=True)
    found = contents(given / "de")
    assert TARGET in found.pop("app/app.po")
    wanted = ("index.MD", "app/en.json", "notes.txt", "logo.svg")
    assert found == {name: FILES[name].replace(SOURCE, TARGET) for name in wanted}
    assert translator.engine.read == [SOURCE] * 2
    assert (summary.translated, summary.left_alone, summary.flagged) == (4, 1, [])


def test_in_a_folder_a_format_selects_its_files_or_else_applies_to_all(tmp_path):
    translator = scripted(tokenizer(), {SOURCE: TARGET})
    translator.translate_file(write(tmp_path / "a", FILES), tmp_path / "b", format="markdown")
    assert [name for name, text in contents(tmp_path / "b").items() if TARGET in text] == [
        "index.MD"
    ]
    translator.translate_file(
        write(tmp_path / "c", {"a.mdx": f"- {SOURCE}"}), tmp_path / "d", format="markdown"
    )
    assert contents(tmp_path / "d") == {"a.mdx": f"- {TARGET}"}


def test_nothing_is_written_if_one_file_is_faulty_or_one_output_exists(tmp_path):
    translator, given = scripted(tokenizer(), shout), write(tmp_path / "en", FILES)
    write(tmp_path / "de", {"notes.txt": "mine"})
    with pytest.raises(kt.InputError, match=r"notes\.txt already exists"):
        translator.translate_file(given, tmp_path / "de")
    with pytest.raises(kt.InputError, match=r"z\.json, line 1"):
        translator.translate_file(write(given, {"z.json": "{"}), tmp_path / "de", overwrite=True)
    assert contents(tmp_path / "de") == {"notes.txt": "mine"}


@pytest.mark.parametrize(
    "kind", [x for x in FORMATS.values() if x.name != "text"], ids=lambda x: x.name
)
def test_a_file_over_its_limit_is_refused_before_a_model_is_opened(kind, run_cli, tmp_path):
    with (path := tmp_path / f"a{kind.suffixes[0]}").open("wb") as file:
        file.truncate(kind.max_bytes + 1)
    status, _, errors = run_cli("translate", "no-such-model", "--input", path)
    assert status == 2 and f"has over {kind.max_bytes:,} bytes" in errors


def test_the_command(run_cli, tmp_path):
    given = write(tmp_path / "en", FILES)
    status, _, errors = run_cli("translate", MODEL, "--input", given, "--output", tmp_path / "de")
    assert status == 0 and contents(tmp_path / "de")["index.MD"] == f"# {TARGET}\n"
    assert "4 translated, 0 reused from the memory, 1 left alone, 0 flagged" in errors
    page = ("translate", MODEL, "--input", write(tmp_path, {"a.md": f"`a`\n\n{SOURCE}"}) / "a.md")
    assert run_cli(*page)[1] == f"`a`\n\n{TARGET}"
    for as_lines in (["--format", "text"], ["--json"]):
        assert run_cli(*page, *as_lines)[1].count("\n") == 3
    for wrong in ([*page, "--format", "html", "--json"], ["translate", MODEL, "--format", "po"]):
        assert run_cli(*wrong)[0] == 2


@pytest.mark.parametrize("name", ["index.MD", "notes.txt"])
def test_overwriting_keeps_the_mode(name, run_cli, tmp_path):
    (output := tmp_path / "private").touch(0o600)
    given = write(tmp_path, FILES) / name
    assert run_cli("translate", MODEL, "--input", given, "--output", output, "--overwrite")[0] == 0
    assert stat.S_IMODE(output.stat().st_mode) == 0o600 and TARGET in output.read_text()


@pytest.mark.parametrize(
    ("arguments", "closing", "status", "said"),
    [
        ("corpus a.tsv --source en --target de", ">&-", 2, "Standard output is closed"),
        (f"translate {MODEL}", "<&-", 2, "Standard input is closed"),
        (f"translate {MODEL} --input a.md", ">&-", 2, "Standard output is closed"),
        (f"translate {MODEL} --input a.md --output b.md", "<&- >&-", 0, "1 translated"),
    ],
    ids=range(4),
)
def test_a_closed_standard_stream_gives_no_traceback(arguments, closing, status, said, tmp_path):
    write(tmp_path, {"a.tsv": "en\tde\na\tb\n", "a.md": SOURCE})
    command = f"PYTHONPATH={ROOT} {sys.executable} -m keras_transformer {arguments} {closing}"
    done = subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == status and said in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("config", "exclude", "anchor"),
    [
        ("mkdocs.yml", [], '<a id="the-cafe-a-dog"></a>'),
        ("book.toml", [], '<a id="the-café--a-dog"></a>'),
        ("notes.yml", ["b.md"], '<a id="thecafeadog"></a>'),
        ("notes.yml", [], ""),
    ],
)
def test_a_heading_keeps_its_anchor_if_a_site_or_an_excluded_page_may_link_to_it(
    config, exclude, anchor, tmp_path
):
    page = "## The café – a dog\n\n## A cat { .wide #own }\n"
    write(
        tmp_path,
        {config: "", "docs/en/a.md": page, "docs/en/b.md": "[1](a.md#thecafeadog)" * len(exclude)},
    )
    translator = scripted(
        tokenizer(), lambda text: text.replace("dog", "Hund").replace("cat", "Katze")
    )
    translator.translate_file(tmp_path / "docs/en", tmp_path / "de", exclude=exclude, repair=False)
    expected = f"## {anchor}The café – a Hund\n\n## A Katze {{ .wide #own }}\n"
    assert (tmp_path / "de/a.md").read_text() == expected


def test_a_sites_hidden_files_and_its_schemas_are_copied_and_secrets_are_not(tmp_path):
    schema = json.dumps({"$schema": "https://json-schema.org/draft-07/schema", "title": SOURCE})
    copied = {"blog/.authors.yml": f"ann:\n  description: {SOURCE}\n", "fonts.json": schema}
    given = write(tmp_path / "en", copied | {"a.md": SOURCE, ".env": "KEY=1"})
    scripted(tokenizer(), {SOURCE: TARGET}).translate_file(given, tmp_path / "de")
    assert contents(tmp_path / "de") == copied | {"a.md": TARGET}
