"""markdown-it, set up so that each inline token can be written again as the file spells it."""

import functools
from collections.abc import Callable

import regex
from markdown_it import MarkdownIt
from markdown_it.common.utils import normalizeReference
from markdown_it.rules_inline import StateInline
from mdit_py_plugins.deflist import deflist_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.footnote import footnote_plugin
from mdit_py_plugins.front_matter import front_matter_plugin

from keras_transformer.core.clients import check_client
from keras_transformer.formats.limits import MAX_NESTING
from keras_transformer.formats.markdown import jsx
from keras_transformer.formats.markdown.site_blocks import site_blocks_plugin
from keras_transformer.text.syntaxes import braces

Rule = Callable[[StateInline, bool], bool]
# The delimiters of what site generators read within a line: template tags, wiki links, citations
# and LaTeX.
_DELIMITERS = {"{{": "}}", "{%": "%}", "[[": "]]", "[@": "]", "\\(": "\\)", "\\[": "\\]"}
_LONGEST_TAG = 1_000
# These stay with their content: a tag of code, a LaTeX environment, and PyMdown's ++ctrl+c++.
_WITH_CONTENT = regex.compile(
    rf"""{braces.CODE_TAG} | \\begin(?P<kind>\{{[\w*]++\}}).*?\\end(?P=kind)
    | (?<![\w+])\+\+[\w-]++(?:\+[\w-]++)*+\+\+""",
    regex.VERBOSE | regex.DOTALL,
)
_ATTRIBUTES = regex.compile(r"\{[ :]*+(?:[.#]|[\w-]++=)[\w\"'][^{}#]*+\}")
_UNRESOLVED_TARGET = regex.compile(
    r"""\]\[(?!\^)[^\[\]\n]*+\] | \]\([^(){}\n]*?\{[{%](?:[^()]|\([^()]*+\))*+\)
    | \]\s\[(?P<label>[^\[\]^][^\[\]]*+)\](?![(\[:])""",
    regex.VERBOSE,
)
# Such a name may be defined in another file, and is unlikely to be prose.
_DOTTED_NAME = regex.compile(r"[\w-]++(?:\.[\w-]++)++")
_SHORTCODE = regex.compile(r"\{\{[<%]\s*+([\w/.-]++)")


@functools.cache
def make_parser(is_mdx: bool) -> MarkdownIt:
    """A parser for CommonMark and its usual extensions."""
    parser = MarkdownIt("commonmark", {"maxNesting": MAX_NESTING + 2}).enable(
        ["table", "strikethrough"]
    )
    # Nothing is rendered here, so a `javascript:` or `data:` target is a link like any other.
    parser.validateLink = lambda url: True  # type: ignore[method-assign]
    parser.use(front_matter_plugin).use(deflist_plugin).use(site_blocks_plugin, is_mdx)
    parser.use(footnote_plugin, inline=False, move_to_end=False)
    parser.use(dollarmath_plugin, allow_space=False, allow_digits=False, allow_blank_lines=False)
    ruler = parser.inline.ruler
    ruler.after("text", "template", _template)
    ruler.after("text", "program", _program)
    ruler.after("link", "unresolved_link", _unresolved_link)
    for name, rule in zip(ruler.get_active_rules(), ruler.getRules(""), strict=True):
        if name not in ("text", "emphasis", "strikethrough"):
            ruler.at(name, _noting_the_spelling(rule))
    ruler.before("text", "count", _count)
    return parser.disable("text_join")


def _count(state: StateInline, silent: bool) -> bool:
    """A rule that matches nothing. It lets a server stop the parsing of a huge paragraph."""
    check_client("nodes")
    return False


def _noting_the_spelling(rule: Rule) -> Rule:
    """Wrap a rule so that it notes the text that it consumes on its token, as `spelling`.

    markdown-it itself keeps no positions. An image, or the end of a link, also gets its `tail`,
    which is the text from the closing bracket on.
    """

    def run(state: StateInline, silent: bool) -> bool:
        start, count = state.pos, len(state.tokens)
        if not rule(state, silent):
            return False
        if len(state.tokens) > count:
            token, spelling = state.tokens[-1], state.src[start : state.pos]
            token.meta["spelling"] = spelling
            if token.type == "image" or (token.type == "link_close" and spelling[0] == "["):
                opening = state.src.index("[", start)
                closing = state.md.helpers.parseLinkLabel(state, opening)
                tail = state.src[closing : state.pos]
                if tail in ("]", "][]"):  # The link's text is also the name of its definition.
                    tail = "]" + " ".join(state.src[opening : closing + 1].split("\n"))
                token.meta["tail"] = tail
        return True

    return run


def _program(state: StateInline, silent: bool) -> bool:
    """Read code within a line as one token, and a component's tag as a tag of HTML."""
    source, start, type = state.src, state.pos, "template"
    limit, stop = min(state.posMax, start + _LONGEST_TAG), None
    if source[start] not in "<{\\+":
        return False
    is_mdx = state.md.options["is_mdx"]
    if source[start] == "<":
        tag, type = jsx.tag_at(source, start, limit), "html_inline"
        stop = tag.end() if tag and (is_mdx or "={" in tag[0]) else None
    elif found := _WITH_CONTENT.match(source, start, limit):
        stop = found.end()
    elif source[start] == "{" and (is_mdx or source.startswith("{/*", start)):
        stop = jsx.end_of_expression(source, start, limit)
    if stop is None:
        return False
    if not silent:
        state.push(type, "", 0).content = source[start:stop]
    state.pos = stop
    return True


def _unresolved_link(state: StateInline, silent: bool) -> bool:
    """Read a link whose target the site generator finds, in another file or by a template's tag."""
    source, start, limit = state.src, state.pos, state.posMax
    if silent or source[start] != "[" or source[start - 1 : start].isalnum():
        return False
    closing = state.md.helpers.parseLinkLabel(state, start, True)
    text = source[start + 1 : max(closing, 0)]
    stop = _end_of_a_target(state, text, closing) if any(map(str.isalpha, text)) else None
    if not stop or text[0] == "^":
        return False
    state.pos, state.posMax = start + 1, closing
    state.push("link_open", "a", 1)
    state.md.inline.tokenize(state)
    state.push("link_close", "a", -1)
    state.pos, state.posMax = stop, limit
    return True


def _end_of_a_target(state: StateInline, text: str, closing: int) -> int | None:
    """The position after the target of a link whose text ends at `closing`, if it has one.

    MkDocs also allows a space before a definition's name, and a footnote right after a link.
    """
    names = state.env.get("references", {})
    if state.src.startswith("][^", closing) and normalizeReference(text) in names:
        return closing + 1
    target = _UNRESOLVED_TARGET.match(state.src, closing, state.posMax)
    if target and (label := target["label"]) and not _DOTTED_NAME.fullmatch(label):
        return target.end() if normalizeReference(label) in names else None
    return target.end() if target else None


def _template(state: StateInline, silent: bool) -> bool:
    """Read a site generator's markup as one token, and note `{attributes}` of an element."""
    if silent or state.src[state.pos] not in "{[\\":
        return False
    text = state.src[state.pos : min(state.posMax, state.pos + _LONGEST_TAG)]
    closing = _DELIMITERS.get(text[:2], "}" if text[0] == "{" else None)
    if not closing or closing not in text[1:]:
        return False
    tag = text[: text.index(closing, 1) + len(closing)]
    following = text[len(tag) : len(tag) + 1]
    if closing == "}" and not state.pending and state.tokens and "tail" in state.tokens[-1].meta:
        state.tokens[-1].meta["tail"] += tag
    elif _ATTRIBUTES.match(tag) and state.src.endswith(("*", "_", "~"), 0, state.pos):
        state.push("attributes", "", 0)
    elif (
        (closing == "}" and following != "`")  # Single braces are markup in MyST's {role}`text`.
        or (text[0] == "[" and following in ("(", "[", "]"))  # This is the text of a link.
        or (text[0] == "\\" and set(tag[2:-2]).isdisjoint("=+^_\\"))  # These are plain brackets.
    ):
        return False
    else:
        # A tag that controls the page, or that encloses words, must keep its place among them.
        name = _SHORTCODE.match(tag)
        is_fixed = braces.controls_the_page(tag) or (
            name and regex.search(rf"/\s*{regex.escape(name[1])}\s*[>%]\}}", text[len(tag) :])
        )
        state.push("template_statement" if is_fixed else "template", "", 0)
    state.pos += len(tag)
    return True
