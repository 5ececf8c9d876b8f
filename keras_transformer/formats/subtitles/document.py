"""SRT and WebVTT. Only the text of the cues changes.

Subtitle libraries drop WebVTT's cue settings, notes and styles when they write a file, so the cues
are found here, by their lines of times.
"""

import html
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from keras_transformer.core.errors import InputError
from keras_transformer.formats.document import Direction, Document, Translations
from keras_transformer.formats.source_text import Edit, SourceText
from keras_transformer.formats.subtitles import cue_lines
from keras_transformer.formats.subtitles.cue_lines import CueLine
from keras_transformer.text.parsing import is_changed, parse, spell
from keras_transformer.text.segment import Part, Segment, codes_in, is_code, partners, text_of
from keras_transformer.text.syntaxes import dialects
from keras_transformer.text.syntaxes.syntax import Syntax, as_code

_LONGEST_PAUSE = 2.0  # In seconds. No sentence continues after a longer gap between two cues.
_MOST_LINES = 12  # Text without punctuation is translated in groups of at most this many lines.
_STARTS_A_TURN = ("-", "–", "—", "♪", "♫", "<v", ">>", "&gt;&gt;")
_ENDS_A_SENTENCE, _CLOSERS = tuple(".!?…])。！？"), "\"'”’» "
# SRT cannot escape a tag, so the writer must notice one that a translation makes of text.
_SRT = (*dialects.PROSE, Syntax(cue_lines.TAG, as_code("void")))


class _Cue(NamedTuple):
    start: float
    end: float
    line_indices: list[int]


class _Line(NamedTuple):
    index: int  # type: ignore[assignment]
    cue: _Cue
    content: CueLine


class Subtitles(Document):
    """A file in SRT, or in WebVTT if it starts with that name."""

    def __init__(self, data: bytes, name: str) -> None:
        super().__init__(data, name)
        self._source = SourceText(data, name)
        self._texts = [line.rstrip("\r\n") for line in self._source.lines]
        self._is_vtt = self._source.text.lstrip().startswith("WEBVTT")
        self._cues = self._find_cues()
        try:
            html.unescape(self._source.text if self._is_vtt else "")
        except ValueError as error:
            raise InputError(f"{name} has a far too long `&#` reference. Remove it.") from error
        self._sentences: dict[Segment, list[_Line]] = {}

    def _find_cues(self) -> list[_Cue]:
        cues: list[_Cue] = []
        is_in_a_cue, lines = False, [*self._texts, ""]
        for index, (line, following) in enumerate(itertools.pairwise(lines)):
            has_two_times = line.count(":") >= 4 and line.strip()[:8].replace(":", "").isdigit()
            if has_two_times or ("-->" in line and (line.lstrip()[0].isdigit() or not is_in_a_cue)):
                cues.append(_Cue(*self._times(line, index), []))
                is_in_a_cue = True
            elif not line.strip():
                # In WebVTT, notes and names follow a blank line. SRT has only text and numbers.
                is_in_a_cue = is_in_a_cue and not (self._is_vtt and not line)
            elif is_in_a_cue and not (line.strip().isdigit() and "-->" in following):
                cues[-1].line_indices.append(index)
        if not cues and not self._is_vtt and self._source.text.strip():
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

    def segments(self, direction: Direction) -> list[Segment]:
        """One segment for each run of lines over which a sentence continues."""
        runs: list[list[_Line]] = []
        for line in self._lines():
            if runs and len(runs[-1]) < _MOST_LINES and _continues(runs[-1][-1], line):
                runs[-1].append(line)
            else:
                runs.append([line])
        for run in runs:
            parts = [part for line in run for part in (" ", *line.content.parts)][1:]
            syntaxes = dialects.PROSE if self._is_vtt else _SRT
            self._sentences[parse(parts, syntaxes, f"line {run[0].index + 1}", is_prose=True)] = run
        return list(self._sentences)

    def _lines(self) -> Iterator[_Line]:
        for cue in self._cues:
            contents = cue_lines.parse_cue([self._texts[i] for i in cue.line_indices], self._is_vtt)
            lines = (_Line(i, cue, x) for i, x in zip(cue.line_indices, contents, strict=True))
            yield from (line for line in lines if line.content.parts)

    def write(self, translations: Translations) -> bytes:
        """The file with each sentence shared out among the lines that its source had."""
        edits: list[Edit] = []
        for segment, run in self._sentences.items():
            if is_changed(segment, translations[segment]):
                parts = _with_times_in_order(segment, spell(segment, translations[segment]))
                edits += self._edits(run, parts)
        return self._source.with_edits(edits)

    def _edits(self, run: list[_Line], parts: list[Part]) -> Iterator[Edit]:
        cues = [list(lines) for _, lines in itertools.groupby(run, lambda line: id(line.cue))]
        sources = [[text_of(line.content.parts) for line in lines] for lines in cues]
        shares = cue_lines.share_out(parts, [" ".join(texts) for texts in sources])
        shown: list[Part] = []
        for lines, texts, share in zip(cues, sources, shares, strict=True):
            shown = share or shown  # With too few words, the last ones stay on the screen.
            text = ""
            for line, own in zip(lines, cue_lines.share_out(shown, texts), strict=True):
                # A blank line would end the cue, so a line without words joins the one above.
                text += self._source.newline * bool(text and own) + line.content.before
                text += cue_lines.spelling(own, self._is_vtt) + line.content.after
            first, last = lines[0].index, lines[-1].index
            stop = self._source.starts[last] + len(self._texts[last])
            yield Edit(self._source.starts[first], stop, text or self._texts[first])


def _continues(above: _Line, line: _Line) -> bool:
    """Whether `line` continues the sentence of the line above it."""
    before, text = text_of(above.content.parts).rstrip(_CLOSERS), text_of(line.content.parts)
    label, colon, _ = text.partition(": ")
    has_label = bool(colon) and label.isupper()  # As in "MARY: No."
    is_new_turn = has_label or any(sign in line.content.before for sign in _STARTS_A_TURN)
    is_same_voice = "<v" in line.content.before and line.content.before == above.content.before
    is_unfinished = not before.endswith(_ENDS_A_SENTENCE)
    if is_new_turn and not is_same_voice:
        return False
    if line.cue is above.cue:
        return line.index == above.index + 1 and (is_unfinished or text[:1].islower())
    # A title such as "Chapter One" has no stop either, but ends in a capitalised word.
    breaks_off = is_unfinished and (
        before.endswith(",") or not before.rpartition(" ")[2][:1].isupper()
    )
    is_close = line.cue.start - above.cue.end <= _LONGEST_PAUSE
    has_lone_tags = any(
        len(partners(x.content.parts)) < len(codes_in(x.content.parts)) for x in (above, line)
    )
    return is_close and not has_lone_tags and (breaks_off or text[:1].islower())


def _with_times_in_order(segment: Segment, parts: list[Part]) -> list[Part]:
    """Put the tags that stand alone in their first order, as karaoke times must ascend."""
    voids = (code for code in segment.inline if code.kind == "void")
    return [next(voids) if is_code(x, "void") else x for x in parts]
