"""The lists of syntaxes from which the formats choose."""

from collections.abc import Collection

from keras_transformer.text.syntaxes import access_keys, braces, choices, printf, tags, verbatim
from keras_transformer.text.syntaxes import light_markup as light
from keras_transformer.text.syntaxes.syntax import Syntaxes

# In the prose of a page, only what cannot be prose is protected.
PROSE: Syntaxes = (
    *(braces.WORDS_IN_BRACES, braces.BRACES_IN_PROSE),
    *(verbatim.ADDRESSES, verbatim.EMOJI_NAMES, verbatim.CONTROLS),
)
_IN_HTML = (braces.PAGE_TEMPLATE_TAGS, braces.ESCAPED_TEMPLATE_TAGS, *PROSE)
HTML_TEXT, HTML_ATTRIBUTE = (*_IN_HTML, tags.PAGE_ENTITIES), (*_IN_HTML, tags.ATTRIBUTE_ENTITIES)
# Site generators read Markdown within a component's tags.
HTML_IN_MARKDOWN = (*HTML_TEXT, light.CODE_SPANS, light.MARKDOWN_LINKS)

# Nothing says what a line is, so it may have whatever is unlikely to be prose.
LINE: Syntaxes = (
    *(choices.ICU_CHOICES, choices.MEDIAWIKI_CHOICES, braces.TEMPLATE_TAGS),
    *(braces.BRACES_WITHOUT_PROSE, printf.SYMFONY, printf.PRINTF, printf.PERCENT_CODES),
    *(light.RST_LINKS, light.RST_REFERENCES, printf.REFERENCES, printf.NAMES_WITH_A_SIGN),
    *(printf.WEBLATE, verbatim.ADDRESSES, verbatim.CONTROLS, verbatim.ESCAPED_BREAKS),
    *(light.CODE_SPANS, light.MARKDOWN_LINKS, light.EMPHASIS, light.SPECIAL_NAMES),
    *(tags.ENTITIES, access_keys.ACCESS_KEYS, tags.TAGS),
)
MESSAGE: Syntaxes = (
    *(verbatim.IDENTIFIERS, verbatim.DATE_PATTERNS, verbatim.HELP_COLUMNS, verbatim.OPTIONS),
    *(braces.BRACES if each is braces.BRACES_WITHOUT_PROSE else each for each in LINE),
    *(choices.WIKI_LINKS, light.RST_LITERAL_BLOCKS),
)
ICU_LINE = (choices.ICU_APOSTROPHES, *LINE)


def of_a_catalogue(
    messages: Collection[str], *, is_icu: bool | None = None, has_menus: bool = False
) -> Syntaxes:
    """The syntaxes of a catalogue's messages. What the caller leaves open is inferred."""
    is_icu = any(map(choices.has_icu_choice, messages)) if is_icu is None else is_icu
    is_of_a_wiki = any("{{PLURAL:" in text or "{{GENDER:" in text for text in messages)
    found = [choices.ICU_APOSTROPHES] * is_icu + [printf.DOLLAR_NUMBERS] * is_of_a_wiki
    keys = access_keys.ACCESS_KEYS
    own_keys = access_keys.MENU_KEYS if has_menus or access_keys.are_menus(messages) else keys
    return (*found, *(own_keys if each is keys else each for each in MESSAGE))


def with_plural_bars(syntaxes: Syntaxes) -> Syntaxes:
    """Add plural bars, for a format without plural entries."""
    return (choices.PLURAL_BARS, *syntaxes)
