"""Real weights from the hub. CI runs the first test, and `make test-published` all."""

import re
import warnings

import numpy as np
import pytest

import keras_transformer as kt
from keras_transformer.formats.lines import read_lines
from tests.helpers import array, shared_data
from tests.published.checkpoints import PREFIX, torch, transformers

pytestmark = pytest.mark.slow


@pytest.mark.only_on("jax")
def test_t5_small_translates(run_cli):
    text = "The committee meets on Friday.\n\nErdős was born in Győr, {name} said.\n"
    model = ("hf://google-t5/t5-small", "--source", "en", "--target", "de")
    exact = ("--precision", "float32")  # The wording in int8 differs between processors.
    status, output, errors = run_cli("translate", *model, *exact, stdin=text.encode())
    assert status == 0, errors
    assert output.splitlines() == [
        "Der Ausschuss trifft sich am Freitag.",
        "",
        "Erdős wurde in Győr geboren, sagte {name}.",
    ]


@pytest.mark.published
@pytest.mark.parametrize("name", ["google-t5/t5-small", "google/flan-t5-small"])
def test_logits_and_greedy_text_are_those_of_transformers(name):
    sources = list(read_lines(shared_data("multi30k/val.en.gz")))[:100]
    ours = kt.Translator.load(f"hf://{name}", source="en", target="de")
    with warnings.catch_warnings(record=True, action="always") as caught:
        translations = ours.translate(sources, beam_size=1, repair=False)
    # Where transformers drops the unknown token, we write one of these letters.
    translations = [re.sub("[ÄÖ]", "", text) for text in translations]
    loops = re.findall(r"Line (\d+): the translation kept", str([x.message for x in caught]))

    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    theirs = transformers.T5ForConditionalGeneration.from_pretrained(name).eval()
    inputs = tokenizer([PREFIX + x for x in sources], padding=True, return_tensors="pt")
    with torch.no_grad():
        found = theirs.generate(**inputs, max_new_tokens=80)
        texts = tokenizer.batch_decode(found, skip_special_tokens=True)
        labels = tokenizer(texts[:8], padding=True, return_tensors="pt").input_ids
        expected = theirs(**{k: x[:8] for k, x in inputs.items()}, labels=labels).logits.numpy()
    pairs = enumerate(zip(translations, texts, strict=True), 1)
    equal = sum(b.startswith(a) if str(line) in loops else a == b for line, (a, b) in pairs)

    our_inputs, our_labels = ours.tokenizer.encode_pairs(sources[:8], texts[:8])
    logits = array(ours.model.predict_on_batch(our_inputs))
    # Our first four ids are a spare row, then the unknown, start and end tokens.
    rows = [32_127, 2, 0, 1, *range(3, 32_127)]
    difference = np.abs(logits - expected[..., rows])[our_labels != 0].max()
    print(f"{name}: logits within {difference:.1e}; {equal} of 100 greedy lines equal")
    print(f"{len(loops)} of them loop, and are compared up to where we end them")
    assert difference < 1e-3 and equal >= 97
