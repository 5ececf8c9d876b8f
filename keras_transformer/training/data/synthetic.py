"""The demo's synthetic corpus: a small grammar with gender, case, agreement and word order."""

import random
from typing import NamedTuple

from keras_transformer.core.languages import Languages
from keras_transformer.formats.corpus import ListCorpus, Pair, Splits


class Word(NamedTuple):
    """A word or phrase in three languages, with a noun's genders."""

    en: str
    de: str
    fr: str
    de_gender: str = ""
    fr_gender: str = ""


def _words(table: str) -> list[Word]:
    return [Word(*entry.split("/")) for entry in table.split(", ")]


_BEINGS = _words(
    "dog/Hund/chien/m/m, cat/Katze/chat/f/m, horse/Pferd/cheval/n/m, woman/Frau/femme/f/f, "
    "baker/Bäcker/boulanger/m/m, girl/Mädchen/fille/n/f, king/König/roi/m/m, "
    "mouse/Maus/souris/f/f, sheep/Schaf/mouton/n/m, fox/Fuchs/renard/m/m, goat/Ziege/chèvre/f/f"
)
_THINGS = _words(
    "book/Buch/livre/n/m, key/Schlüssel/clé/m/f, flower/Blume/fleur/f/f, ball/Ball/balle/m/f, "
    "letter/Brief/lettre/m/f, cup/Tasse/tasse/f/f, picture/Bild/tableau/n/m, hat/Hut/chapeau/m/m"
)
_ADJECTIVES = _words(
    "small/klein/petit, big/groß/grand, black/schwarz/noir, green/grün/vert, grey/grau/gris, "
    "heavy/schwer/lourd, blue/blau/bleu"
)
_VERBS = _words(
    "sees/sieht/voit, finds/findet/trouve, paints/malt/peint, carries/trägt/porte, "
    "hides/versteckt/cache"
)
_GIVING_VERBS = _words("gives/gibt/donne, shows/zeigt/montre, sells/verkauft/vend")
_TIMES = _words("today/heute/aujourd'hui, now/jetzt/maintenant, sometimes/manchmal/parfois")
_FRENCH_ADJECTIVES_BEFORE_THE_NOUN = {"petit", "grand"}

# By case, then gender: the definite article, the indefinite one, and the adjective's ending
# after each.
_GERMAN_FORMS = {
    "nominative": {"m": "der ein e er", "f": "die eine e e", "n": "das ein e es"},
    "accusative": {"m": "den einen en en", "f": "die eine e e", "n": "das ein e es"},
    "dative": {"m": "dem einem en en", "f": "der einer en en", "n": "dem einem en en"},
}


def _noun_phrase(rng: random.Random, nouns: list[Word], case: str) -> Word:
    noun, definite = rng.choice(nouns), rng.random() < 0.5
    de_article, ending = _GERMAN_FORMS[case][noun.de_gender].split()[0 if definite else 1 :: 2]
    fr_article = {"m": ("un", "le"), "f": ("une", "la")}[noun.fr_gender][definite]
    en, de, fr = ["the" if definite else "a", noun.en], [de_article, noun.de], [fr_article, noun.fr]
    if rng.random() < 0.5:
        adjective = rng.choice(_ADJECTIVES)
        en.insert(1, adjective.en)
        de.insert(1, adjective.de + ending)
        place = 1 if adjective.fr in _FRENCH_ADJECTIVES_BEFORE_THE_NOUN else 2
        fr.insert(place, adjective.fr + ("e" if noun.fr_gender == "f" else ""))
    return Word(" ".join(en), " ".join(de), " ".join(fr))


def _sentence(rng: random.Random) -> Word:
    subject = _noun_phrase(rng, _BEINGS, "nominative")
    if rng.random() < 0.4:
        verb, gift = rng.choice(_GIVING_VERBS), _noun_phrase(rng, _THINGS, "accusative")
        receiver = _noun_phrase(rng, _BEINGS, "dative")
        objects = Word(
            f"{gift.en} to {receiver.en}",
            f"{receiver.de} {gift.de}",
            f"{gift.fr} à {receiver.fr}".replace(" à le ", " au "),
        )
    else:
        verb, objects = (
            rng.choice(_VERBS),
            _noun_phrase(rng, _BEINGS + _THINGS, "accusative"),
        )

    en, de, fr = (" ".join(parts) for parts in list(zip(subject, verb, objects, strict=True))[:3])
    form, time = rng.choice(["plain", "time", "clause"]), rng.choice(_TIMES)
    if form == "time":  # The German verb stays second.
        en, fr = f"{time.en} {en}", f"{time.fr}, {fr}"
        de = f"{time.de} {verb.de} {subject.de} {objects.de}"
    elif form == "clause":  # The German verb goes last.
        en, fr = f"we know that {en}", f"nous savons que {fr}".replace("que un", "qu'un")
        de = f"wir wissen, dass {subject.de} {objects.de} {verb.de}"
    return Word(*(f"{text[0].upper()}{text[1:]}." for text in (en, de, fr)))


def synthetic_splits(target: str, source: str = "en") -> Splits:
    """The synthetic splits between two of `en`, `de` and `fr`. No sentence is in two splits."""
    rng = random.Random(0)
    sentences: dict[str, Word] = {}
    while len(sentences) < 20_500:
        sentence = _sentence(rng)
        sentences[sentence.en] = sentence
    pairs: list[Pair] = [(getattr(x, source), getattr(x, target)) for x in sentences.values()]
    rng.shuffle(pairs)
    parts = {"training": pairs[500:], "validation": pairs[:200], "test": pairs[200:500]}
    corpora = [ListCorpus(f"synthetic {x} set", part, synthetic=True) for x, part in parts.items()]
    for corpus in corpora:
        corpus.languages = Languages(source, target)
    return Splits(*corpora)
