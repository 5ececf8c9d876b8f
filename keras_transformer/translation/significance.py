"""Whether systems differ by more than the choice of test sentences would explain."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
from sacrebleu.significance import PairedTest

from keras_transformer.translation.scores import Chrf, sacrebleu_for

_METRICS = ("bleu", "chrf")
_SAMPLES, _BOOTSTRAP_SEED = 1_000, 12_345  # These are sacreBLEU's defaults.


def compare(
    systems: Sequence[tuple[str, Sequence[str]]], references: Sequence[Sequence[str]], target: str
) -> dict[str, Any]:
    """sacreBLEU's paired bootstrap. The first of the named systems is the baseline."""
    logging.getLogger("sacrebleu").setLevel(logging.WARNING)
    metrics = dict(zip(_METRICS, (sacrebleu_for(target), Chrf()), strict=True))
    signatures, results = PairedTest(list(systems), metrics, references, test_type="bs")()
    columns: list[Any] = [column for name, column in results.items() if name != "System"]
    rows: list[dict[str, Any]] = [{"name": name} for name, _ in systems]
    for metric, column in zip(_METRICS, columns, strict=True):
        for row, result in zip(rows, column, strict=True):
            row[metric] = result.score
            row[f"{metric}_mean"] = float(result.mean)
            row[f"{metric}_interval"] = float(result.ci)
            row[f"{metric}_p_value"] = result.p_value
    return {"systems": rows, "bootstrap_signatures": [str(each) for each in signatures.values()]}


def p_values_over_seeds(
    systems: Sequence[Sequence[Sequence[str]]], references: Sequence[str], targets: Sequence[str]
) -> list[float]:
    """For each system but the first, the p-value of its mean BLEU against the first's.

    A system is the translations of each of its seeds. The bootstrap draws sentences, the same for
    all systems, and also draws among each system's seeds (Sellam et al. 2021, arXiv 2106.16163).
    With one seed for each system, this is the test of `compare`. `targets` has the language of
    each reference, which chooses its tokeniser.
    """
    chance = np.random.default_rng(_BOOTSTRAP_SEED)
    size = len(references)
    drawn = chance.choice(size, (_SAMPLES, size))
    # How often each sample holds each sentence. The first sample is the test set itself.
    counts = np.stack([np.ones(size, int), *(np.bincount(each, minlength=size) for each in drawn)])
    means = []
    for seeds in systems:
        scores = np.stack([_bleu_of_samples(x, references, counts, targets) for x in seeds], axis=1)
        chosen = chance.choice(len(seeds), scores.shape)
        chosen[0] = range(len(seeds))
        means.append(np.take_along_axis(scores, chosen, axis=1).mean(axis=1))
    differences = (np.abs(each - means[0]) for each in means[1:])
    return [
        float((1 + np.sum(sampled - np.mean(sampled) >= observed)) / (1 + _SAMPLES))
        for observed, *sampled in differences
    ]


def _bleu_of_samples(
    translations: Sequence[str],
    references: Sequence[str],
    counts: np.ndarray,
    targets: Sequence[str],
) -> np.ndarray:
    metrics = {target: sacrebleu_for(target) for target in set(targets)}
    bleu, lines = metrics[targets[0]], zip(translations, references, targets, strict=True)
    scores = (metrics[target].corpus_score([x], [[y]]) for x, y, target in lines)
    statistics = np.array([[x.sys_len, x.ref_len, *x.counts, *x.totals] for x in scores])
    orders = bleu.max_ngram_order
    return np.array(
        [
            bleu.compute_bleu(ngrams[:orders], ngrams[orders:], length, wanted, "exp").score
            for length, wanted, *ngrams in (counts @ statistics).tolist()
        ]
    )


def describe_comparison(comparison: dict[str, Any]) -> str:
    """The result of `compare`, as a table."""

    def cell(row: dict[str, Any], metric: str) -> str:
        p_value = row[f"{metric}_p_value"]
        verdict = "baseline" if p_value is None else f"p = {p_value:.4f}"
        spread = f"({row[f'{metric}_mean']:.2f} ± {row[f'{metric}_interval']:.2f})"
        return f"{row[metric]:6.2f} {spread} {verdict}".ljust(36)

    lines = [f"{' sacreBLEU (mean ± 95% interval)':36}{' chrF':36}system"]
    lines += [
        f"{cell(row, 'bleu')}{cell(row, 'chrf')}{row['name']}" for row in comparison["systems"]
    ]
    return "\n".join([*lines, *comparison["bootstrap_signatures"]])
