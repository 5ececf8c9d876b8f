"""What the two language-model recipes share: English captions, and a bigram model to beat."""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np

import keras_transformer as kt

ROW_LENGTH, END_ID = 32, 3


class Captions(NamedTuple):
    """The tokenizer, and the captions' ids joined end to end and cut into rows of equal length."""

    tokenizer: kt.Tokenizer
    train: np.ndarray
    test: np.ndarray


def parse_options(description: str | None, epochs: int) -> argparse.Namespace:
    """The flags of both recipes."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data-dir", type=Path, help="Multi30k's files (downloaded otherwise)")
    parser.add_argument("--epochs", type=int, default=epochs, help="(%(default)s)")
    return parser.parse_args()


def load_captions(folder: Path | None) -> Captions:
    """Multi30k's English side, in a vocabulary learned from its training part."""
    splits = kt.datasets.multi30k("de", data_dir=folder)
    train, test = ([english for english, _ in split or ()] for split in (splits.train, splits.test))
    tokenizer = kt.Tokenizer.train(train, vocabulary_size=2_000, exact=False)

    def rows(sentences: list[str]) -> np.ndarray:
        ids = np.concatenate(tokenizer.encode(sentences)).astype("int32")
        return ids[: len(ids) - len(ids) % ROW_LENGTH].reshape(-1, ROW_LENGTH)

    return Captions(tokenizer, rows(train), rows(test))


def bigram_table(captions: Captions) -> np.ndarray:
    """A table of P(next token | token), a row per token, with interpolated Kneser-Ney smoothing."""
    size, ids, discount = captions.tokenizer.vocabulary_size, captions.train.ravel(), 0.75
    counts = np.zeros((size, size))
    np.add.at(counts, (ids[:-1], ids[1:]), 1)
    contexts = (counts > 0).sum(axis=0) + 0.1
    kept = np.maximum(counts - discount, 0) / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    return kept + (1 - kept.sum(axis=1, keepdims=True)) * contexts / contexts.sum()


def perplexity(probabilities: np.ndarray) -> float:
    """The perplexity of tokens that a model gave these probabilities."""
    return float(np.exp(-np.log(probabilities).mean()))
