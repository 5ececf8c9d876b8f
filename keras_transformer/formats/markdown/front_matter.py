"""The YAML at the top of a Markdown page. Only the values that readers see are translated."""

import json

import yaml

from keras_transformer.core.errors import InputError
from keras_transformer.formats.document import Translations
from keras_transformer.formats.source_text import Edit, SourceText
from keras_transformer.text.parsing import is_changed, parse_prose, spell_text
from keras_transformer.text.segment import Segment

_KEYS = "title subtitle description summary abstract excerpt linktitle sidebar_label".split()


class FrontMatter:
    """The YAML in the lines of `source` from the second one up to the index `stop`."""

    def __init__(self, source: SourceText, stop: int, name: str) -> None:
        offset = source.starts[1]
        text = source.text[offset : source.starts[stop]]
        try:
            root = yaml.compose(text, yaml.SafeLoader)
        except (yaml.YAMLError, RecursionError) as error:
            line = getattr(getattr(error, "problem_mark", None), "line", 0) + 2
            raise InputError(
                f"{name}, line {line}: the front matter is not valid YAML. Mend it there."
            ) from error
        self._values: dict[Segment, Edit] = {}
        for key, value in root.value if isinstance(root, yaml.MappingNode) else ():
            start = value.start_mark.index
            spelling = text[start : value.end_mark.index].rstrip()
            # A value with an anchor (&) may be used elsewhere too, so it stays.
            is_text = value.tag.endswith(":str") and spelling[:1] not in "&!"
            if str(key.value).lower() in _KEYS and is_text:
                segment = parse_prose(value.value, source.place(offset + start))
                self._values[segment] = Edit(
                    offset + start, offset + start + len(spelling), spelling
                )
        self.segments = list(self._values)

    def edits(self, translations: Translations) -> list[Edit]:
        """Replace each translated value. It gets quotes if it had some, or if it needs them."""
        found = []
        for segment, edit in self._values.items():
            text = spell_text(segment, translations[segment]).strip()
            is_plain = yaml.safe_dump(text, allow_unicode=True, width=2**30) == f"{text}\n...\n"
            if not is_plain or edit.text[0] in "\"'" or "," in text:
                text = json.dumps(text, ensure_ascii=False)
            found += (
                [edit._replace(text=text)] if is_changed(segment, translations[segment]) else []
            )
        return found
