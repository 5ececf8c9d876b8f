"""Scoring given pairs of lines, and tokenising pairs for their attention."""

from collections.abc import Iterable

from keras_transformer.core.config import penalty
from keras_transformer.core.errors import InputError, check_at_least, warn
from keras_transformer.core.tokens import END_ID, UNKNOWN_ID
from keras_transformer.engines.search_options import BATCH_SIZE, SearchOptions
from keras_transformer.formats.lines import clean
from keras_transformer.text import layout, sentences, shielding
from keras_transformer.text.tokenizer import Ids, check_sentences
from keras_transformer.translation.sentence_model import SentenceModel, Tokens


def score(
    model: SentenceModel,
    sources: Iterable[str],
    targets: Iterable[str],
    length_penalty: float,
    split_sentences: bool,
    first_line: int,
) -> list[float]:
    """Each pair's log-probability, divided by the length penalty."""
    check_at_least(0, length_penalty=length_penalty)
    sources = check_sentences(sources, "sources")
    lines = enumerate(zip(sources, _cleaned(targets, len(sources)), strict=True), first_line)
    parts = [
        (line, *each)
        for line, pair in lines
        for each in (_sentence_pairs(model, line, *pair) if split_sentences else [pair])
    ]
    source_ids = model.encode([sentences.tidy(source) for _, source, _ in parts])
    tokenizer = model.tokenizer
    labels = tokenizer.encode([shielding.shield(target, tokenizer) for _, _, target in parts])
    longest, scores = model.engine.longest_pair, [0.0] * len(sources)
    totals = model.engine.exact().log_probabilities(source_ids, model.tagged(labels))
    for (line, _, _), total, *pair in zip(parts, totals, source_ids, labels, strict=True):
        if (length := max(map(len, pair))) > longest:
            warn(f"Line {line} has {length} tokens, above the {longest} that can be scored.")
        elif any(UNKNOWN_ID in ids for ids in pair):
            warn(f"Line {line} has text that the model has no piece for, and scores as unknown.")
        scores[line - first_line] += total / penalty(len(pair[1]), length_penalty)
    return scores


def _sentence_pairs(
    model: SentenceModel, line: int, source: str, target: str
) -> list[tuple[str, str]]:
    """The sentence pairs whose scores add up to the score of a line."""

    def split(text: str, language: str | None) -> list[str]:
        texts = filter(None, map(sentences.tidy, layout.at_gaps(text)))
        return [each for text in texts for each in sentences.split_sentences(text, language)]

    sources, targets = split(source, model.source_language), split(target, model.target_language)
    if len(sources) < 2:
        return [(source, target)]
    if len(sources) != len(targets):
        warn(
            f"Line {line} has {len(sources)} sentences, but its target has {len(targets)}. "
            "The line is scored whole."
        )
        return [(source, target)]
    return [pair for pair in zip(sources, targets, strict=True) if sentences.has_letters(pair[0])]


def encode_unsplit(
    model: SentenceModel,
    sources: Iterable[str],
    targets: Iterable[str] | None,
    options: SearchOptions,
) -> tuple[list[Tokens], list[Tokens]]:
    """The tokens of pairs that fit the model whole, with any task prefix and the end token.

    `targets` default to the model's translations.
    """
    tokenizer, engine = model.tokenizer, model.engine
    sources = list(map(sentences.tidy, check_sentences(sources, "sources")))
    source_ids = tokenizer.encode_sources(sources)
    _check_lengths(source_ids, "Source", engine.max_length)
    own = list(map(model.source_tokens, source_ids, sources))
    if targets is None:
        found = zip(sources, model.search(source_ids, options, BATCH_SIZE), strict=True)
        labels = [best[0][0] if text else [END_ID] for text, best in found]
        pieces = list(map(model.target_pieces, own, labels))
    else:
        targets = _cleaned(targets, len(sources))
        labels, pieces = tokenizer.encode(targets), [tokenizer.split(x, False) for x in targets]
        _check_lengths(model.tagged(labels), "Target", engine.longest_pair)
    prefix, end = tokenizer.pieces(tokenizer.prefix_ids), tokenizer.pieces([END_ID])
    return (
        list(map(Tokens, source_ids, (prefix + each.pieces + end for each in own))),
        list(map(Tokens, labels, (each + end for each in pieces))),
    )


def _cleaned(targets: Iterable[str], count: int) -> list[str]:
    cleaned = [clean(each) for each in check_sentences(targets, "targets")]
    if count != len(cleaned):
        raise InputError(f"There are {count} sources but {len(cleaned)} targets.")
    return cleaned


def _check_lengths(side: list[Ids], name: str, limit: int) -> None:
    for number, ids in enumerate(side, 1):
        if len(ids) > limit:
            raise InputError(
                f"{name} {number} has {len(ids)} tokens, above the limit of {limit}. "
                "Give one sentence at a time."
            )
