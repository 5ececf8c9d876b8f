"""Reading text, plain or compressed, in bounded memory. Lines end only at LF or CRLF."""

import bz2
import codecs
import contextlib
import gzip
import itertools
import lzma
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from keras_transformer.errors import InputError

MAX_LINE_CHARACTERS = 1_000_000
_BLOCK_BYTES = 256 * 1024
_DECOMPRESSORS: dict[tuple[bytes, ...], Callable[[Any], Any]] = {
    (b"\x1f\x8b",): gzip.open,
    tuple(b"BZh%d1AY&SY" % level for level in range(1, 10)): bz2.open,
    (b"\xfd7zXZ\x00",): lzma.open,
}
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",  # Before UTF-16's, with which it starts.
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}


def clean(text: str) -> str:
    """A sentence as the model sees it: accents composed, no space or BOM around it."""
    return unicodedata.normalize("NFC", text.lstrip("\ufeff").strip())


@contextlib.contextmanager
def open_bytes(path: Path) -> Iterator[Any]:
    """The file's content, decompressed if its first bytes say so, whatever its name."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    with file:
        start = file.peek(10)
        opener = next(
            (how for magic, how in _DECOMPRESSORS.items() if start.startswith(magic)), None
        )
        try:
            yield opener(file) if opener else file
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise InputError(f"{path} is damaged or cut short ({error}). Copy it again.") from error


def _byte_order_mark(start: bytes) -> bytes:
    return next((mark for mark in _BYTE_ORDER_MARKS if start.startswith(mark)), b"")


def first_text(path: Path) -> str:
    """The start of a file, decoded well enough to tell its format."""
    with open_bytes(path) as stream:
        start = stream.read(16 * 1024)
    mark = _byte_order_mark(start)
    return start[len(mark) :].decode(_BYTE_ORDER_MARKS.get(mark, "utf-8"), "ignore")


def read_lines(path: Path) -> Iterator[str]:
    return itertools.chain.from_iterable(read_line_blocks(path))


def read_line_blocks(path: Path) -> Iterator[list[str]]:
    with open_bytes(path) as stream:
        yield from line_blocks(stream, str(path))


def line_blocks(stream: Any, name: str) -> Iterator[list[str]]:
    """The lines that have arrived so far, again and again: a pipe is answered as it speaks."""
    count, unfinished = 0, ""
    for text in text_blocks(stream, name):
        *lines, unfinished = (unfinished + text).split("\n")
        # Only a line that began in an earlier block can be longer than one.
        if len(lines[0] if lines else unfinished) > MAX_LINE_CHARACTERS:
            raise InputError(
                f"{name}, line {count + 1}: longer than {MAX_LINE_CHARACTERS:,} characters. "
                "Put one sentence or paragraph on each line, ending in LF or CRLF."
            )
        if lines:
            count += len(lines)
            yield [line.removesuffix("\r") for line in lines]
    if not count and unfinished.endswith("\r") and unfinished.count("\r") > 1:
        raise InputError(f"The lines of {name} end in a bare CR. Save it with LF or CRLF endings.")
    if unfinished:
        yield [unfinished]


def text_blocks(stream: Any, name: str) -> Iterator[str]:
    """Decode UTF-8, or the UTF-16 or UTF-32 that a byte order mark announces."""
    block = stream.read1(_BLOCK_BYTES)
    while any(mark != block and mark.startswith(block) for mark in _BYTE_ORDER_MARKS):
        if not (more := stream.read1(_BLOCK_BYTES)):
            break
        block += more
    mark = _byte_order_mark(block)
    if block.startswith(b"PK\x03\x04"):
        raise InputError(f"{name} is a ZIP archive or a workbook. Unpack it, or save it as CSV.")
    if not mark and block.count(0) > max(2, len(block) // 16):
        raise InputError(
            f"{name} is binary, or UTF-16 without a byte order mark. Save it as UTF-8 text."
        )
    encoding = _BYTE_ORDER_MARKS.get(mark, "utf-8")
    decoder = codecs.getincrementaldecoder(encoding)()
    rest = iter(lambda: stream.read1(_BLOCK_BYTES), b"") if block else ()
    line = 1
    try:
        for data in itertools.chain([block[len(mark) :]], rest):
            text = decoder.decode(data)
            line += text.count("\n")
            yield text
        decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        line += error.object[: error.start].decode(encoding, "ignore").count("\n")
        raise InputError(
            f"{name}, line {line}: not valid {encoding.upper()} (byte "
            f"0x{error.object[error.start]:02x}). Save or convert the file as UTF-8."
        ) from error


def aligned_lines(
    first: Path, second: Path, *, read: Callable[[Path], Iterator[str]] = read_lines
) -> Iterator[tuple[str, str]]:
    """The lines of two files side by side. Unequal counts are an error."""
    both: Iterable[tuple[Any, Any]] = itertools.zip_longest(read(first), read(second))
    for count, (left, right) in enumerate(both):
        if left is None or right is None:
            longer = count + 1 + sum(1 for _ in both)
            counts = (count, longer) if left is None else (longer, count)
            raise InputError(
                f"{first} has {counts[0]:,} lines but {second} has {counts[1]:,}. "
                "Line n of one must translate line n of the other: realign the files."
            )
        yield left, right
