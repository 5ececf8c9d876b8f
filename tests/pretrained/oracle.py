"""Each recipe in `recipes/pretrained` beside transformers, for a checkpoint of any size."""

import contextlib
import io
import runpy
import sys
from unittest import mock

import numpy as np
import pytest

from tests.helpers import ROOT, array

transformers = pytest.importorskip("transformers")
torch = pytest.importorskip("torch")
RECIPES = ROOT / "recipes/pretrained"
CLASSES = {"gpt2": "GPT2", "llama": "Llama", "bert": "BERT", "vit": "ViT", "bart": "BART"}
TASKS = {"bert": "MaskedLM", "vit": "ImageClassification", "bart": "Seq2SeqLM"}


def run_recipe(family, *arguments, run_name="__main__"):
    """What the script printed, and its names."""
    output = io.StringIO()
    with (
        mock.patch.object(sys, "argv", [family, *map(str, arguments)]),
        mock.patch.object(sys, "path", [str(RECIPES), *sys.path]),
        contextlib.redirect_stdout(output),
    ):
        names = runpy.run_path(str(RECIPES / f"{family}.py"), run_name=run_name)
    return output.getvalue(), names


def draw_image(path):
    from PIL import Image

    pixels = np.random.default_rng(0).integers(0, 256, (6, 9, 3), "uint8")
    Image.fromarray(pixels).resize((300, 200)).save(path)
    return path


@torch.no_grad()
def expected_of(family, name, given, tokens):
    """The text that transformers gives, the inputs of our model, and their logits."""
    task = getattr(transformers, "AutoModelFor" + TASKS.get(family, "CausalLM"))
    model = task.from_pretrained(name, dtype=torch.float32).eval()
    if family == "vit":
        from PIL import Image

        processor = transformers.ViTImageProcessorPil.from_pretrained(name)
        pixels = processor(Image.open(given), return_tensors="pt").pixel_values
        logits = model(pixels).logits
        return model.config.id2label[int(logits.argmax())], [pixels.permute(0, 2, 3, 1)], logits
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    ids = tokenizer(given, return_tensors="pt").input_ids
    if family == "bert":
        logits = model(ids).logits
        return tokenizer.decode(logits[ids == tokenizer.mask_token_id].argmax(1)), [ids], logits
    limit = {"max_new_tokens": tokens} if tokens else {}
    found = model.generate(
        ids, attention_mask=torch.ones_like(ids), do_sample=False, num_beams=1, **limit
    )
    if family == "bart":
        logits = model(ids, decoder_input_ids=found).logits
        return tokenizer.decode(found[0], skip_special_tokens=True), [ids, found], logits
    text = tokenizer.decode(found[0, ids.shape[1] :], skip_special_tokens=True)
    return text, [found], model(found).logits


def compare(family, name, given, tokens=None):
    """Asserts that both print the same. Returns that, and the logits' largest difference."""
    text, inputs, logits = expected_of(family, str(name).removeprefix("hf://"), given, tokens)
    printed, names = run_recipe(family, name, given, *(["--tokens", tokens] if tokens else []))
    assert printed == text + "\n"
    model = names.get("model") or names[CLASSES[family]](names["checkpoint"])
    if family == "vit":
        np.testing.assert_allclose(names["pixels"], inputs[0][0], atol=1e-6)
    ours = array(model(*(each.numpy() for each in inputs)))
    return text, np.abs(ours - logits.numpy()).max()
