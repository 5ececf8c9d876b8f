"""Hiding from a tokenizer's normaliser the characters whose meaning it would change.

Many normalisers turn 10⁶ into 106, and a full-width bracket into the one that starts a tag. Such a
character is replaced by one from Unicode's private use area, which no vocabulary has. The model
copies it like any unknown text, and the original character is put back afterwards.
"""

import functools
import unicodedata

from keras_transformer.text.tokenizer import Tokenizer
from keras_transformer.text.unknowns import SPACE

OFFSET = 0x100000  # A shielded character is moved this far, into the last private use plane.
_BLOCKS = (range(0xB2, 0xBF), range(0x2070, 0x20A0), range(0x2150, 0x2190), range(0x2460, 0x2500))
_NUMBERS = "".join(x for b in _BLOCKS for x in map(chr, b) if unicodedata.category(x) == "No")
_AT_RISK = _NUMBERS + "⁺⁻⁼⁽⁾ⁿ₊₋₌₍₎™＜＞＆｛｝﹤﹥﹠﹛﹜"
_UNSHIELD = {ord(character) + OFFSET: character for character in _AT_RISK}


@functools.lru_cache(maxsize=8)
def changed_by(tokenizer: Tokenizer) -> str:
    """The characters at risk that this tokenizer would change."""

    def is_changed(character: str) -> bool:
        text = "".join(tokenizer.split(character, is_source=True))
        return text.strip(SPACE) != character and "<0x" not in text  # Bytes lose nothing.

    return "".join(filter(is_changed, _AT_RISK))


def shield(text: str, tokenizer: Tokenizer) -> str:
    """Replace the characters that the tokenizer would change."""
    if text.isascii():
        return text
    return text.translate({ord(each): ord(each) + OFFSET for each in changed_by(tokenizer)})


def unshield(text: str, tokenizer: Tokenizer) -> str:
    """Undo `shield`."""
    return text if text.isascii() or not changed_by(tokenizer) else text.translate(_UNSHIELD)
