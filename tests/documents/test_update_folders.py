"""Updating a whole folder: sources that move between files, copies, stops and the command."""

import shutil

import pytest

from keras_transformer.translation import document_job
from tests.documents.engines import shout
from tests.documents.releases import Project
from tests.helpers import MODEL, backend_free

pytestmark = backend_free


@pytest.fixture
def site(tmp_path):
    project = Project(tmp_path, "en", "de")
    for name, text in {"a.md": "one\n\ntwo\n", "b.md": "three\n", "logo.png": "old"}.items():
        project.write(f"en/{name}", text)
    project.update()
    return project


def test_corrections_follow_their_source_into_other_files(site):
    site.correct("TWO", "zwei", "de/a.md")
    site.correct("THREE", "drei", "de/b.md")
    (site.folder / "en/b.md").unlink()
    site.write("en/a.md", "one\n")
    site.write("en/sub/c.md", "two\n\nthree\n")
    site.update()
    assert site.text("de/sub/c.md") == "zwei\n\ndrei\n" and not site.read and not site.dropped
    assert "b.md has no source" in site.said and site.text("de/b.md") == "drei\n"


def test_a_copy_follows_its_source_unless_a_person_has_replaced_it(site):
    site.write("en/logo.png", "new")
    site.update()
    assert site.text("de/logo.png") == "new"
    site.write("de/logo.png", "German")
    site.write("en/logo.png", "newer")
    site.update()
    assert site.text("de/logo.png") == "German" and "logo.png is not a copy" in site.said


def test_one_file_of_a_folder_is_updated_in_the_folders_record(site):
    site.correct("TWO", "zwei", "de/a.md")
    assert Project(site.folder, "en/a.md", "de/a.md").update("new\n\ntwo\n") == "NEW\n\nzwei\n"
    before = site.files()
    site.update()
    assert site.files() == before and len(list(site.folder.glob("de/.*"))) == 1


def test_a_stopped_job_goes_on_where_it_was(site, monkeypatch):
    def failing(sentence):
        if sentence == "six":
            raise KeyboardInterrupt
        return shout(sentence)

    monkeypatch.setattr(document_job, "_SEGMENTS_AT_ONCE", 1)
    site.correct("TWO", "zwei", "de/a.md")
    site.write("en/a.md", "four\n\ntwo\n")
    site.write("en/b.md", "five\n\nsix\n")
    record = site.text("de/.translated-from")
    with pytest.raises(KeyboardInterrupt):
        site.update(script=failing)
    site.write("de/.translated-from", record)  # A killed job does not get to write its record.
    site.update()
    assert site.read == ["six"] and not site.dropped
    assert [site.text(f"de/{x}.md") for x in "ab"] == ["FOUR\n\nzwei\n", "FIVE\n\nSIX\n"]
    assert [path.name for path in site.folder.glob("de/.*")] == [".translated-from"]


def test_the_command_lists_what_is_stale_and_loads_no_model_for_nothing(site, run_cli):
    paths = "--input", site.folder / "en", "--output", site.folder / "de", "--update"
    site.correct("TWO", "zwei", "de/a.md")
    before = site.files()
    assert run_cli("translate", "no-model", *paths)[0] == 0
    assert run_cli("translate", "no-model", *paths, "--dry-run")[:2] == (0, "")
    assert site.files() == before
    site.write("en/b.md", "three\n\nA dog sees a cat.\n")
    status, output, _ = run_cli("translate", "no-model", *paths, "--dry-run")
    assert (status, output) == (1, f"{site.folder}/en/b.md, line 3: A dog sees a cat.\n")
    assert run_cli("translate", MODEL, *paths, "--target", "fr")[0] == 2
    assert run_cli("translate", MODEL, *paths, "--engine", "ctranslate2")[0] == 0
    assert site.text("de/b.md") == "THREE\n\nEin Hund sieht eine Katze.\n"


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_catalogues_in_a_folder_are_named_after_their_language(tmp_path):
    project = Project(tmp_path, "in", "out")
    project.write("in/messages.properties", "a=Open the door\n")
    project.write("in/en.yml", "en:\n  a: Open the door\n")
    project.write("in/fr.yml", "fr:\n  a: Ouvre la porte\n")
    project.update()
    names = sorted(path.name for path in tmp_path.glob("out/[!.]*"))
    assert names == ["de.yml", "fr.yml", "messages_de.properties"]
    assert project.text("out/fr.yml") == project.text("in/fr.yml")
