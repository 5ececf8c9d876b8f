"""Print one table of finished runs: their differences, scores over seeds, and significance."""

import argparse
import json
from pathlib import Path
from typing import Any

_HEADINGS = {
    "valid_perplexity": "perplexity",
    "bleu": "sacreBLEU",
    "chrf": "chrF",
    "paper_bleu": "paper BLEU",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument(
        "runs", nargs="+", type=Path, metavar="RUN", help="run folders; the first is the baseline"
    )
    parser.add_argument("--json", action="store_true", help="print the rows as JSON")


def run(options: argparse.Namespace) -> None:
    """Run the command."""
    from keras_transformer.training.comparison import compare_runs

    rows = compare_runs(list({path.resolve(): path for path in options.runs}.values()))
    print(json.dumps(rows, indent=2) if options.json else _table(rows))


def _table(rows: list[dict[str, Any]]) -> str:
    columns = {"run": [row["runs"][0] for row in rows]}
    columns |= {x: [_setting(row["settings"][x]) for row in rows] for x in rows[0]["settings"]}
    columns["parameters"] = [f"{row['parameters']:,}" for row in rows]
    columns["seeds"] = [str(len(row["runs"])) for row in rows]
    for name, heading in _HEADINGS.items():
        if any(name in row for row in rows):
            columns[heading] = [_score(row.get(name)) for row in rows]
    p_values = [row["bleu_p_value"] for row in rows]
    if any(p_values):
        columns["p"] = ["baseline", *(f"{x:.3f}" if x else "-" for x in p_values[1:])]
    padded = [
        [cell.ljust(max(map(len, [heading, *cells]))) for cell in (heading, *cells)]
        for heading, cells in columns.items()
    ]
    return "\n".join("  ".join(line).rstrip() for line in zip(*padded, strict=True))


def _setting(value: Any) -> str:
    if isinstance(value, dict):  # An optimizer's config is too long for a table. --json has it all.
        return str(value.get("class", value))
    return "-" if value is None else str(value)


def _score(summary: dict[str, Any] | None) -> str:
    if summary is None:
        return "-"
    spread = summary["standard_deviation"]
    return f"{summary['mean']:.2f}" + ("" if spread is None else f" ± {spread:.2f}")
