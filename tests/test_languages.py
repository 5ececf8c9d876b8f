"""Language codes as they appear in options, column names and published models."""

import pytest

from keras_transformer import InputError
from keras_transformer.core.languages import (
    Languages,
    base_language,
    closest_label,
    is_one_language,
)
from tests.helpers import backend_free

pytestmark = backend_free


@pytest.mark.parametrize(
    ("code", "language"),
    [
        ("EN-us", "en"),
        ("ger", "de"),
        ("arb_Arab", "ar"),
        ("de_DE.UTF-8", "de"),
        ("tl", "tl"),  # Marian models use this code, so it must not become `fil`.
        ("ROMANCE", "romance"),
    ],
)
def test_base_language(code, language):
    assert base_language(code) == language


def test_a_group_is_not_one_language():
    assert all(map(is_one_language, ["de", "deu", "pt-BR"]))
    assert not any(map(is_one_language, ["roa", "mul", "ROMANCE"]))


def test_the_closest_label_never_names_another_language_or_region():
    assert closest_label("pt-BR", ["por", "pt_br", "pt_PT"]) == "pt_br"
    assert closest_label("pt-BR", ["por", "pt_PT"]) == "por"
    assert closest_label("en-US", ["en-GB"]) is None
    assert closest_label("nb", ["da"]) is None
    with pytest.raises(InputError, match="pt could be any of pt_BR, pt_PT"):
        closest_label("pt", ["pt_BR", "pt_PT"])


@pytest.mark.parametrize(
    "labels", ["deu_Latn eng_Latn", "de_ref en_src", "GermanText english_sent", "Deutsch Englisch"]
)
def test_columns_are_found_by_code_or_name(labels):
    assert Languages("en", "de").find(["id", *labels.split()], "file") == (2, 1)
