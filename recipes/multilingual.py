"""Translate image captions between English, German and French with one model (Multi30k)."""

import argparse
from typing import Any

import keras_transformer as kt

LANGUAGES = ["en", "de", "fr"]
PAIRS = [("en", "de"), ("en", "fr"), ("de", "fr")]  # Each corpus serves both of its directions.
STEPS_OF_A_DIRECTION = 2_400
SETTINGS: dict[str, Any] = {
    "preset": "tiny",
    "vocabulary_size": 6_000,
    "max_length": 64,
    "peak_rate": 0.004,
    "moving_average": 0.99,
    "valid_bleu_sentences": 200,
    "length_penalty": 1.0,
}


def captions(options: argparse.Namespace, source: str, target: str) -> Any:
    """The three splits of one pair of languages."""
    folders = {"data_dir": options.data_dir, "cache_dir": options.cache_dir}
    return kt.datasets.multi30k(target, source=source, **folders)


def experiment(options: argparse.Namespace) -> kt.TrainingSettings:
    """All six directions, the four with English, or a bilingual model to compare with."""
    if options.only:
        source, target = options.only
        name, directions = f"{source}-{target}", 1
        data = captions(options, source, target)._asdict()
    else:
        source = target = LANGUAGES
        pairs = [pair for pair in PAIRS if "en" in pair or not options.zero_shot]
        name, directions = "zero-shot" if options.zero_shot else "all", 2 * len(pairs)
        train, valid, test = map(list, zip(*(captions(options, *x) for x in pairs), strict=True))
        data = {"train": train, "valid": valid, "test": test}
    steps = directions * STEPS_OF_A_DIRECTION
    return kt.TrainingSettings(
        source=source,
        target=target,
        output=f"runs/multilingual-{name}",
        steps=steps,
        checkpoint_every=steps // 4,
        **data,
        **SETTINGS,
    )


def report_zero_shot(options: argparse.Namespace) -> None:
    """Score German and French into each other directly, and by way of English."""
    translator = kt.Translator.load(options.output, source="de", target="fr", zero_shot=True)

    def translate(lines: list[str], source: str, target: str) -> list[Any]:
        translator.source, translator.target = source, target
        return translator.review(lines, repair=False, split_sentences=False, keep_markup=False)

    for source, target in (("de", "fr"), ("fr", "de")):
        lines, references = map(list, zip(*captions(options, source, target).test, strict=True))
        english = [each.text for each in translate(lines, source, "en")]
        ways = {"zero-shot": (lines, source), "by way of English": (english, "en")}
        for way, (texts, language) in ways.items():
            results = translate(texts, language, target)
            bleu = kt.evaluate([each.text for each in results], references, target=target)["bleu"]
            wrong = sum(any(x.kind == "language" for x in each.problems) for each in results)
            print(f"{source}-{target} {way:<18} sacreBLEU {bleu:5.2f}, {wrong} in another language")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument(
        "--zero-shot", action="store_true", help="leave German-French out, and score it at the end"
    )
    choice.add_argument(
        "--only",
        nargs=2,
        choices=LANGUAGES,
        help="train one direction, on as many tokens as the multilingual model gives it",
    )
    options = kt.run_recipe(experiment, parser)
    if options and options.zero_shot:
        report_zero_shot(options)
