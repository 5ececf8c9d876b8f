"""Fitting several sentence pairs into each row of one fixed length."""

import itertools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from keras_transformer.core.tokens import END_ID, PAD_ID, START_ID

Sentences = Sequence[Sequence[int]]
ModelBatch = tuple[dict[str, np.ndarray], np.ndarray]


def pack(
    sources: Sentences, targets: Sentences, row_length: int, shares_rows: bool = True
) -> np.ndarray:
    """Pack sentence pairs into an array of shape `(rows, 2, row_length)`.

    Each row holds several sources end to end, and their targets in the same order. Every sentence
    must already have its end token. Without `shares_rows`, each row holds one pair.
    """
    plan = [[index] for index in range(len(sources))]
    if shares_rows:
        plan = _plan([len(ids) for ids in sources], [len(ids) for ids in targets], row_length)
    rows = np.full((len(plan), 2, row_length), PAD_ID, "int32")
    for row, members in zip(rows, plan, strict=True):
        for side, sentences in enumerate((sources, targets)):
            ids = list(itertools.chain.from_iterable(sentences[index] for index in members))
            row[side, : len(ids)] = ids
    return rows


def _plan(source_lengths: list[int], target_lengths: list[int], row_length: int) -> list[list[int]]:
    """Choose the pairs of each row, always adding the pair with the longest target that fits."""
    waiting = defaultdict(list)
    # Shuffle, so that neighbours in the corpus do not tend to share a row.
    for index in np.random.RandomState(0).permutation(len(source_lengths)).tolist():
        waiting[source_lengths[index], target_lengths[index]].append(index)
    # Bit s of sources_for[t] is set while an unpacked pair has source length s and target length t.
    sources_for = [0] * (row_length + 1)
    for source, target in waiting:
        sources_for[target] |= 1 << source
    targets = sum(1 << target for target, sources in enumerate(sources_for) if sources)

    def longest(lengths: int, limit: int) -> int:
        return (lengths & ((2 << limit) - 1)).bit_length() - 1

    rows = []
    while targets:
        row, source_room, target_room = [], row_length, row_length
        target = longest(targets, target_room)
        while target > 0 and source_room:
            source = longest(sources_for[target], source_room)
            if source < 0:
                target = longest(targets, target - 1)
                continue
            row.append(waiting[source, target].pop())
            if not waiting[source, target]:
                sources_for[target] ^= 1 << source
                if not sources_for[target]:
                    targets ^= 1 << target
            source_room, target_room = source_room - source, target_room - target
            target = longest(targets, min(target, target_room))
        if not row:
            raise ValueError(f"A sentence is empty, or longer than the row of {row_length}.")
        rows.append(row)
    return rows


def model_batch(rows: np.ndarray) -> ModelBatch:
    """The `(inputs, labels)` that a `Transformer` takes for packed rows."""
    rows = rows.astype("int32")
    is_end, is_real = rows == END_ID, rows != PAD_ID
    segments = (1 + np.cumsum(is_end, axis=-1, dtype="int32") - is_end) * is_real
    labels = rows[:, 1]
    # The decoder's first input for each sentence is the start token, not the last token of the
    # previous sentence in the row.
    target_ids = np.full_like(labels, START_ID)
    target_ids[:, 1:] = np.where(is_end[:, 1, :-1], START_ID, labels[:, :-1])
    inputs = {
        "source_ids": rows[:, 0].copy(),
        "target_ids": target_ids * is_real[:, 1],
        "source_segments": segments[:, 0].copy(),
        "target_segments": segments[:, 1].copy(),
    }
    return inputs, labels.copy()
