"""The model card of an export for transformers, which the hub shows as its page."""

import os
from pathlib import Path
from typing import Any

import yaml

from keras_transformer import __version__
from keras_transformer.core import files
from keras_transformer.core.languages import base_language, english_name
from keras_transformer.storage.model_folder import StoredModel
from keras_transformer.storage.published.repository import HUB
from keras_transformer.storage.run_folder import FORMAT_VERSION, RunFolder

_USAGE = """```python
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

name = {name!r}  # This folder, or its name on the hub.
tokenizer = AutoTokenizer.from_pretrained(name{source})
model = AutoModelForSeq2SeqLM.from_pretrained(name)
inputs = tokenizer([{prefix}"Your text."], return_tensors="pt", padding=True)
print(tokenizer.batch_decode(model.generate(**inputs{target}), skip_special_tokens=True))
```"""


def lines(model: StoredModel, name: str, prefix: str, origin: files.PathLike | None) -> list[str]:
    """The card. It names no path of the user's machine, because it is meant to be published."""
    run = _run_around(origin)
    results = _results_of(run, model) if run else {}
    base = run.read_settings().get("options", {}).get("initial_model") if run else origin
    base = os.fspath(base or "")
    codes = [code for code in (model.source, model.target) if code]
    metadata: dict[str, Any] = {"library_name": "transformers", "tags": ["keras-transformer"]}
    direction = "turns one text into another"
    if len(codes) == 2:
        metadata |= {"language": list(map(base_language, codes)), "pipeline_tag": "translation"}
        direction = f"translates from {english_name(codes[0])} into {english_name(codes[1])}"
    directions = model.tokenizer.directions
    if directions and not codes:
        every = map(base_language, [*directions.source_codes, *directions.target_codes])
        metadata |= {"language": list(dict.fromkeys(every)), "pipeline_tag": "translation"}
        direction = f"translates {directions.describe()}"
    if base.startswith(HUB):
        metadata["base_model"] = base.removeprefix(HUB).partition("@")[0].rstrip("/")

    parameters = sum(weight.size for weight in model.weights.values())
    facts = [
        f"This model {direction}. It has {parameters:,} parameters, and was exported by "
        f"keras-transformer {__version__}."
    ]
    if "base_model" in metadata:
        facts.append(f"It derives from {metadata['base_model']}, whose licence applies to it.")
    if "train_pairs" in results:
        facts.append(
            f"It was trained for {results['steps']:,} steps on {results['train_pairs']:,} pairs."
        )
    if model.synthetic:
        facts.append("Its training text was synthetic, so it is of no use on real text.")
    if model.tokenizer.splits_sentences(None, model.reads_lines_whole):
        facts.append("Give it one sentence at a time.")
    if directions and not directions.tags_the_decoder:
        prefixes = {
            as_text(x): target for (_, target), (x, _) in directions.tokens_by_codes().items()
        }
        prefix = prefix or next(iter(prefixes), "")
        if listed := [f"{_code(x)} for {english_name(y)}" for x, y in prefixes.items() if x]:
            facts.append(f"Start each source with {', '.join(listed)}.")
    usage = _USAGE.format(name=name, prefix=f"{prefix!r} + " if prefix else "", **_tags(model))
    front_matter = yaml.safe_dump(metadata, sort_keys=False).strip()
    parts = [f"---\n{front_matter}\n---", f"# {_code(name)}", " ".join(facts), usage]
    return "\n\n".join([*parts, *_scores(model, results)]).split("\n")


def as_text(pieces: str) -> str:
    """A prefix's pieces as text, with the space that follows it."""
    text = pieces.replace(" ", "").replace("▁", " ").strip()
    return text and f"{text} "


def _tags(model: StoredModel) -> dict[str, str]:
    """The arguments in the card's example that choose a direction of M2M100 or NLLB."""
    directions, own = model.tokenizer.directions, model.tokenizer.extension
    if not directions or not directions.tags_the_decoder:
        return {"source": "", "target": ""}
    source, target = (own.prefix, own.target_tag) if own.target_tag else directions.tags[:2]
    forced = f"forced_bos_token_id=tokenizer.convert_tokens_to_ids({target!r})"
    return {"source": f", src_lang={source.strip('_')!r}", "target": f", {forced}"}


def _run_around(origin: files.PathLike | None) -> RunFolder | None:
    """The run that is at `origin`, or that has a model or a checkpoint there."""
    if not origin or os.fspath(origin).startswith(HUB):
        return None
    places = [Path(origin).absolute(), *Path(origin).absolute().parents[:3]]
    runs = (run for run in map(RunFolder, places) if run.settings.exists() and run.has_models())
    return next(runs, None)


def _results_of(run: RunFolder, model: StoredModel) -> dict[str, Any]:
    """The run's results if this is its final model, and otherwise none."""
    if run.results.exists() and StoredModel.read(run.final_model).computes_like(model):
        return files.read_json(run.results, FORMAT_VERSION, "Restore it.")
    return {}


def _scores(model: StoredModel, results: dict[str, Any]) -> list[str]:
    """The section on the test set, if the run had one."""
    if "bleu" not in results:
        return []
    test_set = " and ".join(_code(Path(path).name) for path in results["test"].split(" + "))
    rows = [("BLEU", "bleu", "signature"), ("chrF", "chrf", "chrf_signature")]
    table = ["| Metric | Score | sacreBLEU's signature |", "|---|---|---|"]
    for direction, own in results.get("directions", {"": results}).items():
        for metric, score, signature in rows if "bleu" in own else ():
            label, escaped = f"{metric} {direction}".strip(), own[signature].replace("|", "\\|")
            table.append(f"| {label} | {own[score]:.2f} | `{escaped}` |")
    return [
        "## Scores",
        f"keras-transformer measured these on the {results['sentences']:,} pairs of {test_set}, "
        f"with a beam of {model.search.beam_size} and a length penalty of "
        f"{model.search.length_penalty}. The beam search of transformers has another formula for "
        "that penalty, so some of its translations differ.",
        "\n".join(table),
    ]


def _code(text: str) -> str:
    """A name as Markdown code, so that none of its characters is read as markup."""
    return "`" + " ".join(text.replace("`", "'").split()) + "`"
