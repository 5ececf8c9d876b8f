"""sacreBLEU, chrF, and BLEU computed as in the Transformer paper."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.metrics.base import Metric

from keras_transformer.core.errors import InputError
from keras_transformer.core.languages import base_language, check_code, scoring_language
from keras_transformer.text.tokenizer import check_sentences

_TYPOGRAPHIC_QUOTES = str.maketrans(dict.fromkeys("„“”", '"'))
_CHUNK = 200
_COMPOUND_HYPHEN = re.compile(r"(\S)-(\S)")


class _InChunks(Metric):
    """Scores a corpus in chunks, or sacreBLEU would hold all references' n-grams in memory."""

    def _extract_corpus_statistics(self, hypotheses: Sequence[str], references: Any) -> Any:
        statistics, counts = [], set()
        for start in range(0, len(hypotheses), _CHUNK):
            own = [each[start : start + _CHUNK] for each in (hypotheses, *references)]
            statistics += super()._extract_corpus_statistics(own[0], own[1:])
            counts.add(self.num_refs)
        self.num_refs: int = counts.pop() if len(counts) == 1 else -1
        return statistics


class Bleu(_InChunks, BLEU):
    """sacreBLEU's BLEU, computed in chunks."""


class Chrf(_InChunks, CHRF):
    """sacreBLEU's chrF, computed in chunks."""


def evaluate(
    translations: Iterable[str],
    references: Iterable[str] | Iterable[Iterable[str]],
    *,
    target: str,
) -> dict[str, Any]:
    """Score untokenised translations against untokenised references, one for each translation.

    For several references per translation, give a list of reference lists, as sacreBLEU takes them.
    `target` is the language of the texts, which chooses the tokenisation. Returns what `evaluate
    --json` prints: sacreBLEU's `bleu` and `chrf` with their `signature` and `chrf_signature`, BLEU
    computed as in the paper as `paper_bleu`, and the number of `sentences`.

    Example:
        >>> round(evaluate(["Ein Hund rennt weg."], ["Ein Hund rennt weg."], target="de")["bleu"])
        100
    """
    check_code("target", target)
    translations = check_sentences(translations, "translations")
    given: Any = references if isinstance(references, str | bytes) else list(references)
    is_nested = bool(given) and all(isinstance(each, list | tuple) for each in given)
    lists = [check_sentences(each, "references") for each in (given if is_nested else [given])]
    for each in (each for each in lists if len(each) != len(translations) or not each):
        raise InputError(
            f"There are {len(translations):,} translations and {len(each):,} references. "
            "Give one translation for each reference, in the same order."
        )
    bleu, chrf = sacrebleu_for(target), Chrf()
    return {
        "bleu": bleu.corpus_score(translations, lists).score,
        "signature": str(bleu.get_signature()),
        "chrf": chrf.corpus_score(translations, lists).score,
        "chrf_signature": str(chrf.get_signature()),
        "paper_bleu": paper_bleu(translations, lists, target),
        "sentences": len(translations),
    }


def sacrebleu_for(target: str) -> Bleu:
    """sacreBLEU with the tokeniser that suits the language."""
    language = scoring_language(target)
    try:
        return Bleu(trg_lang=language, force=True)
    except RuntimeError as error:  # sacreBLEU needs extra packages for Japanese and Korean.
        raise InputError(
            f"Scoring {target} needs an extra. Run: pip install 'sacrebleu[{language}]'"
        ) from error


def paper_bleu(
    translations: Sequence[str], references: Iterable[Sequence[str]], target: str
) -> float:
    """Cased BLEU on Moses tokens, with German compounds split at their hyphens.

    The paper does not give its method. An author described it in tensor2tensor issues 61 and 317.
    """
    return _bleu_of_tokens(*(paper_tokens(each, target) for each in (translations, *references)))


def paper_tokens(lines: Sequence[str], target: str) -> list[str]:
    """The lines as `paper_bleu` compares them."""
    from sacremoses import MosesPunctNormalizer, MosesTokenizer

    language = base_language(target)
    to_ascii = MosesPunctNormalizer(language).replace_unicode_punct
    moses = MosesTokenizer(language)
    plain = (to_ascii(line).translate(_TYPOGRAPHIC_QUOTES) for line in lines)
    tokenised = [moses.tokenize(line, return_str=True) for line in plain]
    if language != "de":
        return tokenised
    return [_COMPOUND_HYPHEN.sub(r"\1 ##AT##-##AT## \2", line) for line in tokenised]


def lower_cased_bleu(translations: Sequence[str], references: Sequence[str], target: str) -> float:
    """BLEU on lower-cased Moses tokens, which is what papers on Multi30k report."""
    return _bleu_of_tokens(*(lower_cased_tokens(x, target) for x in (translations, references)))


def lower_cased_tokens(lines: Sequence[str], target: str) -> list[str]:
    """Lower-case, normalise and tokenise lines, as was done for Multi30k's `lc.norm.tok` files."""
    from sacremoses import MosesPunctNormalizer, MosesTokenizer

    normalizer, moses = MosesPunctNormalizer(target), MosesTokenizer(target)
    return [moses.tokenize(normalizer.normalize(line.lower()), return_str=True) for line in lines]


def describe(scores: dict[str, Any]) -> str:
    """The result of `evaluate`, as a table."""
    return (
        f"sacreBLEU  {scores['bleu']:6.2f}  {scores['signature']}\n"
        f"chrF       {scores['chrf']:6.2f}  {scores['chrf_signature']}\n"
        f"paper BLEU {scores['paper_bleu']:6.2f}  Moses tokens, German compounds split; "
        "not comparable with sacreBLEU"
    )


def _bleu_of_tokens(translations: list[str], *references: list[str]) -> float:
    return Bleu(tokenize="none", force=True).corpus_score(translations, references).score
