"""The formats of documents, with their suffixes and their limits of size."""

import importlib
from pathlib import Path, PurePath
from typing import NamedTuple

from keras_transformer.core.errors import InputError
from keras_transformer.formats import corpus_formats, prose
from keras_transformer.formats.catalogues import file_names
from keras_transformer.formats.document import Direction, Document

TEXT = "text"


class Format(NamedTuple):
    """A format. `reader` names its class, so that only the parser in use is imported."""

    name: str
    reader: str
    suffixes: tuple[str, ...]
    max_bytes: int

    def check_size(self, size: int, name: object) -> None:
        """Refuse a file that is too large to be held in memory with all its segments."""
        if size > self.max_bytes:
            raise InputError(
                f"{name} has over {self.max_bytes:,} bytes, the limit for {self.name}. Split it."
            )

    def parse(self, data: bytes, name: str) -> Document:
        """The document with these bytes. Errors call it `name`."""
        self.check_size(len(data), name)
        module, _, reader = self.reader.rpartition(".")
        return getattr(importlib.import_module(f"{__package__}.{module}"), reader)(data, name)


FORMATS = {
    each.name: each
    for each in (
        Format(TEXT, "plain_text.PlainText", (".txt",), 64_000_000),
        Format("po", "po.document.PoFile", (".po", ".pot"), 64_000_000),
        Format(
            "xliff", "xml.xliff.XliffFile", (".xlf", ".xliff", ".sdlxliff", ".mqxliff"), 64_000_000
        ),
        Format("json", "catalogues.json_messages.JsonCatalogue", (".json", ".arb"), 64_000_000),
        Format("android", "catalogues.android.AndroidStrings", (".xml",), 64_000_000),
        Format("strings", "catalogues.apple_strings.AppleStrings", (".strings",), 64_000_000),
        Format("xcstrings", "catalogues.xcstrings.StringCatalogue", (".xcstrings",), 64_000_000),
        Format("yaml", "catalogues.yaml_messages.YamlCatalogue", (".yml", ".yaml"), 64_000_000),
        Format("properties", "catalogues.properties.JavaProperties", (".properties",), 64_000_000),
        Format(
            "markdown", "markdown.document.MarkdownPage", (".md", ".markdown", ".mdx"), 16_000_000
        ),
        Format("html", "html.document.HtmlPage", (".html", ".htm", ".xhtml"), 16_000_000),
        Format("srt", "subtitles.document.Subtitles", (".srt",), 16_000_000),
        Format("vtt", "subtitles.document.Subtitles", (".vtt",), 16_000_000),
        Format("docx", "docx.updating.UpdatableWordDocument", (".docx",), 200_000_000),
    )
}


OURS = (
    f"The formats are {', '.join(FORMATS)}. Name one with --format. With --format text, any text "
    "file is translated line by line."
)


def format_of(path: Path) -> Format:
    """The format of a file that a user has named. One that is not known to be text is refused."""
    kind = by_suffix(path) or FORMATS[TEXT]
    if kind.name != TEXT or not path.is_file():  # A pipe cannot be read twice.
        return kind
    if corpus_formats.format_of(path) != "text" or not prose.is_prose(path, is_named_by_user=True):
        raise not_ours(path)
    return kind


def not_ours(path: Path) -> InputError:
    """The error for a file that translating would ruin."""
    return InputError(f"{path} is neither plain prose nor a catalogue or document of ours. {OURS}")


def by_suffix(path: PurePath) -> Format | None:
    """The format that a file's suffix names, in any letter case."""
    return next((x for x in FORMATS.values() if path.suffix.lower() in x.suffixes), None)


def by_name(name: str) -> Format:
    """The format that a user has asked for."""
    if name not in FORMATS:
        raise InputError(f"format is {name!r}. Choose one of {', '.join(FORMATS)}.")
    return FORMATS[name]


def translated_name(name: str, direction: Direction | None = None) -> str:
    """The name of a file's translation. A template becomes `.po`.

    Given the `direction`, a catalogue whose library finds it by its language gets the target's.
    """
    if name.lower().endswith(".pot"):
        return name[:-1]
    return file_names.in_target_language(name, direction) if direction else name
