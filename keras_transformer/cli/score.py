"""Print log P(target | source) for each pair of lines."""

import argparse
import itertools
from pathlib import Path

from keras_transformer.cli import common, opening, search_flags
from keras_transformer.formats.corpus_formats import read_sentences
from keras_transformer.formats.lines import aligned_lines

_PAIRS_AT_ONCE = 2_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    common.add_model_argument(parser)
    parser.add_argument("--sources", type=Path, required=True, metavar="FILE", help="source text")
    parser.add_argument(
        "--targets", type=Path, required=True, metavar="FILE", help="its translations"
    )
    parser.add_argument(
        "--length-penalty",
        type=float,
        default=0.0,
        metavar="ALPHA",
        help="normalise by length as the search does (%(default)s)",
    )
    search_flags.add_engine_options(parser, "keras")
    common.add_output_options(parser, "where the scores go (stdout)")


def run(options: argparse.Namespace) -> None:
    """Run the command."""
    common.check_output(options, options.sources, options.targets)
    how = {name: vars(options)[name] for name in ("prefix", "engine", "zero_shot")}
    how["precision"] = "float32"
    translator = opening.load_translator(options.model, options.source, options.target, **how)
    pairs = aligned_lines(options.sources, options.targets, read=read_sentences)
    with common.open_output(options.output) as output:
        line, alpha = 1, options.length_penalty
        while block := list(itertools.islice(pairs, _PAIRS_AT_ONCE)):
            sources, targets = zip(*block, strict=True)
            scores = translator.score(sources, targets, length_penalty=alpha, first_line=line)
            output.writelines(f"{score:.6f}\n" for score in scores)
            line += len(block)
