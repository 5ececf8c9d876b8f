"""Placeholders that start with a percent sign or another single sign: printf's and their kin."""

from keras_transformer.text.syntaxes.syntax import OPAQUE, Syntax, as_code, as_placeholder

_WIDTH = r"(?:\d++|\*(?:\d++\$)?)"
_SIZE = rf"{_WIDTH}?(?:\.{_WIDTH})?(?:hh?|ll?|[Lqjzt])?"
_FORMAT = rf"[-+\#0']*+{_SIZE}"
# Only %s, %d, %f, %@ and named or numbered arguments may touch the next word. The others could be
# prose there, as in "50 %ig". Ruby names an argument in angle brackets, and gettext a macro of C.
ARGUMENT = rf"""%(?:\d++\$)?{_FORMAT}<PRI\w++>
    | %(?:\d++\$|\(\w++\)|{_FORMAT}<\w++>){_FORMAT}[diouxXeEfFgGcrsap@]
    | (?<!\d)%{_FORMAT}(?:[sdf@]|[iouxXeEFgGcrp](?!\w)) | %[sd](?!\w)"""
# In a text that is known to be a format string, every percent sign starts a directive.
DIRECTIVE = rf"""{ARGUMENT}
    | %(?:\d++\$|\([^()]*+\)|\[\d++\])?[-+\#0'\ ,]*+{_SIZE}[A-Za-z@]"""

PRINTF = Syntax(f"%% | {ARGUMENT}", as_placeholder, {"%": "%%"})
FORMAT_STRING = Syntax(
    rf"%% | %\d++% | {DIRECTIVE} | %\{{\w++\}} | %[<>']",
    as_placeholder,
    {"%": "%%"},
    is_declared=True,
)
# Qt and KDE number their arguments, and have no escape for the percent sign.
QT = Syntax(r"%L?(?:\d\d?|n)", as_placeholder)
SYMFONY = Syntax(r"%[A-Za-z_][\w.]{2,}+%(?![\w%])", as_placeholder)
# These are strftime's %Y, Qt's %1 where nothing says that it is Qt's, and a bare %(name).
PERCENT_CODES = Syntax(
    r"(?<!\d)%[-_]?[A-Za-z](?!\w) | (?<!\w)%\d\b | %\(\w++\)", as_placeholder, is_doubtful=True
)
# Laravel writes :days, and shells, Dart and browser extensions write $name.
NAMES_WITH_A_SIGN = Syntax(
    r"""(?<![^\s"'„“«(\[>]):[a-z_]\w++ | (?<![\w$])\$[A-Za-z_]\w++(?:\$(?![\w{]))?""",
    as_placeholder,
    is_doubtful=True,
)
# MediaWiki and browser extensions number their arguments. Anywhere else, $1 is a price.
DOLLAR_NUMBERS = Syntax(r"\$[1-9]\d?(?!\d)", as_placeholder)
# i18next refers to another message with $t(key, options), and vue-i18n with @:key.
REFERENCES = Syntax(
    r"""\$t\((?:[^()"]++|"[^"]{0,200}+"|\([^()]{0,200}+\)){1,50}+\)
    | (?<!\w)@(?:\.[a-z]++)?:\w++(?:\.\w++)*+""",
    as_placeholder,
)
# Weblate sends each tag or placeholder as [X1X].
WEBLATE = Syntax(r"\[X\d++X\]", as_code("word", OPAQUE))
