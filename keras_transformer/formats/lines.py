"""Reading text, plain or compressed, in bounded memory. Lines end only at LF or CRLF."""

import codecs
import itertools
import json
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from xopen import xopen

from keras_transformer.core.errors import InputError

MAX_LINE_CHARACTERS = 1_000_000
_BLOCK_BYTES = 256 * 1024


def clean(text: str) -> str:
    """Normalise a sentence to NFC, and strip a leading BOM and the surrounding whitespace."""
    return unicodedata.normalize("NFC", text.lstrip("\ufeff").strip())


def stream_bytes(stream: Any) -> Iterator[bytes]:
    """Yields each block as it arrives, so that piped input is not held back."""
    return iter(lambda: stream.read1(_BLOCK_BYTES), b"")


def read_bytes(path: Path) -> Iterator[bytes]:
    """Yield a file's bytes in blocks, decompressed. Compression is detected from the content."""
    try:
        file: Any = path.open("rb")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    with file:
        file.raw.name = ""  # Hide the name, or xopen would choose the format by its suffix.
        try:
            yield from stream_bytes(xopen(file, "rb", threads=0))
        except Exception as error:  # Each decompressor raises different exception types.
            raise InputError(f"{path} is damaged or cut short ({error}). Copy it again.") from error


def decode(blocks: Iterator[bytes], name: object) -> Iterator[str]:
    """Decode blocks of UTF-8, UTF-16 or UTF-32. `name` is the file's name, for errors."""
    first, line = next(blocks, b""), 1
    if first.startswith(b"PK\x03\x04"):
        raise InputError(f"{name} is a ZIP archive or a workbook. Unpack it, or save it as CSV.")
    try:
        for text in codecs.iterdecode(
            itertools.chain([first], blocks), json.detect_encoding(first)
        ):
            if text.count("\0") > max(2, len(text) // 16):
                raise InputError(
                    f"{name} is binary, or UTF-16 without a byte order mark. Save it as UTF-8 text."
                )
            line += text.count("\n")
            yield text
    except UnicodeDecodeError as error:
        line += error.object[: error.start].decode(error.encoding, "ignore").count("\n")
        raise InputError(
            f"{name}, line {line}: not valid {error.encoding.upper()} (byte "
            f"0x{error.object[error.start]:02x}). Save or convert the file as UTF-8."
        ) from error


def first_bytes(path: Path, size: int) -> bytes:
    """The start of a file, decompressed."""
    return bytes(itertools.islice(itertools.chain.from_iterable(read_bytes(path)), size))


def first_text(path: Path) -> str:
    """The start of a file, decoded well enough to tell its format."""
    start = first_bytes(path, 16 * 1024)
    return start.decode(json.detect_encoding(start), "ignore")


def is_in_older_encoding(start: bytes, declared: str | None) -> bool:
    """Whether a file declares a non-Unicode encoding, and its first bytes do not contradict that.

    An editor that converts a file to UTF-8 leaves the old declaration in place, so the declaration
    is ignored if the file starts with valid UTF-8 that is not just ASCII.
    """
    is_utf8 = not start.isascii() and "\ufffd" not in start.decode(errors="replace")[:-1]
    return not (declared or "utf").lower().startswith("utf") and not is_utf8


def decode_whole(data: bytes, name: object, declared: str | None = None) -> tuple[str, str]:
    """A file's text and its encoding. `declared` is the encoding that the file itself names."""
    if not declared or not is_in_older_encoding(data, declared):
        return "".join(decode(iter([data]), name)), json.detect_encoding(data)
    try:
        "ä".encode(declared, "xmlcharrefreplace")  # Some of Python's codecs are not for text.
        return data.decode(declared), declared
    except (LookupError, UnicodeError) as error:
        raise InputError(
            f"{name} cannot be read as {declared}, which it declares ({error}). Save it as UTF-8."
        ) from error


def read_lines(path: Path, newline: str = "\n") -> Iterator[str]:
    """A file's lines, without their endings."""
    return itertools.chain.from_iterable(line_blocks(read_bytes(path), path, newline))


def line_blocks(blocks: Iterator[bytes], name: object, newline: str = "\n") -> Iterator[list[str]]:
    """For each block of bytes, yield a list of the lines that end in that block."""
    count, first_line, unfinished = 0, "", ""
    for text in decode(blocks, name):
        *lines, unfinished = (unfinished + text).split(newline)
        # Only the first line needs checking: the others lie within one block, and a block is
        # smaller than the limit.
        if len(lines[0] if lines else unfinished) > MAX_LINE_CHARACTERS:
            raise InputError(
                f"{name}, line {count + 1}: longer than {MAX_LINE_CHARACTERS:,} characters. "
                "Put one sentence or paragraph on each line, ending in LF or CRLF."
            )
        if lines:
            count, first_line = count + len(lines), first_line if count else lines[0]
            yield [line.removesuffix("\r") for line in lines]
    if count + bool(unfinished) == 1 and "\r" in (first_line or unfinished).rstrip("\r"):
        raise InputError(f"The lines of {name} end in a bare CR. Save it with LF or CRLF endings.")
    if unfinished:
        yield [unfinished]


def aligned_lines(
    first: Path, second: Path, *, read: Callable[[Path], Iterator[str]] = read_lines
) -> Iterator[tuple[str, str]]:
    """Yield the lines of two files in pairs.

    Different line counts are an error, unless all the extra lines at the end are blank.
    """
    both: Iterable[tuple[str | None, str | None]] = itertools.zip_longest(read(first), read(second))
    for count, (left, right) in enumerate(both):
        if left is None or right is None:
            rest = Counter(
                any(map(clean, filter(None, x))) for x in itertools.chain([(left, right)], both)
            )
            if not rest[True]:
                return
            longer = count + rest.total()
            counts = (count, longer) if left is None else (longer, count)
            raise InputError(
                f"{first} has {counts[0]:,} lines but {second} has {counts[1]:,}. "
                "Line n of one must translate line n of the other: realign the files."
            )
        yield left, right
