"""Adding pieces to a published vocabulary, for the characters of a corpus that it lacks."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from keras_transformer.core.tokens import UNKNOWN_ID
from keras_transformer.formats.corpus import Corpus
from keras_transformer.text import vocabulary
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


def with_pieces(tokenizer: Tokenizer, characters: Sequence[str]) -> Tokenizer:
    """A tokenizer with a piece for each character. The other pieces keep their ids."""
    if not characters:
        return tokenizer
    size, extension = tokenizer.vocabulary_size, tokenizer.extension
    target, new_size = vocabulary.with_symbols(bytes(tokenizer), characters, size)
    if extension.source_model:
        source, _ = vocabulary.with_symbols(extension.source_model, characters, size)
        extension = extension._replace(source_model=source)
    if extension.vocabulary_size:
        extension = extension._replace(vocabulary_size=new_size)
    return Tokenizer(extension.add_to(target))
