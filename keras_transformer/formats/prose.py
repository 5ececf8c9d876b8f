"""Telling plain prose from the files that translating line by line would ruin."""

from pathlib import Path

import regex

from keras_transformer.core.languages import is_one_language
from keras_transformer.formats.corpus_formats import plain_name
from keras_transformer.formats.lines import first_text

# Files that programs read, although their suffix is that of a text or a catalogue.
_SETTINGS = regex.compile(
    r"""(.*requirements.*|constraints.*|robots|cmakelists|(app-)?ads|security|runtime)\.txt
    | (package|composer|bower|deno|angular|vercel|.*manifest|.*[-.]lock|[jt]sconfig.*
        | .*[.-](config|schema)|(app)?settings\..*|swagger|openapi)\.json
    | (make|docker|gem|proc)file""",
    regex.VERBOSE,
)
# These formats hold so many sentences that their content alone would pass for prose.
_OTHER_FORMATS = """adoc arb asciidoc ass cfg conf csv eml ftl htm html ini ipynb json markdown md
    mdx org pod properties qmd rmd rst rtf sbv srt ssa strings sub tex texi textile toml tsv typ
    vtt wiki xml yaml yml""".split()
_START_OF_ANOTHER_FORMAT = regex.compile(r"""%PDF-|%!PS|\{\\rtf|#!/|<\?(xml|php)|(?i:<!doctype)""")
_LINE_OF_CODE = regex.compile(
    r"""[-\s]*+["']?[a-z_][\w.-]*+["']?\s*+(=|:(\s|$)) | (import|use|using|def|let|const)\s.*[;:{)]$
    | (?=.*[=(]).*[;{]$ | [][(){};,]++$ | //""",
    regex.VERBOSE,
)
_LINE_OF_PROSE = regex.compile(r"\p{L}[,;]? ++\p{L}|\p{L}[.!?]$|[\p{L}--\p{ASCII}]", regex.V1)


def is_settings(path: Path) -> bool:
    """Whether the file has a name by which a program finds it, such as `package.json`."""
    return bool(_SETTINGS.fullmatch(path.name.lower()))


def is_prose(path: Path, is_named_by_user: bool) -> bool:
    """Whether the file's name and its first lines allow translating it line by line.

    A file that the user has named may be a list of single words, if its suffix suits a text. Any
    other file must have sentences in most of its lines.
    """
    start, suffix = first_text(path).lstrip(), plain_name(path).suffix[1:]
    is_binary = start.count("\0") > 2
    if is_settings(path) or suffix in _OTHER_FORMATS or _START_OF_ANOTHER_FORMAT.match(start):
        return False
    if is_binary or (is_named_by_user and suffix in ("txt", "text")):
        return not is_binary
    lines = [line for line in map(str.strip, start.split("\n")) if line and line[0] != "#"]
    rest = [line for line in lines if not _LINE_OF_CODE.match(line)]
    if not is_named_by_user or (suffix and not is_one_language(suffix)):
        rest = list(filter(_LINE_OF_PROSE.search, rest))
    return 2 * len(rest) > len(lines) or not lines
