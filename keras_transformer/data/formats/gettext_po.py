"""gettext's PO files, through Babel."""

import contextlib
import gettext
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from babel.messages import pofile

from keras_transformer.data.formats.limits import one_line
from keras_transformer.data.lines import decode, is_in_older_encoding, read_bytes
from keras_transformer.errors import InputError
from keras_transformer.languages import Languages

MAX_BYTES = 64_000_000  # Babel reads the whole file into memory.
_OLDER_CHARSET = re.compile(rb"(?s).*?Content-Type:[^\n]*charset=(?!utf|charset)", re.IGNORECASE)


def read(path: Path, languages: Languages, _columns: object) -> Iterator[tuple[str, str]]:
    """Yield a pair for each message, and two for a message with plural forms.

    A fuzzy or untranslated message has an empty translation.
    """
    data = bytearray()
    for block in read_bytes(path):
        data += block
        if len(data) > MAX_BYTES:
            raise InputError(f"{path} has over {MAX_BYTES:,} bytes. Split it, as with msggrep.")
    if is_in_older_encoding(path, _OLDER_CHARSET):
        file: Any = io.BytesIO(data)
    else:
        file = io.StringIO("".join(decode(iter([bytes(data)]), path)), newline=None)
    # Check the closing quotes here, because Babel drops a line's last character without checking
    # it.
    content = file.getvalue()
    lines = (content.encode() if isinstance(content, str) else content).splitlines()
    for number, line in enumerate(lines, 1):
        if line.strip()[:1] not in (b"", b"#") and not line.rstrip().endswith(b'"'):
            raise InputError(f"{path}, line {number}: not valid PO. End the line with a quote.")
    try:
        with contextlib.redirect_stdout(io.StringIO()):  # Babel prints its warnings to stdout.
            catalog = pofile.read_po(file, ignore_obsolete=True, abort_invalid=True)
        plural_form = gettext.c2py(catalog.plural_expr)
    except pofile.PoFileError as error:
        raise InputError(
            f"{path}, line {error.lineno + 1}: not valid PO. Mend it there."
        ) from error
    except (ValueError, LookupError, AssertionError) as error:
        raise InputError(
            f"{path} is not a valid PO file ({error}). Check it with msgfmt."
        ) from error

    code = catalog.locale_identifier
    side = languages.side_of(code) if code else 1
    if side is None:
        raise languages.not_found(path, [f"{code} as the language of its translations"])
    messages: list[Any] = [each for each in catalog if each.id]
    for message in messages:
        pairs = [(message.id, message.string)]
        if message.pluralizable:
            forms = dict(enumerate(message.string))
            pairs = [
                (x, forms.get(plural_form(n))) for x, n in zip(message.id, (1, 5), strict=True)
            ]
        for source, target in pairs:
            pair = one_line(source), "" if message.fuzzy else one_line(target or "")
            yield pair if side == 1 else (pair[1], pair[0])
