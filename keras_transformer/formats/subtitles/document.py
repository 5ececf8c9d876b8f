"""SRT and WebVTT. Only the text of the cues changes.

Subtitle libraries drop WebVTT's cue settings, notes and styles when they write a file, so the cues
are found here, by their lines of times.
"""

import functools
import html
import itertools
import string
from collections.abc import Iterator, Sequence

import regex

from keras_transformer.core.errors import InputError
from keras_transformer.formats.document import Direction, Translations
from keras_transformer.formats.source_text import SourceText
from keras_transformer.formats.subtitles import cue_lines
from keras_transformer.formats.subtitles.sentences import Cue, Line, sentences
from keras_transformer.formats.units import COMMENT, TextDocument, Unit
from keras_transformer.text.parsing import is_changed, parse, spell
from keras_transformer.text.segment import Part, Segment, Translation, is_code, spelled, text_of
from keras_transformer.text.syntaxes import dialects
from keras_transformer.text.syntaxes.syntax import Syntax, as_code

# SRT cannot escape a tag, so the writer must notice one that a translation makes of text.
_SRT = (*dialects.PROSE, Syntax(cue_lines.TAG, as_code("void")))
# Subtitles that were converted from ASS keep its line breaks, \N and \n. Within a Windows path such
# as C:\new, those characters are no break.
_LINE_BREAK = regex.compile(r"(\\[Nn](?<!\b[A-Z]:(?:\\\w{1,40}){1,20}))")
_NUMBER = regex.compile(r"^\d++(?=[ \t]*+\r?\n.*-->)", regex.MULTILINE)


class _Sentence:
    """The lines over which a sentence continues, and their `segment`."""

    def __init__(self, lines: list[Line], is_vtt: bool) -> None:
        parts = [part for line in lines for part in (" ", *line.content.parts)][1:]
        syntaxes = dialects.PROSE if is_vtt else _SRT
        self.segment = parse(parts, syntaxes, f"line {lines[0].index + 1}", is_prose=True)
        self._lines, self._shares = lines, dict[Line, list[Part]]()
        self._shared_out: Translation | None = None

    def share(self, line: Line, translations: Translations) -> list[Part]:
        """The line's share of the translation."""
        translation = translations[self.segment]
        if not is_changed(self.segment, translation):
            return line.content.parts
        if translation is not self._shared_out:
            parts = _with_times_in_order(self.segment, spell(self.segment, translation))
            self._shares, self._shared_out = dict(self._share_out(parts)), translation
        return self._shares[line]

    def _share_out(self, parts: list[Part]) -> Iterator[tuple[Line, list[Part]]]:
        cues = [list(lines) for _, lines in itertools.groupby(self._lines, lambda line: line.cue)]
        sources = [[text_of(line.content.parts) for line in lines] for lines in cues]
        shares = cue_lines.share_out(parts, [" ".join(texts) for texts in sources])
        shown: list[Part] = []
        for lines, texts, share in zip(cues, sources, shares, strict=True):
            shown = share or shown  # With too few words, the last ones stay on the screen.
            yield from zip(lines, cue_lines.share_out(shown, texts), strict=True)


class Subtitles(TextDocument):
    """A file in SRT, or in WebVTT if it starts with that name."""

    # A new cue shifts the numbers of all later ones, so an update does not take those for edits.
    filler = TextDocument.filler + string.digits

    def __init__(self, data: bytes, name: str) -> None:
        super().__init__(data, name)
        self.source = SourceText(data, name)
        self._texts = [line.rstrip("\r\n") for line in self.source.lines]
        self._is_vtt = self.source.text.lstrip().startswith("WEBVTT")
        self._cues = self._find_cues()
        try:
            html.unescape(self.source.text if self._is_vtt else "")
        except ValueError as error:
            raise InputError(f"{name} has a far too long `&#` reference. Remove it.") from error
        self._sentences: dict[Line, _Sentence] = {}

    def _find_cues(self) -> list[Cue]:
        cues: list[Cue] = []
        is_in_a_cue, lines = False, [*self._texts, ""]
        for index, (line, following) in enumerate(itertools.pairwise(lines)):
            has_two_times = line.count(":") >= 4 and line.strip()[:8].replace(":", "").isdigit()
            if has_two_times or ("-->" in line and (line.lstrip()[0].isdigit() or not is_in_a_cue)):
                above = lines[index - 1].strip()
                has_a_name = above.isdigit() or (bool(above) and not is_in_a_cue and index > 1)
                cues.append(Cue(*self._times(line, index), index - has_a_name))
                is_in_a_cue = True
            elif not line.strip():
                # In WebVTT, notes and names follow a blank line. SRT has only text and numbers.
                is_in_a_cue = is_in_a_cue and not (self._is_vtt and not line)
            elif is_in_a_cue and not (line.strip().isdigit() and "-->" in following):
                cues[-1].indices.append(index)
        if not cues and not self._is_vtt and self.source.text.strip():
            raise InputError(f"{self.name} has no line of times. Give SRT or WebVTT subtitles.")
        return cues

    def _times(self, line: str, index: int) -> tuple[float, float]:
        """A cue's start and end, in seconds."""
        try:
            first, second = (side.split()[0].replace(",", ".") for side in line.split("-->"))
            start, end = (
                sum(float(x) * 60**power for power, x in enumerate(reversed(time.split(":"))))
                for time in (first, second)
            )
        except (ValueError, IndexError, OverflowError) as error:
            raise InputError(
                f"{self.name}, line {index + 1}: these times are not valid. Write them as in "
                f"{'00:01:02.500 --> 00:01:04.000'.replace('.', '.' if self._is_vtt else ',')}."
            ) from error
        return start, end

    def read_units(self, direction: Direction) -> list[Unit]:
        """The times and the text of each cue, and WebVTT's header, styles and notes."""
        for cue in self._cues:
            cue.lines = self._lines(cue)
        for lines in sentences(self._cues):
            self._sentences |= dict.fromkeys(lines, _Sentence(lines, self._is_vtt))
        units = [unit for cue in self._cues if cue.indices for unit in self._units(cue)]
        return sorted([*units, *self._other_units()], key=lambda unit: unit.start)

    def _lines(self, cue: Cue) -> list[Line]:
        rows, done = [], self.source.starts[cue.indices[0]] if cue.indices else 0
        for index in cue.indices:
            start, stop = self._span(index, index)
            pieces = [self.source.text[done:start], *_LINE_BREAK.split(self._texts[index])]
            rows += [(index, *pair) for pair in zip(pieces[::2], pieces[1::2], strict=True)]
            done = stop
        contents = cue_lines.parse_cue([text for *_, text in rows], self._is_vtt)
        return [Line(i, cue, gap, x) for (i, gap, _), x in zip(rows, contents, strict=True)]

    def _span(self, first: int, last: int) -> tuple[int, int]:
        return self.source.starts[first], self.source.starts[last] + len(self._texts[last])

    def _units(self, cue: Cue) -> tuple[Unit, Unit]:
        spoken = (line.original or line for line in cue.lines if line.content.parts)
        segments = list(dict.fromkeys(self._sentences[line].segment for line in spoken))
        start, stop = self._span(cue.indices[0], cue.indices[-1])
        texts = [*(self._texts[i] for i in cue.indices), *(spelled(x.parts) for x in segments)]
        write = functools.partial(self._spelling, cue, segments, self.source.text[start:stop])
        outer = self.source.starts[cue.first], stop
        times = cue.first + ("-->" not in self._texts[cue.first])
        return (
            Unit("time", *self._span(times, times), outer),
            Unit("cue", start, stop, outer, segments, write, source=" ".join(texts)),
        )

    def encode_update(self, text: str, earlier: TextDocument) -> bytes:
        """The file. Its cues are numbered anew if a reviewer's cue has the number of another."""
        numbers, count = _NUMBER.findall(text), itertools.count(1)
        if not self._is_vtt and len(set(numbers)) < len(numbers):
            text = _NUMBER.sub(lambda _: str(next(count)), text)
        return self.encode(text)

    def _other_units(self) -> Iterator[Unit]:
        """The blocks of lines outside of the cues, and the cues without text."""
        taken = {i for x in self._cues if x.indices for i in range(x.first, x.indices[-1] + 1)}
        indices = range(len(self._texts))
        blocks = itertools.groupby(
            indices, lambda i: i not in taken and bool(self._texts[i].strip())
        )
        for own in (list(group) for is_a_block, group in blocks if is_a_block):
            span = self._span(own[0], own[-1])
            yield Unit(COMMENT if self._texts[own[0]].startswith("NOTE") else "block", *span, span)

    def _spelling(
        self, cue: Cue, segments: Sequence[Segment], content: str, translations: Translations
    ) -> str:
        """The cue's lines, each with its share of its sentence."""
        if not any(is_changed(segment, translations[segment]) for segment in segments):
            return content
        text = ""
        for line in cue.lines:
            before, parts, after = line.content
            share = self._share(line, translations) if parts else []
            # A blank line would end the cue, so a line without words joins the one above.
            text += line.gap if (text and share) or not parts else ""
            text += before + cue_lines.spelling(share, self._is_vtt) + after
        return text or content

    def _share(self, line: Line, translations: Translations) -> list[Part]:
        original = line.original or line
        share = self._sentences[original].share(original, translations)
        # A repeated line is shown at once, without the times of its original's words.
        is_alike = spelled(line.content.parts) == spelled(original.content.parts)
        return share if is_alike else [text_of(share)] * bool(share)


def _with_times_in_order(segment: Segment, parts: list[Part]) -> list[Part]:
    """Put the tags that stand alone in their first order, as karaoke times must ascend."""
    voids = (code for code in segment.inline if code.kind == "void")
    return [next(voids) if is_code(x, "void") else x for x in parts]
