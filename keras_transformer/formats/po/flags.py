"""The syntaxes that the flags of a PO entry declare, such as `c-format`."""

from collections.abc import Sequence

from keras_transformer.text.syntaxes import braces, choices, printf
from keras_transformer.text.syntaxes.syntax import Syntaxes

# These programming languages do not accept a numbered argument, such as %2$s.
WITHOUT_NUMBERS = {f"{x}-format" for x in "go lua modula2 object-pascal ocaml python".split()}
_WITH_NUMBERS = "awk boost c d elisp gcc-internal java-printf javascript objc perl php ruby tcl"
_PRINTF = WITHOUT_NUMBERS | {f"{x}-format" for x in _WITH_NUMBERS.split()}
QT = {"qt-format", "qt-plural-format", "kde-format", "kde-kuit-format"}
_DECLARED = (
    dict.fromkeys(_PRINTF, printf.FORMAT_STRING)
    | dict.fromkeys(QT, printf.QT)
    | {f"{x}-format": braces.FORMAT_FIELDS for x in ("c++", "csharp", "python-brace", "rust")}
    | {"java-format": choices.JAVA_APOSTROPHES, "sh-format": printf.DOLLAR_NUMBERS}
)


def syntaxes_of(flags: Sequence[str], of_the_file: Syntaxes) -> Syntaxes:
    """The declared syntaxes, and then those of the file that the flags do not rule out."""
    declared = tuple(dict.fromkeys(_DECLARED[flag] for flag in flags if flag in _DECLARED))
    is_no_printf = any(x in QT or (x.startswith("no-") and x[3:] in _PRINTF) for x in flags)
    unwanted = [printf.PRINTF, printf.PERCENT_CODES] * is_no_printf + [
        choices.ICU_APOSTROPHES
    ] * bool(declared)
    return (*declared, *(each for each in of_the_file if each not in unwanted))
