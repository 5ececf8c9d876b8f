"""Text that is no markup, but that a program reads or a layout needs, and that therefore stays."""

from keras_transformer.text.syntaxes.syntax import LITERAL, Syntax, as_code

_AS_LITERAL, _AS_GAP = as_code("word", LITERAL), as_code("break", LITERAL)
_IN_A_URL = r"""[^\s<>"()\p{Cs}]"""

# These are URLs, mail addresses and paths of Windows.
ADDRESSES = Syntax(
    rf"""\b(?:(?i:https?|s?ftp|file)://|www\.|mailto:)(?:{_IN_A_URL}|\({_IN_A_URL}*\))*
        (?:{_IN_A_URL}(?<![.,;:!?'’”»\]*])|\({_IN_A_URL}*\))(?:(?<=&\#?\w{{1,32}});)?
    | (?<![\w.+-])[\w.+-]++(?:@|&\#64;)[\w-]++(?:\.[\w-]++)++ | \b[A-Z]:(?:\\[\w.$-]*[\w$-])++""",
    _AS_LITERAL,
)
# These are a terminal's colour codes, control characters, and Unicode's mark for an object.
CONTROLS = Syntax(r"\x1b\[[\d;]*+m | [\x01-\x08\x0e-\x1b\x7f\ufffc]", as_code("void", LITERAL))
# The name of an emoji or an icon, as in :smile: or :+1:, may have MkDocs's attributes after it.
EMOJI_NAMES = Syntax(
    r"(?<![\w:])(?::(?:[a-z]|[+-]?\d)[\w+-]*+:)++(?:\{[^{}\p{Cs}]*+\})?(?![\d:])", _AS_LITERAL
)
ESCAPED_BREAKS = Syntax(r"(?:\\[nrt])++", as_code("break"))
# The whole message is a path, a file's name, a key, a name in snake or camel case, or a colour.
# A slash with one word may be part of a price, as in /month.
IDENTIFIERS = Syntax(
    r"""^(?a:(?!/[a-z]++$)(?:\.{0,2}|~)/[\w.~%/\#?=&+-]++
    | [\w@-]{2,}+(?:[/.][\w@-]++)*\.[a-z]\w{1,15}+
    | (?![A-Z][a-z]*+_[a-z]++$)[A-Za-z\d]++(?:_[A-Za-z\d]++)++ | [a-z]{2,}+(?:[A-Z][a-z\d]++)++
    | \#[\da-fA-F]{3,8}+ | \#[a-z][\w-]++)$""",
    _AS_LITERAL,
)
# A field of a date pattern is a run of one letter. Fields that touch have several letters each.
_LETTER = "[aAbBcdDeEFgGhHijkKLmMnNPqQsSuvVwWxXyYzZ]"
_RUNS = rf"(?:(?P<letter>{_LETTER})(?P=letter)++)++"
_FIELD = rf"(?:(?:{_RUNS}|Do|{_LETTER})(?!\p{{L}})|'[^']*+'|\[[^\]]*+\])"
DATE_PATTERNS = Syntax(
    rf"^(?=(?:'[^']*+'|\[[^\]]*+\]|[^'\[])*?[dDhHjmMsyY])"
    rf"(?:{_FIELD}(?:[\s,./:-]*+{_FIELD})++\.?|{_RUNS})$",
    _AS_LITERAL,
)
# A help text lists each option at the start of a line, with a gap before its description.
HELP_COLUMNS = Syntax(
    r"(?<=^|\n)[\ \t]*+--?\w\S*+(?:\ \S++){0,5}+(?:\ {2,}+|\t) | (?<=\S)\ {3,}+(?=\S)", _AS_GAP
)
OPTIONS = Syntax(r"(?<![\w-])--[a-z][\w-]*+(?:=[\w-]++)?", _AS_LITERAL)
