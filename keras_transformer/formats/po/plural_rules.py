"""The Plural-Forms header that a language's PO files usually have."""

import babel
from babel.messages.plurals import get_plural

from keras_transformer.core.errors import InputError
from keras_transformer.core.languages import base_language

# Babel follows CLDR, which gives these languages more forms than gettext's `msginit` does, or puts
# them in another order. Existing catalogues and memories have the forms of `msginit`.
_OF_MSGINIT = {
    **dict.fromkeys(("es", "he", "it", "pt"), "nplurals=2; plural=(n != 1);"),
    **dict.fromkeys(("fr", "pt_BR"), "nplurals=2; plural=(n > 1);"),
    "ga": "nplurals=3; plural=n==1 ? 0 : n==2 ? 1 : 2;",
    "lv": "nplurals=3; plural=(n%10==1 && n%100!=11 ? 0 : n != 0 ? 1 : 2);",
}


def plural_forms_of(language: str, name: str) -> str:
    """The rule that `msginit` gives, or else Babel's. `name` is the file's name, for the error."""
    code = language.partition("@")[0].partition(".")[0].replace("-", "_")
    base = base_language(code)
    codes = "_".join([base, *code.upper().split("_")[1:]]), base
    for each in (x for x in codes if x in _OF_MSGINIT):
        return _OF_MSGINIT[each]
    for each in filter(babel.localedata.exists, codes):
        return str(get_plural(each))
    raise InputError(f"The plural rule of {language} is unknown. Add Plural-Forms to {name}.")
