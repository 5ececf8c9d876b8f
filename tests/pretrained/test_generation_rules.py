"""Under each rule, `Generator` writes what transformers' `generate` writes."""

import numpy as np
import pytest
from keras import ops

import keras_transformer as kt
from tests.helpers import slow_if_compiled

GPT2_PROMPTS = [[464, 5583, 11185, 319, 3217, 284], [40, 1101]]
SENTENCES = ["translate English to German: No, no, no, that is not good.", "summarize: Yes. Yes."]


def favour_even_ids(ids, logits):
    return logits + 3 * ops.cast(ops.arange(logits.shape[-1]) % 2 == 0, "float32")


def cases(plain, renumber=lambda token: token):
    """Each rule in transformers' words and in ours. The ids come from the `plain` output."""
    ends, banned = [plain[0][3], plain[1][2]], [plain[0][0], plain[1][1]]
    our_ends, our_banned = list(map(renumber, ends)), list(map(renumber, banned))
    same = [{"repetition_penalty": 3.0}, {"no_repeat_ngram_size": 1}, {"no_repeat_ngram_size": 2}]
    return [
        *((each, each) for each in same),
        ({"eos_token_id": ends}, {"end_ids": our_ends}),
        ({"eos_token_id": ends, "min_new_tokens": 5}, {"end_ids": our_ends, "min_new_tokens": 5}),
        ({"suppress_tokens": banned}, {"banned_ids": our_banned}),
    ]


def their_tokens(model, prompts, **options):
    """One prompt at a time, so that no padding is involved."""
    import torch

    rows = []
    for prompt in map(torch.tensor, prompts):
        mask = torch.ones_like(prompt[None])
        found = model.generate(prompt[None], attention_mask=mask, max_new_tokens=16, **options)
        rows.append(found[0, 1 if model.config.is_encoder_decoder else len(prompt) :].tolist())
    return rows


def compare_gpt2(name, prompts, oracle):
    theirs = oracle.transformers.AutoModelForCausalLM.from_pretrained(name.removeprefix("hf://"))
    theirs.generation_config.eos_token_id = None
    model = kt.from_pretrained(name)
    plain, changed = their_tokens(theirs, prompts), 0
    own_rule = {
        "logits_processor": [lambda _, x: x + 3 * (oracle.torch.arange(len(x[0])) % 2 == 0)]
    }
    for their_options, options in [
        ({}, {}),
        *cases(plain),
        (own_rule, {"rules": [favour_even_ids]}),
    ]:
        expected = their_tokens(theirs, prompts, **their_options)
        found = model.generate(prompts, max_new_tokens=16, **{"end_ids": ()} | options)
        assert found.ids == expected, options
        changed += expected != plain
    assert changed >= 6


@slow_if_compiled
def test_a_tiny_gpt2(oracle, tmp_path):
    from tests.pretrained.checkpoints import write_checkpoint

    write_checkpoint("gpt2", tmp_path, oracle)
    compare_gpt2(str(tmp_path), [[5, 9, 5, 9, 5], [40]], oracle)


@pytest.mark.slow
@pytest.mark.published
def test_distilgpt2(oracle):
    compare_gpt2("hf://distilbert/distilgpt2", GPT2_PROMPTS, oracle)


@pytest.mark.slow
@pytest.mark.published
def test_t5_small(oracle):
    name, transformers = "google-t5/t5-small", oracle.transformers
    theirs = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)
    sources = transformers.AutoTokenizer.from_pretrained(name)(SENTENCES).input_ids
    model = kt.Translator.load(f"hf://{name}", source="en", target="de").model
    # Our first four ids are a spare row, then the unknown, start and end tokens.
    renumber = np.argsort([32_127, 2, 0, 1, *range(3, 32_127)]).tolist().__getitem__
    plain, our_sources = their_tokens(theirs, sources), [list(map(renumber, x)) for x in sources]
    for their_options, options in [({}, {}), *cases(plain, renumber)]:
        expected = [list(map(renumber, x)) for x in their_tokens(theirs, sources, **their_options)]
        assert model.generate(our_sources, max_new_tokens=16, **options).ids == expected, options
