"""What every format of document has in common: it gives segments, and writes their translations."""

import abc
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from keras_transformer.core.errors import InputError
from keras_transformer.core.languages import is_same_written_language
from keras_transformer.formats.sites import Site
from keras_transformer.text.segment import Problem, Segment, Translation

Translations = Mapping[Segment, Translation]


class Direction(NamedTuple):
    """The model's language codes. Each is None if the model does not record it."""

    source: str | None
    target: str | None

    def check(self, place: str, source: str | None, target: str | None) -> None:
        """Refuse a file that declares other languages than the model's."""
        for role, own, declared in zip(("from", "into"), self, (source, target), strict=True):
            if own and declared and not is_same_written_language(own, declared):
                raise InputError(
                    f"{place} is for translating {role} {declared}, but the model translates "
                    f"{role} {own}. Choose another model or direction, or correct the file."
                )


class Bitext(NamedTuple):
    """A source with the translation that somebody has given it.

    Attributes:
        optional: Placeholders that the target may leave out or add, such as a singular's count.
        problems: What the format knows to be wrong with the target.
    """

    source: Segment
    target: Segment
    optional: frozenset[str] = frozenset()
    problems: tuple[Problem, ...] = ()


class Dropped(NamedTuple):
    """Text that a person wrote, for which an update has no place. `place` is in the old file."""

    place: str
    text: str


class Document(abc.ABC):
    """A parsed file. The constructor takes its bytes and its name, and refuses a faulty file.

    Attributes:
        left_alone: How many texts `segments` has left out, because they are already translated or
            are marked as not to be translated.
        keeps_sources: Whether the translations are written beside their sources.
        keeps_markup: False if the user wants the markup of plain lines to be read as text.
        is_translation: True for a file that is only read, as the translation of another. Its
            direction then has the target language on both sides, and it gives no warnings.
        neighbours: All documents of the job, which may link to this one.
        site: What else may link to it.
    """

    left_alone = 0
    keeps_sources = False
    keeps_markup = True
    is_translation = False
    neighbours: Sequence["Document"] = ()
    site = Site()

    def __init__(self, data: bytes, name: str) -> None:
        self.name = name

    def is_for_readers(self, is_named_by_user: bool) -> bool:
        """False if the file has this format, but holds a program's settings or data."""
        return True

    def bitexts(self, direction: Direction) -> list[Bitext]:
        """The translations in a file that `keeps_sources`, drafts included.

        Afterwards, `left_alone` is the number of sources that have no translation.
        """
        raise NotImplementedError

    def inherit(self, earlier: Any, direction: Direction) -> tuple[bytes, list[Dropped]]:
        """For a file that `keeps_sources`: its bytes with the translations of the `earlier` file.

        Only those whose source has stayed are taken. The list has the others that a person made.
        If `earlier` needs no change, the bytes are its own.
        """
        raise NotImplementedError

    @abc.abstractmethod
    def segments(self, direction: Direction) -> list[Segment]:
        """The segments to translate. This is called once, before `write`."""

    @abc.abstractmethod
    def write(self, translations: Translations) -> bytes:
        """The file with a translation in the place of each segment, or beside it."""
