"""Finding the characters of a corpus for which a published vocabulary needs new pieces."""

import unicodedata
from collections import Counter
from collections.abc import Iterable

from keras_transformer.core.tokens import UNKNOWN_ID
from keras_transformer.formats.corpus import Corpus
from keras_transformer.text.tokenizer import Tokenizer

# A character that occurs less often cannot be learned. It is copied from the source instead.
FEWEST_OCCURRENCES = 3
_MOST_PIECES = 8_000


def needed_characters(corpora: Iterable[Corpus], tokenizer: Tokenizer) -> list[str]:
    """The characters of the corpora that the tokenizer cannot encode, the most frequent first."""
    if not tokenizer.has_unknowns:
        return []
    sources, targets = Counter[str](), Counter[str]()
    for corpus in corpora:
        for source, target in filter(all, corpus):
            sources.update(source)
            targets.update(target)

    def is_lacking(character: str) -> bool:
        sides = (sources, tokenizer.encode_sources, True), (targets, tokenizer.encode, False)
        is_special_numeral = unicodedata.category(character) == "No"
        return any(
            UNKNOWN_ID in encode([character])[0]
            # A normaliser turns ² into 2, unless ² has a piece.
            or (is_special_numeral and character not in "".join(tokenizer.split(character, side)))
            for counts, encode, side in sides
            if counts[character]
        )

    frequent = (x for x, count in (sources + targets).most_common() if count >= FEWEST_OCCURRENCES)
    visible = (each for each in frequent if each.isprintable() and not each.isspace())
    return list(filter(is_lacking, visible))[:_MOST_PIECES]
