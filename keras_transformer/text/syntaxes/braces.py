"""Placeholders and template tags in braces."""

import regex

from keras_transformer.text.segment import Code, Part
from keras_transformer.text.syntaxes.syntax import (
    LITERAL,
    Match,
    Syntax,
    as_code,
    as_pair,
    as_placeholder,
    placeholder,
)

# These are the statements of Jinja, Liquid and ERB, the blocks of Handlebars and Go, and the end
# tags of Hugo.
_CONTROLS_THE_PAGE = regex.compile(
    r"""\{[%\#] | <%(?!=) | \{\{[~-]?\s*+
    (?:[\#^/] | [<%]\s*+/ | (?:else|end)\s*+[~-]?\}\}
    | (?:else|if|range|with|block|define)\ [^|}])""",
    regex.VERBOSE,
)
_OF_CODE = r"""(?:[\w-]*?[-_])?(?:code(?:_?block)?|highlight|prism|terminal|console|shell|kbd
    |mermaid|(?:plant)?uml|graphviz|goat|chart|diagram|kroki|markmap|(?:ka|la)?tex|math(?:jax)?
    |comment|(?:java)?script|stylesheet|schema)(?![\w-])"""
# A site generator's tag whose body is code, with that body and its end tag. Its name says so, or
# an argument that names the code's language.
CODE_TAG = rf"""\{{(?:\{{[<%]|%-?)\s*+(?={_OF_CODE}|[\w-]++\s[^{{}}]*?\b(?:code)?lang(?:uage)?=
    (?!["']?(?!go|sh|js|ts|py|rb|cs)[a-z]{{2}}\b))(?P<code_tag>[\w-]++)
    (?:(?!\{{[<%]-?\s*+(?:/\s*+|end)?(?P=code_tag)(?![\w-])).)*+
    \{{[<%]-?\s*+(?:/\s*+|end)(?P=code_tag)\s*+-?[>%]\}}\}}?"""


def balanced(depth: int) -> str:
    """A pattern for balanced braces. Limiting their depth keeps a search's time linear."""
    inner = f"|{balanced(depth - 1)}" if depth > 1 else ""
    return rf"\{{(?:'[{{}}]'|[^{{}}]{inner})*+\}}"


def controls_the_page(tag: str) -> bool:
    """Whether a template's tag does something else than print a value."""
    return bool(_CONTROLS_THE_PAGE.match(tag))


def _template_tag(match: Match, _: object) -> list[Part]:
    """Only a tag that prints a value may move within its sentence."""
    tag = match[0]
    is_fixed = len(tag) == 2 or controls_the_page(tag)
    return [Code("break", tag) if is_fixed else placeholder(tag)]


_TAG = r"""\{\{\{[^{}]++\}\}\} | \{\{(?:(?!\{\{|\}\}).)*+\}\} | \{%(?:(?!\{%|%\}).)*+%\}
    | \{\#(?:(?!\{\#|\#\}).)*+\#\} | <%(?:(?!<%|%>).)*+%>"""
# These are the tags of Jinja, Liquid, Handlebars and ERB, and i18next's {{name}}.
TEMPLATE_TAGS = Syntax(_TAG, _template_tag)
# In a page, a tag may enclose whole blocks, so each of its delimiters is a code too.
PAGE_TEMPLATE_TAGS = Syntax(
    rf"{CODE_TAG} | {_TAG} | \{{[{{%\#] | [%\#]\}}",
    _template_tag,
    {r"\{(?=[{%#])": "&#123;"},
    is_declared=True,
)
_OPEN, _CLOSE = (
    r"(?:&\#123;|&\#x7[bB];|&lbrace;|&lcub;)",
    r"(?:&\#125;|&\#x7[dD];|&rbrace;|&rcub;|\})",
)
# A page shows a tag to its readers by escaping a brace. Such a tag is code too.
ESCAPED_TEMPLATE_TAGS = Syntax(
    rf"(?:{_OPEN}(?:{_OPEN}|[{{%])|\{{{_OPEN})\P{{Cs}}{{0,200}}?(?:{_CLOSE}|%){_CLOSE}",
    as_code("word", LITERAL),
)
# A message's braces are a placeholder, whatever they hold.
BRACES = Syntax(rf"[$%\#]?(?!(?<=')\{{'){balanced(4)}", as_placeholder)
# In a line, braces around several words or around a tag are text.
BRACES_WITHOUT_PROSE = Syntax(
    rf"""(?!\{{(?!\s*+\w++,\s*+(?:number|date|time)\b)[\w,.'’-]++\ ++\w[\w\ ,.'’!?-]*+\}})
    (?![$%\#]?\{{[^{{}}<]*+<) {BRACES.pattern}""",
    as_placeholder,
)
# A template's tag, and braces without several words in them, cannot be prose wherever they stand.
BRACES_IN_PROSE = Syntax(
    rf"{_TAG} | (?![$%\#]?\{{[^{{}}\p{{Cs}}]*+\p{{Cs}}) {BRACES_WITHOUT_PROSE.pattern}",
    as_code("word", LITERAL),
)
# Here the braces are codes and the words are translated, because a model without a piece for braces
# tends to copy what they enclose.
WORDS_IN_BRACES = Syntax(r"\{(?P<inner>\w++(?:,?\ \w++)++)\}", as_pair(LITERAL))
# Python, C#, C++ and Rust double a brace that is text.
FORMAT_FIELDS = Syntax(
    rf"\{{\{{ | \}}\}} | {balanced(2)}",
    as_placeholder,
    {r"\{": "{{", r"\}": "}}"},
    is_declared=True,
)
