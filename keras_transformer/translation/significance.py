"""Whether systems differ by more than the choice of test sentences would explain."""

import logging
from collections.abc import Sequence
from typing import Any

from sacrebleu.significance import PairedTest

from keras_transformer.translation.scores import Chrf, sacrebleu_for

_METRICS = ("bleu", "chrf")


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
