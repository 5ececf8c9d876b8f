import shutil
import subprocess

import polib
import pytest

import keras_transformer as kt
from keras_transformer.core.languages import is_same_written_language
from keras_transformer.formats.po.entries import PluralRule
from keras_transformer.formats.po.plural_rules import plural_forms_of
from tests.helpers import backend_free

pytestmark = backend_free


def forms(header):
    rule = PluralRule.parse(header)
    return rule.forms, [rule.form_of(number) for number in (*range(130), 1_000_000)]


@pytest.mark.skipif(not shutil.which("msginit"), reason="gettext is not installed")
def test_the_rule_is_that_of_msginit(tmp_path):
    (tmp_path / "a.pot").write_text('msgid "a"\nmsgid_plural "b"\nmsgstr[0] ""\nmsgstr[1] ""\n')
    for language in "cs de es fr_CA ga he it ja lv pl pt pt_BR ro sr@latin".split():
        command = ["msginit", "--no-translator", "-l", language, "-i", "a.pot", "-o", "-"]
        made = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
        expected = polib.pofile(made.stdout).metadata["Plural-Forms"]
        assert forms(plural_forms_of(language, "a.pot")) == forms(expected), language


def test_any_other_language_has_the_rule_of_babel():
    assert forms(plural_forms_of("ar", "a.pot"))[0] == 6
    assert forms(plural_forms_of("zh-Hant", "a.pot"))[0] == 1
    assert plural_forms_of("por-br", "a.pot") == plural_forms_of("fr", "a.pot")
    with pytest.raises(kt.InputError, match=r"Add Plural-Forms to a\.pot"):
        plural_forms_of("xx", "a.pot")


def test_codes_of_one_written_language():
    same = """nb/no de/de_AT de/de_DE.UTF-8 de/de-1996 zh/zh_TW zh/zh-Hans zh_CN/cmn_Hans iw/he
    zh-HK/zh_Hant sr/sr@latin sr_RS@latin/srp_Latn ca/ca@valencia en/en@quot ko/kor_Hang
    ja/jpn_Jpan pob/pt_BR tl/fil xx/xx-Latn"""
    different = "zh-Hans/zh_TW zh_CN/zh-CHT sr-Cyrl/sr@latin nb/nn de/nl be/be@latin hi/hi-Latn"
    for pairs, expected in ((same, True), (different, False)):
        for first, second in (pair.split("/") for pair in pairs.split()):
            assert is_same_written_language(first, second) is expected, (first, second)
            assert is_same_written_language(second, first) is expected, (first, second)
