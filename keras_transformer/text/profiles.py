"""What we know of each language: one profile, with number words and stems from libraries."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import regex

from keras_transformer.core.languages import english_name, scoring_language


@dataclass(frozen=True)
class Profile:
    """The facts about a language that splitting, checking and repairing need.

    A string that lists words separates them by spaces.

    Attributes:
        length: Roughly how long a text is, if its English version has length 1.
        has_spaces: Whether a space stands between two sentences.
        has_stops: Whether a sentence ends with a sign.
        has_ordinal_stops: Whether an ordinal is written with a stop, as in "3. Mai".
        has_compounds: Whether words join into one word, as in "dreijährig".
        abbreviations: Those that Moses's lists of non-breaking prefixes lack.
        false_ends: Abbreviations at whose dot a model may wrongly stop, as at the "z." of "z. B.".
        starters: The words that start a sentence even after an abbreviation or an ordinal.
        telltale_words: Frequent words that few other languages have.
        for_one, for_two: The words that can say 1 or 2, besides those of Unicode's rules.
        minus: A pattern for the words that can take the place of a minus sign.
        inflections: Substitutions that give the forms of a word that the stemmer does not know.
        particles: The prefixes that leave their verb, as "an" does in "melden Sie sich an".
        needs_inflecting: A pattern for a glossary's verbs and adjectives, whose form in a
            dictionary fits few sentences.
        phrase: A template that puts a word into a short phrase, such as "the {}".
    """

    code: str = ""
    length: float = 1.0
    has_spaces: bool = True
    has_stops: bool = True
    has_ordinal_stops: bool = False
    has_compounds: bool = False
    abbreviations: str = ""
    false_ends: str = ""
    starters: str = ""
    telltale_words: str = ""
    for_one: str = ""
    for_two: str = ""
    minus: str = "minus"
    inflections: tuple[tuple[str, str], ...] = ()
    particles: str = ""
    needs_inflecting: str = ""
    phrase: str = "{}"

    def stem(self, word: str) -> str:
        """The stem of a word in lower case. It is the word itself if Snowball has no stemmer."""
        return _stem(self.code, word)

    def stems_of_forms(self, word: str) -> set[str]:
        """The stems that the inflected forms of a word in lower case may have."""
        forms = [word, *(regex.sub(*rule, word) for rule in self.inflections)]
        return set(map(self.stem, forms))

    def without_particle(self, verb: str) -> tuple[str, str]:
        """The verb's separable particle, which may be empty, and the rest of the verb."""
        own = (x for x in self.particles.split() if verb.startswith(x) and len(verb) > len(x) + 3)
        particle = max(own, key=len, default="")
        return particle, verb.removeprefix(particle)

    def has_number_words(self, are_ordinals: bool) -> bool:
        """Whether Unicode has rules that spell this language's cardinals, or its ordinals."""
        rules, wanted = _number_rules(self.code), "spellout-ordinal" if are_ordinals else "spellout"
        return rules is not None and any(name.startswith(wanted) for name in rules.rulesets)

    def number_words(self, number: int) -> frozenset[str]:
        """The number's cardinal and ordinal words in each gender and case, in lower case."""
        others = {1: self.for_one, 2: self.for_two}.get(number, "")
        return _spellings(self.code, number).union(others.split())


_GERMAN_PARTICLES = "ab an auf aus bei ein fest fort her hin hinzu herunter hoch los mit nach vor"
_GERMAN_PARTICLES += " weg weiter wieder zu zurück zusammen um dar frei teil"
_DUTCH_PARTICLES = "aan af bij door in mee na om op over terug toe uit voor weg"


def _participles(particles: str, *endings: str) -> tuple[tuple[str, str], ...]:
    """Rules for the participles of German and Dutch, which put "ge" after any particle."""
    verb = rf"^({'|'.join(particles.split())}|)(\w{{3,}}?)e?n$"
    return tuple((verb, rf"\1{ge}\2{ending}") for ge in ("ge", "") for ending in endings)


_PROFILES = {
    "ar": Profile(length=0.85),
    "bs": Profile(has_ordinal_stops=True),
    "cs": Profile(has_ordinal_stops=True, for_two="oba obě", needs_inflecting="[aeěiíy]t$"),
    "da": Profile(has_ordinal_stops=True, has_compounds=True, for_two="begge"),
    "de": Profile(
        length=1.13,
        has_ordinal_stops=True,
        has_compounds=True,
        abbreviations="Abb Abs Bd Hr Fr Frl St Str Dipl Ing Tel Hrsg geb sog inkl zzgl ggf engl "
        "dt Jh",
        false_ends="z u d v o s ca bzw Nr",
        starters="Der Die Das Dies Diese Ein Eine Er Es Wir Ich Aber Doch Dann Danach Wenn Im",
        phrase="das {}",
        telltale_words="und ist nicht sehr eine wir sind auch wurde auf",
        for_one="einmal",
        for_two="beide doppel",
        minus="minus|negativ",
        inflections=(
            *_participles(_GERMAN_PARTICLES, "t", "et", "te", "ete", "en"),
            (rf"^({'|'.join(_GERMAN_PARTICLES.split())})(\w{{3,}}n)$", r"\1zu\2"),
        ),
        particles=_GERMAN_PARTICLES,
        needs_inflecting=r"(?:^| )\p{Ll}+$",  # Only a noun has a capital.
    ),
    "el": Profile(length=1.13),
    "en": Profile(
        abbreviations="Inc Ltd Co Jr Sr Mt Ft Ave Blvd Dept Univ Fig Vol Ch Sec approx est incl "
        "cf al etc",
        false_ends="e i approx",
        starters="The This That These There They He She It We You But However When What If In On "
        "An",
        phrase="the {}",
        telltale_words="the and were very with this that have they there which would",
        for_one="a an once",
        for_two="both twice",
        minus="minus|negative|(?:degrees|°[CF]?) below|below (?:zero|freezing)",
    ),
    "es": Profile(
        length=1.1,
        for_two="ambos ambas",
        minus="menos|negativ|bajo cero",
        inflections=(("z$", "ces"),),
        needs_inflecting="[aei]r(?:se)?$",
    ),
    "et": Profile(has_ordinal_stops=True, has_compounds=True),
    "eu": Profile(has_ordinal_stops=True),
    "fi": Profile(has_ordinal_stops=True, has_compounds=True, minus="miinus"),
    "fr": Profile(
        length=1.15,
        abbreviations="Mme Mlle Dr Pr St Ste av bd env",
        false_ends="p c env",
        starters="Il Ils Elle Elles Nous Je Ce Cette Ces Mais Les Une Dans",
        phrase="le {}",
        telltale_words="très était nous avec dans pour cette sont aux",
        for_two="second seconde",
        minus="moins|négati",
        inflections=(("ai?l$", "aux"), ("(?<=[ae])u$", "ux"), ("vrir$", "vert"), ("vrir$", "vre")),
        needs_inflecting="(?:(?<!i)er|fier|pier|ir|[dt]re)$",
    ),
    "he": Profile(length=0.75),
    "hr": Profile(has_ordinal_stops=True),
    "hu": Profile(has_ordinal_stops=True, has_compounds=True, minus="mínusz"),
    "is": Profile(has_ordinal_stops=True, has_compounds=True),
    "it": Profile(
        length=1.1,
        for_two="entrambi entrambe",
        minus=r"\bmeno\b|negativ|sotto ?zero",
        inflections=(("(?<=[cg])[ao]$", "hi"),),
        needs_inflecting="[aei]r(?:e|si)$",
    ),
    "ja": Profile(has_spaces=False, minus="マイナス|氷点下"),
    "lv": Profile(has_ordinal_stops=True),
    "nb": Profile(has_ordinal_stops=True, has_compounds=True, for_two="begge"),
    "nl": Profile(
        length=1.1,
        has_compounds=True,
        for_one="één eenmaal",
        for_two="beide",
        minus=r"\bmin\b|negatie",
        inflections=_participles(_DUTCH_PARTICLES, "d", "t", "en"),
        particles=_DUTCH_PARTICLES,
        needs_inflecting="...en$",
    ),
    "nn": Profile(has_ordinal_stops=True, has_compounds=True),
    "no": Profile(has_ordinal_stops=True, has_compounds=True, for_two="begge"),
    "pl": Profile(has_ordinal_stops=True, for_two="oba obie obaj", needs_inflecting="[aeiyą]ć$"),
    "pt": Profile(
        length=1.07,
        for_two="ambos ambas",
        minus="menos|negativ",
        inflections=(("ão$", "ões"), ("ão$", "ães"), ("el$", "éis"), ("l$", "is"), ("m$", "ns")),
        needs_inflecting="[aei]r$",
    ),
    "ro": Profile(length=1.1, for_one="un o prim prima", for_two="doilea doua ambii ambele"),
    "ru": Profile(for_two="оба обе", minus="минус", needs_inflecting="[аеиыяу]ть(?:ся)?$"),
    "sk": Profile(has_ordinal_stops=True),
    "sl": Profile(has_ordinal_stops=True),
    "sr": Profile(has_ordinal_stops=True),
    "sv": Profile(has_compounds=True, for_two="båda"),
    "th": Profile(length=0.9, has_stops=False),
    "tr": Profile(has_ordinal_stops=True, minus="eksi", needs_inflecting="m[ae]k$"),
    "zh": Profile(length=0.8, has_spaces=False, for_two="两 兩", minus="负|負|零下"),
}


@functools.lru_cache(maxsize=256)
def profile_of(language: str | None) -> Profile:
    """The profile for a language code in any spelling. An unknown language gets the defaults."""
    code = scoring_language(language) if language else ""
    return replace(_PROFILES.get(code, Profile()), code=code)


@functools.lru_cache(maxsize=65_536)
def _stem(code: str, word: str) -> str:
    import snowballstemmer

    name = english_name(code).lower().partition(" ")[0] if code else ""
    # Each call makes its own stemmer, because threads cannot share one.
    is_known = name in snowballstemmer.algorithms()
    return snowballstemmer.stemmer(name).stemWord(word) if is_known else word


@functools.lru_cache(maxsize=256)
def _number_rules(code: str) -> Any:
    from unicode_rbnf import RbnfEngine

    is_known = code in RbnfEngine.get_supported_languages()
    return RbnfEngine.for_language(code) if is_known else None


@functools.lru_cache(maxsize=4_096)
def _spellings(code: str, number: int) -> frozenset[str]:
    from unicode_rbnf.engine import RbnfError

    if (rules := _number_rules(code)) is None:
        return frozenset()
    names = [x for x, own in rules.rulesets.items() if not own.is_private and "spellout" in x]
    try:
        found = rules.format_number(number, ruleset_names=names).text_by_ruleset.values()
    except RbnfError:
        return frozenset()
    return frozenset(text.casefold() for text in found if not regex.search(r"\d", text))
