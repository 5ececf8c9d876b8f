"""Splitting lines and rejoining sentences in a TensorFlow graph, by the rules in `text/`."""

from collections.abc import Callable, Iterable

import tensorflow as tf

from keras_transformer.export.serving_directions import RowDirections, grouped
from keras_transformer.layers.common import Tensor
from keras_transformer.text import capitals, layout
from keras_transformer.text.sentences import LETTER, Rule, separator, splitting_rules


def contains(text: Tensor, pattern: str) -> Tensor:
    """Whether each string has a match."""
    return tf.strings.regex_full_match(text, f"(?s).*(?:{pattern}).*")


def apply(rules: Iterable[Rule], text: Tensor) -> Tensor:
    """Each string after these substitutions."""
    for pattern, replacement, only_with in rules:
        changed = tf.strings.regex_replace(text, pattern, replacement)
        text = tf.where(contains(text, only_with), changed, text) if only_with else changed
    return text


def split(
    lines: Tensor, tidy: Callable[[Tensor], Tensor], directions: RowDirections, splits: bool
) -> tuple[tf.RaggedTensor, Tensor]:
    """Cut each line into tidy sentences, and the gaps and other texts that have no letters.

    Also return the text to put before each part's translation, for all parts in one flat list.
    """
    # The lines are valid UTF-8, so they do not hold the byte 0xFF.
    marked = tf.strings.regex_replace(lines, layout.gap_pattern(splits), b"\xff\\0\xff")
    segments = tf.strings.split(marked, b"\xff")
    has_letters = contains(segments.values, LETTER)
    texts = tidy(tf.where(has_letters, segments.values, ""))
    if splits:
        sources = tf.gather(directions.source, segments.value_rowids())
        rule_sets, own = grouped(directions.sources, sources, splitting_rules)
        for index, rules in enumerate(rule_sets):
            places = tf.where(own == index)
            changed = apply(rules, tf.gather_nd(texts, places))
            texts = tf.tensor_scatter_nd_update(texts, places, changed)
    parts = tf.strings.split(texts, "\n")
    owners = parts.value_rowids()
    values = tf.where(
        tf.gather(has_letters, owners), parts.values, tf.gather(segments.values, owners)
    )
    is_first = tf.range(tf.size(owners, tf.int64)) == tf.gather(parts.row_starts(), owners)
    rows = segments.with_values(parts.with_values(values)).merge_dims(1, 2)
    targets = tf.gather(directions.target, rows.value_rowids())
    return rows, tf.where(
        is_first, "", tf.gather(list(map(separator, directions.targets)), targets)
    )


def ordinary_spelling(sentences: Tensor, cost: Callable[[Tensor], Tensor]) -> Tensor:
    """Apply `capitals.ordinary_spelling` to each sentence. `cost` maps words to their costs."""
    rest = tf.strings.regex_replace(sentences, f"[^ ]*{capitals.DIGIT}[^ ]*", "")
    is_wanted = contains(rest, capitals.TWO_CAPITALS)
    is_wanted &= contains(rest, capitals.LONG_OR_SEVERAL_WORDS)
    wanted = tf.where(is_wanted & ~contains(sentences, capitals.NOT_A_CAPITAL))

    def respelled() -> Tensor:
        rows = tf.strings.split(tf.gather_nd(sentences, wanted), " ")
        words, pattern = rows.values, capitals.UP_TO_FIRST_LETTER
        head, rest = (tf.strings.regex_replace(words, pattern, group) for group in (r"\1", r"\2"))
        lower, title = tf.strings.lower(words, "utf-8"), head + tf.strings.lower(rest, "utf-8")
        earlier = tf.cumsum(tf.cast(lower != words, "int32"), exclusive=True)
        is_first = earlier == tf.gather(earlier, tf.gather(rows.row_starts(), rows.value_rowids()))
        lower = tf.where(is_first | contains(words, capitals.HAS_A_FIRST_CAPITAL), title, lower)
        costs = [
            cost(x) + y for x, y in zip((lower, title, words), capitals.HANDICAPS, strict=True)
        ]
        best = tf.where(costs[0] <= costs[1], lower, title)
        is_kept = (costs[2] < tf.minimum(*costs[:2])) | contains(words, capitals.KEEPS_ITS_FORM)
        is_alone = tf.gather(rows.row_lengths() == 1, rows.value_rowids())
        is_kept |= is_alone & (tf.minimum(*costs[:2]) > capitals.HIGHEST_COST_OF_A_LONE_WORD)
        joined = tf.strings.reduce_join(
            rows.with_values(tf.where(is_kept, words, best)), 1, False, " "
        )
        return tf.tensor_scatter_nd_update(sentences, wanted, joined)

    return tf.cond(tf.size(wanted) > 0, respelled, lambda: sentences)


def rejoin(rows: tf.RaggedTensor, texts: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
    """Join each row's sentence translations into the `count` best translations of the row.

    A row's translation takes one candidate from each of its sentences, and its score is the sum of
    theirs. `texts` and `scores` have shape `(sentences, count)`, and `rows` groups the sentences
    into rows. Every row must have at least one sentence.
    """
    count, starts, lengths = scores.shape[1], rows.row_starts(), rows.row_lengths()

    def add(place: Tensor, best_texts: Tensor, best_scores: Tensor) -> tuple[Tensor, ...]:
        own = tf.where(lengths > place)
        indices = tf.gather_nd(starts, own) + place
        sums = tf.gather_nd(best_scores, own)[:, :, None] + tf.gather(scores, indices)[:, None]
        sums, choices = tf.math.top_k(tf.reshape(sums, (-1, count * count)), count)
        left = tf.gather(tf.gather_nd(best_texts, own), choices // count, batch_dims=1)
        right = tf.gather(tf.gather(texts, indices), choices % count, batch_dims=1)
        best_texts = tf.tensor_scatter_nd_update(best_texts, own, left + right)
        return place + 1, best_texts, tf.tensor_scatter_nd_update(best_scores, own, sums)

    first = tf.ones((), "int64"), tf.gather(texts, starts), tf.gather(scores, starts)
    return tf.while_loop(lambda place, *_: tf.reduce_any(lengths > place), add, first)[1:]
