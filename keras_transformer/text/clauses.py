"""Cutting a sentence into clauses, and joining their translations."""

import regex

# The best place to cut comes first. No cut is made inside a number such as 1,000.
_BOUNDARIES = (
    regex.compile(r"(?<=[;:]) |(?<=[；：])|(?<=\D [—–-]) "),
    regex.compile(r"""(?<=,["”’»]?) |(?<=[，、])| (?=\()"""),
    regex.compile(r" (?=(?:and|but|or|because|which|while|when|after|before|that|with) )"),
)
_SHORTEST_CLAUSE = 12  # In characters.
# A model tends to copy a quotation in place of translating it. This finds one of 4 words or more.
_QUOTATION = regex.compile(
    r"""(?:^|(?<= ))["“„«](?:[^"“”„«» ]++ ){3}[^"“”„«»]*+(?:["”“»][.,]?|$)"""
)
_QUOTES = regex.compile(r"""(["“„«]?)(.*?)((?:["”“»][.,]?)?)""")
_LAST_SIGN = regex.compile(r"(?:[.,;:。，、；：]|(?<= )[—–-])?$")


def halve(sentence: str) -> list[str]:
    """The sentence in two parts, cut at a clause boundary near its middle, or whole if none is."""
    middle = len(sentence) / 2
    cuts = [
        # A worse kind of boundary wins only if it is much nearer to the middle.
        (abs(found.end() - middle) + rank * middle / 3, found.end())
        for rank, pattern in enumerate(_BOUNDARIES)
        for found in pattern.finditer(sentence)
        if _SHORTEST_CLAUSE <= found.end() <= len(sentence) - _SHORTEST_CLAUSE
    ]
    if not cuts:
        return [sentence]
    _, cut = min(cuts)
    return [sentence[:cut].strip(), sentence[cut:].strip()]


def at_quotations(sentence: str) -> list[str]:
    """The sentence in parts, each of which is one quotation or holds none."""
    cuts = [0, *(cut for found in _QUOTATION.finditer(sentence) for cut in found.span())]
    parts = (sentence[start:stop] for start, stop in zip(cuts, [*cuts[1:], None], strict=True))
    return [part.strip() for part in parts if part.strip()]


def unquoted(clause: str) -> tuple[str, str, str]:
    """The clause's opening quote, its text, and its closing quote. A quote may be empty."""
    opening, text, closing = _QUOTES.fullmatch(clause).groups()
    return ("", clause, "") if regex.search('["“”„«»]', text) else (opening, text, closing)


def ending_like(source: str, translation: str) -> str:
    """Give a translation its source's last sign, because a model adds a stop to every clause."""
    if source.endswith(("!", "?")):
        return translation
    sign = _LAST_SIGN.search(source)[0].translate(str.maketrans("，、；：", ",,;:"))
    text = translation[: _LAST_SIGN.search(translation).start()].rstrip()
    return text + (f" {sign}" if sign in ("—", "–", "-") else sign)
