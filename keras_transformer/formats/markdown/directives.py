"""The lines within a Markdown paragraph that a site generator reads as instructions."""

from collections.abc import Iterator

_DIRECTIVES = (":::", "///", "{:", "--8<--", '=== "', "[TOC]")
_TAGS = {"{%": "%}", "{{<": ">}}", "{{%": "%}}"}
# All lines stay from one that starts with a key, up to one that holds the key's value.
_REGIONS = {"{% highlight": "endhighlight", "{{< highlight": "/highlight", "$$": "$$"}
_MARKERS = ("[ ] ", "[x] ", "[X] ", ": ")  # A task's box, and the start of a definition.


class Directives:
    """Follows the paragraphs of a page.

    Attributes:
        end: The text that ends the region which is being kept, or "" outside of such a region.
    """

    def __init__(self) -> None:
        self.end = ""

    def skips(self, content: str) -> bool:
        """Whether this content lies within a kept region. The region may end in it."""
        is_within, self.end = bool(self.end), "" if self.end in content else self.end
        return is_within

    def prose_in(self, paragraph: str) -> Iterator[tuple[int, str]]:
        """Each run of lines between the directives, with the index of its first line."""
        lines, start, has_options = paragraph.split("\n"), 0, False
        for index, line in enumerate(lines):
            # mkdocstrings indents the options of `::: name` below that line.
            has_options = line.startswith("::: ") or (has_options and line[:1].isspace())
            is_kept = self.skips(line) or self._is_directive(line.strip()) or has_options
            if is_kept or line.startswith(": "):
                yield from _prose(lines[start:index], start)
                start = index + 1 if is_kept else index
        yield from _prose(lines[start:], start)

    def _is_directive(self, line: str) -> bool:
        for start, end in _REGIONS.items():
            if line.startswith(start) and end not in line[len(start) :]:
                self.end = end
                return True
        is_one_tag = any(
            line.startswith(x) and line.find(y) == len(line) - len(y) for x, y in _TAGS.items()
        )
        is_alert = line.startswith("[!") and line[2:].partition("]")[0].isalpha()  # As in [!NOTE].
        is_import = line.startswith("import ") and line.rstrip(";").endswith(("'", '"'))
        is_label = line.startswith("(") and line.endswith(")=")
        return line.startswith(_DIRECTIVES) or is_one_tag or is_alert or is_import or is_label


def _prose(lines: list[str], first: int) -> Iterator[tuple[int, str]]:
    text = "\n".join(lines).lstrip(" \t")
    text = text.removeprefix(next(filter(text.startswith, _MARKERS), ""))
    if text.strip():
        yield first + text[: len(text) - len(text.lstrip())].count("\n"), text.strip()
