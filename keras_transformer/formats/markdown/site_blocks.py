"""Rules for the blocks that site generators add to Markdown.

A block that a program reads becomes one token of the type "kept", whose `info` is the kind of its
unit. A line with a title becomes a "label" token, whose `meta` has the title's place in that line.
"""

import regex
from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, html_block

from keras_transformer.formats.markdown import jsx
from keras_transformer.formats.units import COMMENT
from keras_transformer.text.syntaxes import braces

GRID = "grid"  # The kind of a table whose columns are aligned by counting characters.
# Each of these lines is an instruction to the generator. Only its title is translated.
_LINE = regex.compile(
    r"""\*\[[^\]]++\]\ ?:\s*+(?P<title>.+)?                     # An abbreviation.
    | :{3,}+\ *+[\w-]++\[(?P<title>.+)\](?:\{.*\})?             # The boxes of Docusaurus,
    | :{3,}+.*?\btitle="(?P<title>[^"]++)".*                    # of Quarto,
    | :{3,}+\ *+(?:(?!code|raw)[a-zA-Z]++|\{(?:admonition|dropdown|tab-item)\})
        \ ++(?P<title>[^\s{:].*?)(?:\ *+(?:\{.*\}|:{3,}))?      # of VitePress and MyST,
    | /{3,}+\ *+(?!html)[\w-]++\ *+\|\ *+(?P<title>[^\s<^\#].*) # of PyMdown,
    | \[![A-Za-z-]++\][+-]?(?:\ ++(?P<title>.+))?               # and of Obsidian.
    | (?::::|///|\{:|-++8<-).* | \[TOC\] | \[\[_?(?i:toc)_?\]\] | \(\S++\)=
    | \{\ *+(?:[.\#][\w-]|[\w-]++=)[^{}]*+\}                    # The attributes of the block above.
    """,
    regex.VERBOSE,
)
# MkDocs indents the body of a box or a tab below such a line. It may start a definition.
_BOX = regex.compile(r"""(?P<colon>:\ ++)?(?:(?:!!!|\?\?\?\+?)\ ?[\w"].*|===[+!]{0,2}\ ++".*)""")
_TITLE_OF_A_BOX = regex.compile(r'[^"]*+"(?P<title>.*\S.*)"')
_TEMPLATE_TAG = regex.compile(r"\{%(?:(?!%\}).)*+%\}|\{\{[<%](?:(?![>%]\}\}).)*+[>%]\}\}", regex.S)
_CODE_TAG = regex.compile(braces.CODE_TAG, regex.VERBOSE | regex.DOTALL)
_LATEX = regex.compile(r"\\begin(\{[\w*]++\})|\$\$(?!.*\$\$)|\\\[$|-++8<-++$")
_RULED = regex.compile(r"\+[-=:]{2,}+(?:\+[-=:]++)*+\+|-{3,}+(?:\ ++-{3,}+)++")
_ROW = regex.compile(r"[+|].*[+|]")
_RAW_HTML = regex.compile(r"<(?:!--|(?:script|style|pre|textarea)\b)")
_DEFINITION = regex.compile(r"""\[[^\[\]^][^\[\]]*+\]:\ *+(?=\S*?[/#.]\w)\S++(?:\ ++["'(].*)?""")
_COMMENT_BEFORE_TEXT = regex.compile(r"<!--(?:(?!-->).)*+-->\s*+[^<]")
_MDX_FENCE = regex.compile(r"(`{3,4}+)\ *+mdx-code-block")
_FIRST_SIGNS = frozenset("*:/[{(-$\\+<ie")
_LONGEST_REGION = 2_000  # In lines. This limit keeps the time linear if many ends are missing.
_INTERRUPTS = ["paragraph", "reference", "blockquote", "list"]


def site_blocks_plugin(parser: MarkdownIt, is_mdx: bool) -> None:
    """Add the rules. MDX has neither indented code nor blocks of HTML."""
    ruler = parser.block.ruler
    parser.options["is_mdx"] = is_mdx
    ruler.before("code", "indented", _indented)
    ruler.before("table", "site_block", _site_block, {"alt": _INTERRUPTS})
    if is_mdx:
        ruler.at("html_block", _raw_html, {"alt": _INTERRUPTS})
        ruler.before("fence", "fenced_mdx", _fenced_mdx)
    else:
        ruler.at("html_block", _html, {"alt": ["paragraph", "reference", "blockquote"]})


def _text(state: StateBlock, line: int) -> str:
    return state.src[state.bMarks[line] + state.tShift[line] : state.eMarks[line]].rstrip()


def _push(state: StateBlock, type: str, start: int, stop: int, info: str = "") -> None:
    token = state.push(type, "", 0)
    token.map, token.info, state.line = [start, stop], info, stop
    token.content = state.getLines(start, stop, state.blkIndent, False)


def _push_line(state: StateBlock, line: int, match: regex.Match[str] | None) -> None:
    if match and match["title"]:
        _push(state, "label", line, line + 1)
        state.tokens[-1].content = match["title"]
        state.tokens[-1].meta["from_the_end"] = len(match.string) - match.start("title")
    else:
        _push(state, "kept", line, line + 1, "line")


def _read_body(state: StateBlock, start: int, end: int, indent: int) -> None:
    """Read the blocks from `start` on, for as long as they have this indentation."""
    outer, state.blkIndent = state.blkIndent, indent
    state.level += 1
    state.md.block.tokenize(state, start, end)
    state.level -= 1
    state.blkIndent = outer


def _indented(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Read indented lines as Markdown, not as code, in MDX, in a component or in a definition."""
    if not state.is_code_block(start):
        return False
    # The plug-in for definitions misses one whose term is HTML, or has several lines.
    above = "".join(x.content for x in state.tokens[-2:-1] if x.type == "inline")
    is_within = state.md.options["is_mdx"] or state.env.get("components", 0) > 0
    if not (is_within or "\n: " in f"\n{above}"):
        return False
    _read_body(state, start, end, state.sCount[start])
    return True


def _raw_html(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    return bool(_RAW_HTML.match(_text(state, start))) and html_block(state, start, end, silent)


def _html(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Read a block of HTML, but leave out any definitions of links at its end, as MkDocs does."""
    # A wrapped sentence may have a comment at the start of a line, which does not end it in MkDocs.
    if silent and _COMMENT_BEFORE_TEXT.match(_text(state, start)):
        return False
    if not html_block(state, start, end, silent):
        return False
    stop = state.line
    while not silent and stop > start + 1 and _DEFINITION.fullmatch(_text(state, stop - 1)):
        stop -= 1
    if stop < state.line:
        state.tokens.pop()
        html_block(state, start, stop, silent)
    return True


def _fenced_mdx(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Docusaurus removes the fences of an `mdx-code-block`, so its content is part of the page."""
    if not (opening := _MDX_FENCE.fullmatch(_text(state, start))):
        return False
    below = range(start + 1, min(end, start + _LONGEST_REGION))
    last = next((i for i in below if _text(state, i) == opening[1]), None)
    if last is None:
        return False
    # A tag or an expression that continues in another block would be taken for prose.
    body = state.getLines(start + 1, last, 0, False)
    if body.count("{") != body.count("}") or body.rfind("<") > body.rfind(">"):
        return False
    _push(state, "kept", start, start + 1, "line")
    outer, state.lineMax = state.lineMax, last
    state.md.block.tokenize(state, start + 1, last)
    state.lineMax = outer
    if state.line < last:  # These lines have less indentation than the list around them.
        _push(state, "kept", state.line, last, "code")
    _push(state, "kept", last, last + 1, "line")
    return True


def _site_block(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    if state.is_code_block(start):
        return False
    text = _text(state, start)
    if silent and not state.md.options["is_mdx"] and _DEFINITION.fullmatch(text):
        return True  # In MkDocs, a link's definition ends the paragraph above it.
    if text[:1] in "!?=:" and (box := _BOX.fullmatch(text)):
        if not silent:
            _push_line(state, start, _TITLE_OF_A_BOX.match(text))
            # The body ends at a line with less indentation, even within a paragraph.
            indent, stop = state.sCount[start] + len(box["colon"] or "") + 4, start + 1
            while stop < end and (state.isEmpty(stop) or state.sCount[stop] >= indent):
                stop += 1
            outer, state.lineMax = state.lineMax, stop
            _read_body(state, start + 1, stop, indent)
            state.lineMax, state.line = outer, stop
        return True
    if not silent and (table_end := _end_of_a_table(state, start, end, text)):
        _push(state, "kept", start, table_end, GRID)
        return True
    if text[:1] not in _FIRST_SIGNS:
        return False
    if text[0] == "<":
        return _component(state, start, end, silent)
    if code_end := _end_of_code(state, start, end, text, silent):
        if not silent:
            _push(state, "kept", start, code_end, COMMENT if text.startswith("{/*") else "code")
        return True
    match = _LINE.fullmatch(text)
    if match and not silent:
        _push_line(state, start, match)
        # The options of mkdocstrings and of PyMdown's blocks are indented below their line.
        has_options = text.startswith(("::: ", "/// ")) and not state.isEmpty(start + 1)
        stop = start + 1
        while has_options and stop < end and state.sCount[stop] > state.sCount[start]:
            stop += 1
        if stop > start + 1:
            _push(state, "kept", start + 1, stop, "code")
    return bool(match)


def _end_of_a_table(state: StateBlock, start: int, end: int, text: str) -> int | None:
    """The line after a grid table or a simple table of Pandoc's."""
    is_grid = text.startswith("+") and _RULED.fullmatch(text)
    below = _text(state, start + 1) if start + 1 < end else ""
    if not (is_grid or (below.startswith("-") and _RULED.fullmatch(below))):
        return None
    rows = range(start + 1, end)
    ends = (
        i for i in rows if not (_ROW.fullmatch(_text(state, i)) if is_grid else _text(state, i))
    )
    return next(ends, end)


def _line_after(state: StateBlock, start: int, end: int, position: int | None) -> int | None:
    """The line after the one in which something ends at `position`, if that is its line's end."""
    if position is None:
        return None
    last = start + state.src.count("\n", state.bMarks[start], position)
    is_last = last < end and not state.src[position : state.eMarks[last]].strip()
    return last + 1 if is_last else None


def _end_of_code(state: StateBlock, start: int, end: int, text: str, silent: bool) -> int | None:
    """The line after a formula, a template's tag, or JavaScript, if one starts on this line."""
    source, position = state.src, state.bMarks[start] + state.tShift[start]
    limit = state.eMarks[min(end, start + _LONGEST_REGION) - 1]
    if found := _LATEX.match(text):
        closing = f"\\end{found[1]}" if found[1] else found[0].replace("[", "]")
        index = source.find(closing, position + found.end(), limit)
        return start + source.count("\n", position, index) + 1 if index >= 0 else None
    if text.startswith(("{%", "{{<", "{{%")):
        found = _CODE_TAG.match(source, position, limit)
        found = found or _TEMPLATE_TAG.match(source, position, limit)
        return _line_after(state, start, end, found.end() if found else None)
    is_mdx = state.md.options["is_mdx"]
    if text.startswith("{") and (is_mdx or text.startswith("{/*") or (text, start) == ("{", 0)):
        return _line_after(state, start, end, jsx.end_of_expression(source, position, limit))
    # A statement cannot interrupt a paragraph, nor stand within another block.
    if not silent and not state.level and jsx.starts_a_statement(source, position, is_mdx):
        return _line_after(state, start, end, jsx.end_of_statement(source, position, limit))
    return None


def _component(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Lines with nothing but a component's tags are a block, and Markdown goes on below them."""
    position, limit = state.bMarks[start] + state.tShift[start], state.eMarks[end - 1]
    tags = jsx.tags_at(state.src, position, limit)
    if not tags or not (state.md.options["is_mdx"] or jsx.holds_markdown(tags[0][0])):
        return False
    stop = _line_after(state, start, end, tags[-1].end())
    if stop and not silent:
        _push(state, "tags", start, stop)
        own = (tag[0] for tag in tags if tag[0].lstrip("</")[:1].isupper())
        change = sum(-1 if x.startswith("</") else not x.endswith("/>") for x in own)
        state.env["components"] = max(0, state.env.get("components", 0) + change)
    return bool(stop)
