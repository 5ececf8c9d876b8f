"""Bringing a catalogue up to a new template, as msgmerge does, but without guessing."""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from keras_transformer.core.errors import InputError
from keras_transformer.formats.document import Dropped
from keras_transformer.formats.po.entries import Catalogue, Entry
from keras_transformer.formats.source_text import newline_of

OUR_COMMENT = "# keras-transformer: "
_OF_THE_TEMPLATE = ("#.", "#:")
_CHARSET = re.compile(r"(?<=charset=)[\w-]+")


class _Block(NamedTuple):
    """An entry with its lines, which have no endings."""

    entry: Entry
    comments: list[str]
    source: list[str]
    translation: list[str]

    @classmethod
    def of(cls, catalogue: Catalogue, entry: Entry) -> "_Block":
        cuts = entry.start, entry.msgid, entry.msgstr, entry.stop
        parts = (catalogue.lines[start:stop] for start, stop in itertools.pairwise(cuts))
        return cls(entry, *([x.strip() for x in part if x.strip()] for part in parts))

    @property
    def name(self) -> tuple[str | None, str]:
        """What gettext allows only once in a file, even among the obsolete entries."""
        return self.entry.message.msgctxt, self.entry.message.msgid

    @property
    def texts(self) -> list[str]:
        message = self.entry.message
        return list(filter(None, [message.msgstr, *message.msgstr_plural.values()]))

    @property
    def remarks(self) -> list[str]:
        """The comments of translators."""
        return [x for x in self.comments if not x.startswith((*_OF_THE_TEMPLATE, "#,", "#|"))]

    @property
    def lines(self) -> list[str]:
        return [*self.comments, *self.source, *self.translation]


def merge(template: Catalogue, old: Catalogue) -> tuple[str | None, list[Dropped]]:
    """The template with the old translations, and a list of those that have become obsolete.

    The text is None if the old catalogue is already up to date.
    """
    live = {(block := _Block.of(old, entry)).name: block for entry in old.entries}
    before = [block.lines for block in live.values()]
    obsolete = list(_obsolete(old))
    revivable = {block.name: (lines, block) for lines, block in obsolete if block}
    entries, dropped, revived = [], [], []
    for new in (_Block.of(template, entry) for entry in template.entries):
        lines, earlier = revivable.get(new.name, (None, None))
        revived.append(lines)
        earlier = live.pop(new.name, earlier)
        if earlier and earlier.entry.message.msgid_plural != new.entry.message.msgid_plural:
            # The old entry cannot stay as an obsolete one beside the new one.
            notes = [
                f"{OUR_COMMENT[:-2]} kept this earlier translation: {x!r}" for x in earlier.texts
            ]
            entries.append([*earlier.remarks, *notes, *new.lines])
            dropped += _as_dropped(earlier)
        else:
            entries.append(_joined(new, earlier) if earlier else new.lines)
    if entries == before:
        return None, []
    gone = [block for block in live.values() if block.texts or block.remarks]
    entries += map(_made_obsolete, gone)
    used = set(map(id, revived))
    entries += [lines for lines, _ in obsolete if id(lines) not in used]
    owner = old if old.header else template
    if owner.header:
        entries.insert(0, [_CHARSET.sub("UTF-8", x) for x in _Block.of(owner, owner.header).lines])
    newline = newline_of("".join(old.lines[:1]))
    text = newline.join("".join(line + newline for line in lines) for lines in entries)
    return text, dropped + [each for block in gone for each in _as_dropped(block)]


def _joined(new: _Block, old: _Block) -> list[str]:
    """The old entry, with the references and the flags of the new template."""
    ours, theirs = (
        [x for x in each.comments if x.startswith(_OF_THE_TEMPLATE)] for each in (new, old)
    )
    # A format flag is the template's business. Any other flag, such as fuzzy, is the translator's.
    own_flags = [flag for flag in old.entry.flags if not flag.endswith("-format")]
    flags = list(dict.fromkeys([*own_flags, *(x for x in new.entry.flags if x != "fuzzy")]))
    if _words(ours) == _words(theirs) and set(flags) == set(old.entry.flags):
        comments = old.comments  # An editor may have wrapped them in its own way.
    else:
        previous = [line for line in old.comments if line.startswith("#|")]
        comments = [*old.remarks, *ours, *[f"#, {', '.join(flags)}"] * bool(flags), *previous]
    return [*comments, *old.source, *old.translation]


def _words(comments: list[str]) -> list[str]:
    return [word for line in comments for word in line[2:].split()]


def _made_obsolete(block: _Block) -> list[str]:
    flags = [line for line in block.comments if line.startswith("#,")]
    return [*block.remarks, *flags, *(f"#~ {line}" for line in block.source + block.translation)]


def _as_dropped(block: _Block) -> list[Dropped]:
    """A reviewer may edit a fuzzy entry without accepting it, so such an entry counts too."""
    return [Dropped(f"line {block.entry.msgstr + 1}", text) for text in block.texts]


def _obsolete(catalogue: Catalogue) -> Iterator[tuple[list[str], _Block | None]]:
    """Each group of lines outside the entries, and the entry that it holds if it is obsolete."""
    lines = [line.strip() for line in catalogue.lines]
    for entry in filter(None, [catalogue.header, *catalogue.entries]):
        lines[entry.start : entry.stop] = [""] * (entry.stop - entry.start)
    for group in (list(own) for is_text, own in itertools.groupby(lines, bool) if is_text):
        text = "\n".join(x.replace("#~|", "#|", 1).removeprefix("#~").lstrip() for x in group)
        try:
            parsed = Catalogue(text.encode(), "")
        except InputError:  # gettext ignores an obsolete entry, so a faulty one just stays.
            yield group, None
        else:
            yield group, _Block.of(parsed, parsed.entries[0]) if len(parsed.entries) == 1 else None
