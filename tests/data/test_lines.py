import bz2
import gzip
import io
import lzma
import random

import pytest

from keras_transformer import InputError
from keras_transformer.formats.file_corpus import FileCorpus
from keras_transformer.formats.lines import (
    MAX_LINE_CHARACTERS,
    line_blocks,
    read_lines,
    stream_bytes,
)
from tests.helpers import backend_free

pytestmark = backend_free

LINES = ["Grüße\ra", "", "b\u2028c\x85d\x0be\x0c", "\tf 😀 "]


class Trickle(io.BytesIO):
    def read1(self, size=-1):
        return super().read1(random.Random(self.tell()).randint(1, 5))


@pytest.mark.parametrize("compress", [bytes, gzip.compress, bz2.compress, lzma.compress])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize(("ending", "last"), [("\n", "\n"), ("\r\n", "\r\n"), ("\n", "")])
def test_lines_end_only_at_lf_or_crlf(compress, encoding, ending, last, tmp_path):
    data = (ending.join(LINES) + last).encode(encoding)
    (tmp_path / "text").write_bytes(compress(data))
    assert list(read_lines(tmp_path / "text")) == LINES
    assert [
        line for block in line_blocks(stream_bytes(Trickle(data)), "pipe") for line in block
    ] == LINES


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"ok\n" * 200_000 + b"caf\xe9\n", "text, line 200001: not valid UTF-8"),
        (b"ok\ncut \xc3", "line 2: not valid UTF-8"),
        ("Да, да, да.\n".encode("utf-16-le"), "UTF-16 without a byte order mark"),
        (b"one\rtwo\r", "bare CR"),
        (gzip.compress(b"ok\n" * 999)[:-9], "damaged or cut short"),
        (b"ok\n" + b"x" * (MAX_LINE_CHARACTERS + 1) + b"\n", "line 2: longer than"),
    ],
    ids=range(6),
)
def test_bad_text_is_named(data, message, tmp_path):
    (tmp_path / "text").write_bytes(data)
    with pytest.raises(InputError, match=message):
        list(read_lines(tmp_path / "text"))


@pytest.mark.parametrize("name", ["text", "text.gz", "text.xz"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_the_content_outranks_the_name(name, encoding, tmp_path):
    for compress in (bytes, bz2.compress):
        (tmp_path / name).write_bytes(compress("one\ntwo\n".encode(encoding)))
        assert list(read_lines(tmp_path / name)) == ["one", "two"]


def test_unequal_files_give_both_counts(tmp_path):
    (tmp_path / "a").write_text("1\n2\n")
    (tmp_path / "b").write_text("1\n2\n3\n4\n")
    with pytest.raises(InputError, match=r"a has 2 lines but .*b has 4"):
        list(FileCorpus([tmp_path / "a", tmp_path / "b"], "en", "de"))


def test_file_names_outrank_their_order(tmp_path):
    (tmp_path / "a.de").write_text("Hund\n")
    (tmp_path / "a.en").write_text("dog\n")
    assert list(FileCorpus([tmp_path / "a.de", tmp_path / "a.en"], "en", "de")) == [("dog", "Hund")]
