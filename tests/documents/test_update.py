"""Updating pages and catalogues to their next release."""

import json
import re
import shutil
import subprocess

import pytest

import keras_transformer as kt
from tests.documents.engines import WORDS, chances, shout
from tests.documents.releases import Project
from tests.helpers import ROOT, backend_free

pytestmark = backend_free
HYPERLINK = "http://schemas.openxmlformats.org/officeDocument/2006/relationships/hyperlink"


def srt(items):
    times = "{0}\n00:{0:02}:00,000 --> 00:{0:02}:02,000\n{1}\n"
    return "\n".join(times.format(index + 1, text) for index, (_, text) in enumerate(items))


def lines(frame, each):
    return lambda items: frame.format("".join(each.format(*item) for item in items))


# For each format: the file with these keys and texts, and how a reviewer adds a text after another.
FORMATS = {
    "md": (lines("{}", "{1}\n\n"), "{}\n\n{}"),
    "list.md": (lines("{}\n```\ncode\n```\n", "- {1}\n"), "{}\n- {}"),
    "table.md": (lines("| 1 |\n|---|\n{}", "| {1} |\n"), "{} |\n| {}"),
    "html": (lines("<div>\n{}</div>\n", "  <p>{1}</p>\n"), "{}</p>\n  <p>{}"),
    "txt": (lines("{}", "{1}\n"), "{}\n{}"),
    "srt": (srt, None),
    "json": (lambda items: json.dumps(dict(items), indent=2), '{0}",\n  "{1}": "{1}'),
    "properties": (lines("{}", "{}={}\n"), "{}\n# {}"),
    "yml": (lines("en:\n  app:\n{}", "    {}: {}\n"), "{}\n    # {}"),
    "strings": (lines("{}", '"{}" = "{}";\n'), None),
    "xml": (lines("<resources>\n{}</resources>\n", '  <string name="{}">{}</string>\n'), None),
    "po": (lines("{}", 'msgctxt "{}"\nmsgid "{}"\nmsgstr ""\n\n'), None),
}


@pytest.mark.parametrize("suffix", FORMATS)
def test_no_correction_is_lost_unsaid_over_several_releases(suffix, tmp_path):
    write, adding = FORMATS[suffix]
    for seed, chance in enumerate(chances(6)):
        project = Project(tmp_path / str(seed), f"en.{suffix}", f"de.{suffix}")
        numbers = iter(range(1000))

        def new_item(key=None, chance=chance, numbers=numbers):
            words = " ".join(chance.choices(WORDS[:11], k=chance.randint(2, 8)))
            return key or f"k{next(numbers)}", f"So {words} {next(numbers)}."

        items, corrections, added, known = [new_item() for _ in range(6)], {}, [], set()
        for _ in range(4):
            text = project.update(write(items))
            assert set(project.read) == {source for _, source in items} - known
            for source, correction in list(corrections.items()):
                if source not in dict(items).values():
                    assert correction in project.said or (suffix == "po" and correction in text)
                    del corrections[source]
            expected = [corrections.get(source, shout(source)) for _, source in items]
            live = re.sub(r".*(#~|earlier translation).*", "", text)
            assert re.findall(r"(?:SO|Also) [^.\n]*\d\.", live) == expected
            assert all(note in text or note in project.said for note in added)
            added = [note for note in added if note in text]
            assert all(text.count(f"{note}") == 1 + ("json" in suffix) for note in added)

            known = {source for _, source in items}
            for _, source in chance.sample(items, 2):
                before = corrections.get(source, shout(source))
                corrections[source] = (
                    f"Also {before.split(' ', 2)[2].lower()[:-1]} {next(numbers)}."
                )
                project.correct(before, corrections[source])
                if (
                    adding
                    and chance.random() < 0.4
                    and not re.search(rf"{corrections[source]}[\"']", project.text())
                ) or (adding and suffix == "json"):
                    added.append(f"Anmerkung{next(numbers)}x")
                    project.correct(
                        corrections[source], adding.format(corrections[source], added[-1])
                    )
            items.insert(chance.randrange(len(items)), new_item())
            items.insert(chance.randrange(len(items)), items.pop(chance.randrange(len(items))))
            index = chance.randrange(len(items))
            items[index] = new_item(items[index][0])
            items.pop(chance.randrange(len(items)))


@pytest.fixture
def page(tmp_path):
    return Project(tmp_path, "en.md", "de.md")


def test_equal_paragraphs_keep_the_corrections_of_their_places(page):
    page.update("# one\n\nsee here\n\n# two\n\nsee here\n")
    page.correct("SEE HERE", "erstens")
    page.correct("SEE HERE", "zweitens")
    assert page.update("# two\n\nsee\nhere\n") == "# TWO\n\nzweitens\n"
    assert page.dropped == ["erstens"]


def test_what_a_reviewer_added_or_changed_around_the_text_stays(page):
    page.update("# title\n\nfirst\n\n```\nrun # now\n```\n\n## end\n")
    page.correct("FIRST", "FIRST\n\n<!-- Ask Ute. -->\n\nNur hier.")
    page.correct("# now", "# jetzt")
    page.correct("## END", "### END")
    assert page.update("# title\n\nnew\n\nfirst\n\n```\nrun # now\n```\n\nmore\n\n## end\n") == (
        "# TITLE\n\nNEW\n\nFIRST\n\n<!-- Ask Ute. -->\n\nNur hier.\n\n```\nrun # jetzt\n```\n\n"
        "MORE\n\n### END\n"
    )
    assert not page.dropped
    text = page.update("# title\n\nsecond\n\n```\nwalk\n```\n\n# end\n")
    assert "SECOND\n\n<!-- Ask Ute. -->\n\nNur hier." in text and text.endswith("\n# END\n")
    assert page.dropped == ["```\nrun # jetzt\n```", "###"]


def test_an_addition_is_not_taken_for_the_correction_beside_it(page):
    page.update("the dog sees a small house near green trees\n")
    page.write("de.md", "Kurzer Hinweis.\n\nThe dog sees a small house near blue trees\n")
    assert page.update("other words\n") == "Kurzer Hinweis.\n\nOTHER WORDS\n"
    assert page.dropped == ["The dog sees a small house near blue trees"]


def test_a_correction_follows_a_changed_link_and_a_new_indentation(page):
    page.update("see [the dog](old.md)\n\nwait here\n")
    page.write("de.md", "Siehe [Hund](old.md)\n\nWarte\nhier\n")
    text = page.update("see [the dog](new.md)\n\n> 1. wait here\n")
    assert text == "Siehe [Hund](new.md)\n\n> 1. Warte\n>    hier\n" and not page.read


def test_several_links_are_replaced_but_a_reviewers_own_link_is_reported(page):
    page.update("see [a](1.md) and [b](2.md)\n\nask [us](en.md)\n")
    page.write("de.md", "Siehe [b](2.md), [a](1.md)\n\nFrag [uns](de.md)\n")
    text = page.update("see [a](3.md) and [b](4.md)\n\nask [us](new.md)\n")
    assert text == "Siehe [b](4.md), [a](3.md)\n\nASK [US](new.md)\n"
    assert page.dropped == ["Frag [uns](de.md)"]


def test_a_deleted_translation_is_made_again(page):
    page.update("one\n\ntwo\n\nthree\n")
    page.write("de.md", "ONE\n\nTHREE\n")
    assert page.update() == "ONE\n\nTWO\n\nTHREE\n" and page.read == ["two"]
    assert re.search("translated again.*en.md, line 3", page.said)


def test_a_change_in_the_layout_alone_is_followed(page):
    page.update("one\n\ntwo\n")
    page.correct("TWO", "zwei")
    assert page.update("one\n\n> two\n") == "ONE\n\n> zwei\n" and not page.read


def test_a_paragraph_that_a_reviewer_made_a_heading_stays_one(page):
    page.update("one\n\ntwo\n\nthree\n")
    page.correct("TWO", "## Zwei")
    for last in ("four", "five"):
        assert page.update(f"one\n\ntwo\n\n{last}\n") == f"ONE\n\n## Zwei\n\n{last.upper()}\n"


def test_the_rest_of_a_split_translation_is_pointed_out_when_its_source_changes(page):
    page.update("the dog sees a small house. it waits\n")
    page.write("de.md", "The dog sees a small house.\n\nEr wartet\n")
    assert page.update("other words\n") == "OTHER WORDS\n\nEr wartet\n"
    assert "check it: Er wartet" in page.said


def test_front_matter_gets_no_key_twice(page):
    page.update("---\ntitle: one\n---\n")
    page.correct("ONE\n", "ONE\nsummary: Kurz\n")
    text = page.update("---\ntitle: one\nsummary: two\n---\n")
    assert text == "---\ntitle: ONE\nsummary: TWO\n---\n" and page.dropped == ["summary: Kurz"]


def test_an_added_row_stays_when_its_neighbours_are_gone(page):
    table = "| 1 | 2 |\n|---|---|\n| one | two |\n{}"
    page.update(table.format("| six | ten |\n"))
    page.correct("TEN |\n", "TEN |\n| Acht | Neun |\n")
    assert page.update(table.format("")).endswith("| ONE | TWO |\n| Acht | Neun |\n")


def test_a_changed_tag_beside_a_deleted_paragraph_is_reported(tmp_path):
    project = Project(tmp_path, "en.html", "de.html")
    project.update("<p>one</p>\n<p>two</p>\n")
    project.write("de.html", '<p class="breit">TWO</p>\n')
    assert project.update() == "<p>ONE</p>\n<p>TWO</p>\n"
    assert project.dropped == ['<p class="breit">']


def test_a_reviewers_times_and_cues_stay_when_the_numbers_shift(tmp_path):
    def cues(*items):
        cue = "{}\n00:00:{:02},000 --> 00:00:{:02},900\n{}\n"
        return "\n".join(cue.format(i, x, x, text) for i, (x, text) in enumerate(items, 1))

    project = Project(tmp_path, "en.srt", "de.srt")
    project.update(cues((10, "One."), (20, "Two."), (30, "Six.")))
    project.write("de.srt", cues((10, "ONE."), (15, "Dazu."), (21, "TWO."), (30, "SIX.")))
    text = project.update(cues((5, "New."), (10, "One."), (20, "Two."), (30, "Six.")))
    assert text == cues((5, "NEW."), (10, "ONE."), (15, "Dazu."), (21, "TWO."), (30, "SIX."))
    assert not project.said


def test_without_a_record_a_page_is_paired_or_refused(page):
    page.write("de.md", "# Titel\n\nEins\n")
    with pytest.raises(kt.InputError, match=r"a heading in line 3.*No record"):
        page.update("# title\n\n# more\n\none\n")
    assert page.update("# title\n\none\n") == "# Titel\n\nEins\n"
    assert page.update("# title\n\nnew\n\none\n") == "# Titel\n\nNEW\n\nEins\n"


def test_a_catalogue_keeps_a_renamed_keys_text_and_comments_on_a_changed_one(tmp_path):
    project = Project(tmp_path, "en.properties", "de.properties")
    project.write("de.properties", "# Ours.\nb=Zu\na=Auf\nc=\nextra=Mehr\n")
    assert project.update("a=open it\nb=close it\nc=help me\n") == (
        "a=Auf\n# Ours.\nb=Zu\nc=HELP ME\nextra=Mehr\n"
    )
    text = project.update("z=open it\nb=shut it\nc=help me\n")
    assert text == (
        "z=Auf\n# keras-transformer: the earlier translation of b was: Zu\n# Ours.\nb=SHUT IT\n"
        "c=HELP ME\nextra=Mehr\n"
    )
    assert project.dropped == ["Zu"]


@pytest.mark.parametrize(
    ("suffix", "first", "reviewed", "second", "expected", "dropped"),
    [
        ("properties", "a=One\n", "a=ONE\nb=Zwei\n", "b=Two\na=One\n", "b=Zwei\na=ONE\n", []),
        (
            "json",
            '{"a": "One"}',
            '{"a": "ONE", "b": "Zwei"}',
            '{"a": "One", "b": {"c": "Two"}}',
            '{"a": "ONE", "b": {"c": "TWO"}}',
            ["Zwei"],
        ),
        (
            "json",
            '{"a": ["One"]}',
            '{"a": ["ONE", "Extra"]}',
            '{"a": ["One", "Two"]}',
            '{"a": ["ONE", "TWO",\n"Extra"]}',
            [],
        ),
        (
            "yml",
            "en:\n  a: [One]\n  b: Two # Short.\n",
            "de:\n  a: [ONE, Extra]\n  b: &x TWO # Short.\n  c: *x\n",
            "en:\n  a: [One]\n  b: Six # Short.\n",
            "de:\n  a: [ONE,\n  Extra]\n  b: &x SIX # Short.\n  c: *x\n",
            [],
        ),
        (
            "xml",
            '<resources>\n<string name="a">One</string>\n</resources>',
            '<resources xmlns:t="t">\n<string name="a" t:ignore="Typos">ONE</string>\n'
            '<dimen name="wide">9dp</dimen>\n</resources>',
            '<resources>\n<string name="a">Two</string>\n</resources>',
            '<resources xmlns:t="t">\n<string name="a" t:ignore="Typos">TWO</string>\n'
            '<dimen name="wide">9dp</dimen>\n</resources>',
            [],
        ),
        (
            "xml",
            '<resources><string name="a">One</string></resources>',
            '<!DOCTYPE resources><resources><string name="a">ONE</string></resources>',
            '<resources><string name="a">Two</string></resources>',
            '<resources><string name="a">TWO</string></resources>',
            ['<!DOCTYPE resources><resources><string name="a">'],
        ),
    ],
)
def test_what_a_reviewer_added_to_a_catalogue_stays_valid_or_is_reported(
    suffix, first, reviewed, second, expected, dropped, tmp_path
):
    project = Project(tmp_path, f"en.{suffix}", f"de.{suffix}")
    project.update(first)
    project.write(project.output, reviewed)
    assert (project.update(second), project.dropped) == (expected, dropped)
    assert project.update() == expected and not project.said


def test_an_addition_that_would_make_the_page_invalid_is_reported(page):
    page.update('+++\ntitle = "one"\n+++\n')
    page.correct('"ONE"\n', '"ONE"\nsummary = "Kurz"\n')
    assert page.update('+++\ntitle = "one"\nsummary = 5\n+++\n').count("summary") == 1
    assert page.dropped == ['summary = "Kurz"']


def test_the_forms_of_a_renamed_plural_do_not_change_places(tmp_path):
    project = Project(tmp_path, "en.json", "pl.json", "pl")
    plural = '{"K_one": "{{count}} dog", "K_other": "{{count}} dogs"}'
    forms = json.loads(project.update(plural.replace("K", "a")))
    project.write("pl.json", json.dumps(forms | {"a_many": "{{count}} psow"}))
    forms = json.loads(project.update(plural.replace("K", "b")))
    assert [key for key, text in forms.items() if "psow" in text] == ["b_many"]


def test_git_merges_the_records_of_two_branches(tmp_path):
    for name, text in (("base", "a b"), ("ours", "x b"), ("theirs", "a y"), ("both", "x y")):
        project = Project(tmp_path / name, "en.md", "de.md")
        project.update(text.replace(" ", "y\n\n") + "z\n")
    records = [tmp_path / x / ".de.md.translated-from" for x in ("ours", "base", "theirs", "both")]
    merged = subprocess.run(["git", "merge-file", "-p", *records[:3]], capture_output=True)
    assert merged.stdout == records[3].read_bytes()


def test_a_damaged_or_newer_record_is_refused(page):
    page.update("one\n")
    record = page.text(".de.md.translated-from")
    for text, message in (
        (record + "=======\n", "line 8.*merge"),
        (record.replace(" 1 ", " 9 "), "newer"),
    ):
        page.write(".de.md.translated-from", text)
        with pytest.raises(kt.InputError, match=message):
            page.update()


def test_word_keeps_corrections_added_paragraphs_and_comments(tmp_path):
    docx = pytest.importorskip("docx")

    def source(*texts):
        document = docx.Document()
        for text in texts:
            paragraph = document.add_paragraph(text)
            for name in ("one", "two") if text == "see " else ():
                link = paragraph._p.makeelement(docx.oxml.ns.qn("w:hyperlink"))
                target = document.part.relate_to(f"{name}.html", HYPERLINK, is_external=True)
                link.set(docx.oxml.ns.qn("r:id"), target)
                link.append(paragraph.add_run(f"{name} ")._r)
                paragraph._p.append(link)
        document.save(tmp_path / "en.docx")

    project = Project(tmp_path, "en.docx", "de.docx")
    source("the dog waits", "see ", "green trees")
    project.update()
    reviewed = docx.Document(tmp_path / "de.docx")
    first, links, last = reviewed.paragraphs
    first.text, last.text = "Der Hund ", "Grüne Bäume"
    reviewed.add_comment(first.add_run("wartet"), "Oder bellt?", "Ute")
    first.runs[1].bold = True
    links._p.append(links.hyperlinks[0]._hyperlink)
    links.insert_paragraph_before("Nur hier.")
    reviewed.save(tmp_path / "de.docx")
    for release in range(2):
        source("a house", "the dog waits", "see ", f"small trees {release}")
        project.update()
        result = docx.Document(tmp_path / "de.docx")
        assert [x.text for x in result.paragraphs[:3]] == [
            "A HOUSE",
            "Der Hund wartet",
            "Nur hier.",
        ]
        assert result.paragraphs[1].runs[1].bold
        found = [(x.text.strip(), x.address) for x in result.paragraphs[3].hyperlinks]
        assert found == [("TWO", "two.html"), ("ONE", "one.html")]
        assert [(x.text, x.author) for x in result.comments] == [("Oder bellt?", "Ute")]
        assert len(result.paragraphs) == 5 and project.dropped == ["Grüne Bäume"] * (not release)


def test_a_stored_record_still_tells_corrections_from_machine_output(tmp_path):
    shutil.copytree(ROOT / "tests/fixtures/record-1", tmp_path, dirs_exist_ok=True)
    project = Project(tmp_path, "en", "de")
    before = project.files()
    project.update()
    assert project.files() == before
    project.write("en/a.md", "other words\n")
    project.write("en/messages.properties", "c=Other words\n")
    project.update()
    assert project.dropped == ["Der Hund sieht A [HOUSE](house.md)", "Tür auf"]
