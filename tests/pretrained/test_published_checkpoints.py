"""The real checkpoints, which are about 3 GB. `make test-published` runs these."""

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
    printed, difference = oracle.compare(family, f"hf://{name}", given, tokens)
    print(f"{name}: logits within {difference:.1e}; {printed!r}")
    assert difference < 1e-3
