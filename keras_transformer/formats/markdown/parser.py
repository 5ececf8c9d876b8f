"""markdown-it, set up so that each inline token can be written again as the file spells it."""

from collections.abc import Callable

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from mdit_py_plugins.admon import admon_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.footnote import footnote_plugin
from mdit_py_plugins.front_matter import front_matter_plugin

from keras_transformer.formats.limits import MAX_NESTING

Rule = Callable[[StateInline, bool], bool]
# The delimiters of what site generators read within a line: template tags, wiki links, citations
# and LaTeX. A tag that starts with `{%` controls the page, so it must also keep its order.
_DELIMITERS = {"{{": "}}", "{%": "%}", "[[": "]]", "[@": "]", "\\(": "\\)", "\\[": "\\]"}
_LONGEST_TAG = 1_000


def make_parser() -> MarkdownIt:
    """A parser for CommonMark and its usual extensions."""
    parser = MarkdownIt("commonmark", {"maxNesting": MAX_NESTING + 2}).enable(
        ["table", "strikethrough"]
    )
    parser.use(front_matter_plugin).use(admon_plugin)
    parser.use(footnote_plugin, inline=False, move_to_end=False)
    parser.use(dollarmath_plugin, allow_space=False, allow_digits=False, allow_blank_lines=False)
    ruler = parser.inline.ruler
    ruler.after("text", "template", _template)
    for name, rule in zip(ruler.get_active_rules(), ruler.getRules(""), strict=True):
        if name not in ("text", "emphasis", "strikethrough"):
            ruler.at(name, _noting_the_spelling(rule))
    return parser.disable("text_join")


def _noting_the_spelling(rule: Rule) -> Rule:
    """markdown-it keeps no positions, so the text that a rule consumes is noted on its token.

    The end of a link or an image also gets its `tail`, which is all from the closing bracket on.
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
                    tail = f"]{state.src[opening : closing + 1]}"
                token.meta["tail"] = tail
        return True

    return run


def _template(state: StateInline, silent: bool) -> bool:
    """Read a site generator's markup as one token, and keep `{attributes}` with their link."""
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
    elif (
        (closing == "}" and following != "`")  # Single braces are markup in MyST's {role}`text`.
        or (text[0] == "[" and following in ("(", "[", "]"))  # This is the text of a link.
        or (text[0] == "\\" and set(tag[2:-2]).isdisjoint("=+^_\\"))  # These are plain brackets.
    ):
        return False
    else:
        state.push("template_statement" if closing == "%}" else "template", "", 0)
    state.pos += len(tag)
    return True
