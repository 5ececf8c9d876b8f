"""Telling plain prose from the files that translating line by line would ruin."""

from collections.abc import Collection
from pathlib import Path

import regex

from keras_transformer.core.languages import is_one_language
from keras_transformer.formats.corpus_formats import plain_name
from keras_transformer.formats.lines import first_text

# Files that programs read, although their suffix is that of a text or a catalogue.
_SETTINGS = regex.compile(
    r"""(\S*requirements\S*|constraints|robots|cmakelists|(app-)?ads|security|runtime)\.txt
    | (package(-lock)?|composer|bower|deno|angular|vercel|manifest|[jt]sconfig.*|appsettings.*
        | .*\.(config|schema|lock)|swagger|openapi)\.json
    | (mkdocs|(docker-)?compose|_config|openapi|swagger|pubspec|crowdin|pnpm-lock)([.-].*)?\.ya?ml
    | (gradle|local|log4j2?|logging|application|bootstrap|pom|maven-wrapper|sonar-project)
        (-.*)?\.properties
    | donottranslate.*\.xml
    | (make|docker|gem|proc)file""",
    regex.VERBOSE,
)
# A file of sentences may also be named after its language, or have one of these suffixes.
_ROLES = regex.compile(r"\d*|src|tgt|trg|ref|hyp|tok|bpe|raw|in|input|source|target|lines|sent\w*")
_START_OF_ANOTHER_FORMAT = regex.compile(r"""%PDF-|%!PS|\{\\rtf|#!/|<\?(xml|php)|(?i:<!doctype)""")
_LINE_OF_CODE = regex.compile(
    r"""[-\s]*+["']?[a-z_][\w.-]*+["']?\s*+(=|:(\s|$)) | [A-Z_]++=
    | (import|use|using|def|let|const)\s.*[;:{)]$ | (?=.*[=(]).*[;{]$ | [][(){};,]++$ | //""",
    regex.VERBOSE,
)
_LINE_OF_PROSE = regex.compile(r"\p{L}[,;]? ++\p{L}|\p{L}[.!?]$|[\p{L}--\p{ASCII}]", regex.V1)
_PHRASE = regex.compile(r"\p{L}\p{P}?\s|\s\p{L}|^\P{L}*(\p{Lu}\p{Ll}|\p{Lo})")


def share_of_phrases(values: Collection[str]) -> float:
    """The share of the values that have several words or are capitalised, as labels are."""
    return sum(bool(_PHRASE.search(value)) for value in values) / len(values) if values else 1.0


def is_settings(path: Path) -> bool:
    """Whether the file has a name by which a program finds it, such as `package.json`."""
    return bool(_SETTINGS.fullmatch(path.name.lower()))


def is_prose(path: Path, is_named_by_user: bool) -> bool:
    """Whether the file's name and its first lines allow translating it line by line.

    A file that the user has named may be a list of single words. In a folder, most of its lines
    must be sentences.
    """
    start, suffix = first_text(path).lstrip(), plain_name(path).suffix[1:]
    if is_settings(path) or start.count("\0") > 2 or _START_OF_ANOTHER_FORMAT.match(start):
        return False
    lines = [line for line in map(str.strip, start.split("\n")) if line and line[0] != "#"]
    if not is_named_by_user:
        prose = [x for x in lines if _LINE_OF_PROSE.search(x) and not _LINE_OF_CODE.match(x)]
        return 2 * len(prose) > len(lines) or not lines
    # Some suffixes name both a language and a program's source, as .pl and .ts do.
    is_code = 4 * len(list(filter(_LINE_OF_CODE.match, lines))) > len(lines)
    may_be_prose = _ROLES.fullmatch(suffix) or is_one_language(suffix)
    return suffix in ("txt", "text") or bool(may_be_prose and not is_code)
