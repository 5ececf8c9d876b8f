"""The JavaScript within MDX: where a statement, an expression or a component's tag ends."""

import itertools

import regex

from keras_transformer.formats.html import html_tokens

_STRING = r"""(?<!\w)"(?:[^"\\\n]|\\.)*+" | (?<!\w)'(?:[^'\\\n]|\\.)*+' | `(?:[^`\\]|\\.)*+`"""
_COMMENT = r"/\*(?:(?!\*/|/\*).)*+\*/ | (?<=\s)//[^\n]*+"
_FLAGS = regex.VERBOSE | regex.DOTALL
_SIGN = regex.compile(rf"{_STRING} | {_COMMENT} | [][(){{}}] | \n[\ \t]*+(?=\n)", _FLAGS)
# In a .md file, a line of prose may start with these words too, so more of it must look like code.
_STATEMENT = regex.compile(
    r"""import\ (?:type\ )?(?:["'{*] | [\w$]++(?:,\s*+[{*]|\s++from\s++["']))
    | export\ (?:[{*] | (?:const|let|var)\ (?:[\w$]++\ *+[=:]|[{\[]) | default\ (?:\S++$|.*[({;])
        | (?:async\ )?function\b[^(\n]*+\( | class\ .*\{)""",
    regex.VERBOSE | regex.MULTILINE,
)


def _braces(depth: int) -> str:
    inner = f"|{_braces(depth - 1)}" if depth > 1 else ""
    return rf"\{{(?:{_STRING}|[^{{}}]{inner})*+\}}"


_BRACES = _braces(8)
_TAG = regex.compile(
    rf"""</?(?:[A-Za-z][\w.-]*+
    (?:\s++(?:{_BRACES} | [\w:@.-]++(?:\s*+=\s*+(?:"[^"]*+"|'[^']*+'|{_BRACES}|[\w.-]++))?))*+
    \s*+/?)?>""",
    _FLAGS,
)
_EXPRESSION = regex.compile(
    rf""" "[^"]*+"(*SKIP)(*FAIL) | '[^']*+'(*SKIP)(*FAIL) | =?{_BRACES}""", _FLAGS
)
_COMPONENT = regex.compile(r"</?([A-Z][A-Z\d]*+[a-z][\w.]*+)")
_SPACES = regex.compile(r"[\ \t]*+")


def starts_a_statement(text: str, start: int, is_mdx: bool) -> bool:
    """Whether an import or an export starts here."""
    is_keyword = text.startswith(("import ", "export "), start)
    return is_keyword and (is_mdx or bool(_STATEMENT.match(text, start)))


def end_of_statement(text: str, start: int, limit: int) -> int:
    """The position of the first blank line outside of brackets and strings, where code ends."""
    depth, first = 0, None
    for sign in _SIGN.finditer(text, start, limit):
        depth += (sign[0] in "([{") - (sign[0] in ")]}")
        if sign[0][0] == "\n":
            if depth <= 0:
                return sign.start()
            first = first or sign.start()
    return first if first and depth > 0 else limit


def end_of_expression(text: str, start: int, limit: int) -> int | None:
    """The position after the brace that closes the one at `start`."""
    depth = 0
    for sign in _SIGN.finditer(text, start, limit):
        depth += (sign[0] == "{") - (sign[0] == "}")
        if not depth:
            return sign.end()
    return None


def tag_at(text: str, start: int, limit: int) -> regex.Match[str] | None:
    """The tag that starts here. Its attributes may be expressions."""
    return _TAG.match(text, start, limit)


def tags_at(text: str, start: int, limit: int) -> list[regex.Match[str]]:
    """The tags that follow each other from here on, with only spaces between them."""
    found = []
    while tag := tag_at(text, start, limit):
        found.append(tag)
        start = _SPACES.match(text, tag.end()).end()
    return found


def holds_markdown(tag: str) -> bool:
    """Whether this is a component's tag, or one with the attribute `markdown` of MkDocs."""
    return bool(_COMPONENT.match(tag) or regex.search(r"\smarkdown(?:[\s>]|=.?(?:1|block))", tag))


def html_token(spelling: str) -> html_tokens.Token:
    """The HTML token for a single tag within Markdown. An expression is read as an empty value."""
    blanked = _EXPRESSION.sub(lambda x: '=""' * (x[0][0] == "="), spelling)
    try:
        token = html_tokens.tokenize(blanked)[0]._replace(spelling=spelling)
    except html_tokens.UnreadableError:  # A lone <script> never ends for HTML's parser.
        name = "".join(itertools.takewhile(str.isalpha, spelling[1:].lower()))
        token = html_tokens.Token("start" if name else "other", spelling, 1, name)
    if component := _COMPONENT.match(spelling):  # Unlike <link>, a <Link> has an end tag.
        is_open = token.kind == "void" and not spelling.endswith("/>")
        return token._replace(name=component[1], kind="start" if is_open else token.kind)
    return token if token.name or token.kind == "other" else token._replace(kind="other")
