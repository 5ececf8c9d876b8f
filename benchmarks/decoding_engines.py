"""The engines of `benchmarks.decoding`: each turns sentences of ids into a count of tokens."""

import functools
import itertools
import os
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from benchmarks import harness
from keras_transformer.core.tokens import END_ID, PAD_ID, START_ID
from keras_transformer.engines.search_options import BATCH_SIZE, SearchOptions
from keras_transformer.storage.model_folder import StoredModel
from keras_transformer.storage.run_folder import find_model
from keras_transformer.text.tokenizer import Tokenizer, pad

BEAM_SIZE = SearchOptions.beam_size
Ids = list[int]
# Takes sources and, for an untrained model, the length to force on each translation.
Engine = Callable[[list[Ids], list[int] | None], int]


def forced_batches(sources: list[Ids], lengths: list[int]) -> Iterator[tuple[list[Ids], int]]:
    """Batches, each with the mean length of its references, which every engine must produce."""
    order = iter(sorted(range(len(sources)), key=lambda index: len(sources[index])))
    while batch := list(itertools.islice(order, BATCH_SIZE)):
        yield [sources[i] for i in batch], round(np.mean([lengths[i] for i in batch]))


def device(engine_name: str) -> str:
    """Whether the engine used a GPU or the CPU."""
    if engine_name.startswith("ctranslate2"):
        import ctranslate2

        return "GPU" if ctranslate2.get_cuda_device_count() else "CPU"
    return harness.device()


def ours(folder: Path, precision: str) -> Engine:
    """Our search, on the backend of this process."""
    from keras_transformer.cli.opening import load_translator
    from keras_transformer.engines.keras_engine import KerasEngine

    translator = load_translator(folder, precision=precision)
    engine = KerasEngine([translator.model], translator.tokenizer)

    def translate(sources: list[Ids], lengths: list[int] | None) -> int:
        if lengths is None:
            found = engine.search(sources, SearchOptions(), BATCH_SIZE)
            return sum(len(best[0][0]) for best in found)
        generate = functools.partial(translator.model.generate, beam_size=BEAM_SIZE, end_ids=[])
        return sum(
            len(ids)
            for batch, length in forced_batches(sources, lengths)
            for ids in generate(batch, max_new_tokens=length).ids
        )

    return translate


def convert_for_ctranslate2(folder: Path, destination: Path) -> None:
    """Export the model in float32."""
    from keras_transformer.engines.ctranslate2_model import export_ctranslate2

    export_ctranslate2(StoredModel.read(find_model(folder)), destination, None, False)


def ctranslate2(converted: Path, precision: str, side_by_side: bool = False) -> Engine:
    """CTranslate2 on all cores, which share a batch or, `side_by_side`, each take their own."""
    import ctranslate2

    tokenizer = Tokenizer.load(converted / "tokenizer.model")
    cores = os.cpu_count() or 1
    engine = ctranslate2.Translator(
        str(converted),
        "auto",
        compute_type=precision.removeprefix("mixed_"),
        inter_threads=cores if side_by_side else 1,
        intra_threads=1 if side_by_side else cores,
    )

    def run(sources: list[Ids], **limits: int) -> int:
        pieces = [tokenizer.pieces(ids[:-1]) for ids in sources]
        results = engine.translate_batch(
            pieces, beam_size=BEAM_SIZE, max_batch_size=64, return_end_token=True, **limits
        )
        return sum(len(result.hypotheses[0]) for result in results)

    def translate(sources: list[Ids], lengths: list[int] | None) -> int:
        if lengths is None:
            return run(sources)
        return sum(
            run(batch, min_decoding_length=length, max_decoding_length=length)
            for batch, length in forced_batches(sources, lengths)
        )

    return translate


def hugging_face(folder: Path, precision: str) -> Engine:
    """A Marian model of the same size, with random weights."""
    import torch
    from transformers import MarianConfig, MarianMTModel

    sizes = vars(StoredModel.read(find_model(folder)).config)
    names = {"layers": "num_layers", "attention_heads": "num_heads", "ffn_dim": "intermediate_dim"}
    config: dict = {f"{s}_{k}": sizes[v] for s in ("encoder", "decoder") for k, v in names.items()}
    config |= {"pad_token_id": PAD_ID, "eos_token_id": END_ID, "decoder_start_token_id": START_ID}
    config |= {"vocab_size": sizes["vocabulary_size"], "d_model": sizes["hidden_dim"]}
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = MarianMTModel(MarianConfig(**config, activation_function="relu")).eval()
    model.to(device, getattr(torch, precision.removeprefix("mixed_")))

    def translate(sources: list[Ids], lengths: list[int] | None) -> int:
        tokens = 0
        for batch, length in forced_batches(sources, lengths or []):
            ids = torch.from_numpy(pad(batch)).to(device).long()
            limits = {"min_new_tokens": length, "max_new_tokens": length}
            output = model.generate(
                ids, attention_mask=ids != PAD_ID, num_beams=BEAM_SIZE, **limits
            )
            tokens += output.cpu()[:, 1:].numel()
        return tokens

    return translate
