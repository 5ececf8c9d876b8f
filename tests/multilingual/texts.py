"""A stored model between English and each of German and French, and text for such models."""

import functools
import json

from keras_transformer.training.data.synthetic import synthetic_splits
from tests.helpers import ROOT

MANY = ROOT / "tests/fixtures/model-folder-4/model"
LANGUAGES = ["en", "de", "fr"]
PARAGRAPH = {
    "en": "The dog sees a cat. A woman finds the key. The king paints a picture.",
    "de": "Der Hund sieht eine Katze. Eine Frau findet den Schlüssel. Der König malt ein Bild.",
    "fr": "Le chien voit un chat. Une femme trouve la clé. Le roi peint un tableau.",
}


@functools.cache
def records():
    sides = zip(*(synthetic_splits(x).train.pairs[:400] for x in ("de", "fr")), strict=True)
    return [{"en": en, "de": de, "fr": fr} for (en, de), (_, fr) in sides]


def write_records(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path
