"""Markdown and reStructuredText within a line or a message."""

from keras_transformer.text.segment import LINK
from keras_transformer.text.syntaxes.syntax import LITERAL, Syntax, as_code, as_pair

_LETTER = r"\p{Latin}\p{Greek}\p{Cyrillic}\d"  # In scripts without spaces, emphasis touches words.

# No space may precede the last backtick, so GNU's quotes, as in `a' and `b', do not match.
CODE_SPANS = Syntax(
    r"``(?:[^`\n]|`(?!`))++`` | `(?!\ )[^`\n]++(?<!\ )`", as_code("word"), is_doubtful=True
)
MARKDOWN_LINKS = Syntax(
    r"""!?\[(?P<inner>[^\[\]]++)\]\((?:[^()\s]|\([^()\s]*+\))++(?:\ "[^"\n]*+")?\)""", as_pair(LINK)
)
# One word between double underscores is a name, such as __init__.
EMPHASIS = Syntax(
    rf"""(?<![{_LETTER}*_\\])(?!__\w+__)(?P<sign>\*{{1,3}}+|_{{1,2}}+|~~)(?![\s*_])
    (?P<inner>(?:(?!(?P=sign)).)++)(?<![\s\\])(?P=sign)(?![{_LETTER}*_])""",
    as_pair("emphasis"),
    is_doubtful=True,
)
SPECIAL_NAMES = Syntax(r"(?<!\w)__[^\W_]\w*__(?!\w)", as_code("word", LITERAL))

_ROLE = r"(?<!\w)(?::[\w.+-]++){1,3}:"
_TEXT_AND_TARGET = r"`(?P<inner>[^`<]*[^`<\s])\s++<[^`<>]++>`"
RST_LINKS = Syntax(rf"{_ROLE}{_TEXT_AND_TARGET} | {_TEXT_AND_TARGET}__?", as_pair(LINK))
# The text of any other role or reference is also the name of its target.
RST_REFERENCES = Syntax(
    rf"{_ROLE}`[^`]++` | `[^`]++`__?(?!\w) | \[[\w\#*-]++\]_ | (?<!\S)\|[\w-]++\|(?!\w)",
    as_code("word"),
)
# A double colon starts a literal block, and takes the place of the sentence's last sign.
RST_LITERAL_BLOCKS = Syntax(r"(?<!:)::$", as_code("break"), {r"[.:]++(?=::$)": ""})
