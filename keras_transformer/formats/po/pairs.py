"""The pairs in a gettext PO file."""

from collections.abc import Iterator
from pathlib import Path

from keras_transformer.core.errors import InputError
from keras_transformer.core.languages import Languages
from keras_transformer.formats.corpus import Entry
from keras_transformer.formats.lines import read_bytes
from keras_transformer.formats.message_keys import KeyCounter
from keras_transformer.formats.po.entries import Catalogue

MAX_BYTES = 64_000_000  # polib reads the whole file into memory.


def read(path: Path, languages: Languages, _columns: object) -> Iterator[Entry]:
    """Yield a pair for each message, and two for a message with plural forms.

    A fuzzy or untranslated message has an empty translation.
    """
    data = bytearray()
    for block in read_bytes(path):
        data += block
        if len(data) > MAX_BYTES:
            raise InputError(f"{path} has over {MAX_BYTES:,} bytes. Split it, as with msggrep.")
    catalogue, keys = Catalogue(bytes(data), path), KeyCounter()
    code, rule = catalogue.language, catalogue.plural_rule
    side = languages.side_of(code) if code else 1
    if side is None:
        raise languages.not_found(path, [f"{code} as the language of its translations"])
    singular, plural = (rule.form_of(1), rule.form_of(5)) if rule else (0, 1)
    for entry in catalogue.entries:
        message, forms = entry.message, entry.message.msgstr_plural
        pairs = [(message.msgid, forms.get(singular, message.msgstr))]
        if message.msgid_plural:
            pairs.append((message.msgid_plural, forms.get(plural, "")))
        keys.add(message.msgid)
        for source, target in pairs:
            pair = source, "" if "fuzzy" in entry.flags else target
            yield Entry(pair[1 - side], pair[side], message.msgctxt or "")
    keys.warn_if_most(path)
