"""The real checkpoints, which are about 3 GB. `make test-published` runs these."""

import re

import keras
import pytest

pytestmark = [pytest.mark.slow, pytest.mark.published]
NEWS = (
    "The town council voted on Tuesday to rebuild the old harbour bridge, which has been closed "
    "since a storm damaged it last winter. The work will cost four million euros and is to start "
    "in May. Shopkeepers on the north bank said that the closure had halved their trade. The mayor "
    "promised a free ferry until the bridge opens again, probably in two years."
)


@pytest.mark.parametrize(
    ("family", "name", "text", "tokens"),
    [
        ("gpt2", "distilbert/distilgpt2", "The committee meets on Friday to", 20),
        ("llama", "HuggingFaceTB/SmolLM2-135M-Instruct", "The capital of France is", 20),
        ("bert", "google-bert/bert-base-uncased", "The capital of France is [MASK].", None),
        ("vit", "google/vit-base-patch16-224", None, None),
        ("bart", "facebook/bart-large-cnn", NEWS, None),
    ],
    ids=["gpt2", "llama", "bert", "vit", "bart"],
)
def test_text_and_logits_are_those_of_transformers(family, name, text, tokens, tmp_path):
    from tests.pretrained import oracle

    given = text or oracle.draw_image(tmp_path / "image.png")
    theirs = oracle.load(name)
    printed, model = oracle.same_text(family, f"hf://{name}", theirs, given, tokens)
    difference = oracle.padded_difference(family, model, theirs)
    print(f"{name}: logits within {difference:.1e}; {printed!r}")
    assert difference < 1e-3


@pytest.mark.only_on("torch")
def test_the_two_examples_learn_their_tasks(oracle, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    keras.utils.set_random_seed(0)
    printed = oracle.run_recipe("bert_classifier")[0]
    complaint, praise = map(float, re.findall(r"\[(\d\.\d*) *\]", printed))
    assert complaint < 0.5 < praise
    assert re.search(r" Ahoy, I am a \w+!\n$", oracle.run_recipe("gpt2_lora")[0])
