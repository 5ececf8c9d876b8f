"""`from_pretrained` and each recipe beside transformers, for a checkpoint of any size."""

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


def run_recipe(family, *arguments):
    """What the script printed, and its names."""
    output = io.StringIO()
    with (
        mock.patch.object(sys, "argv", [family, *map(str, arguments)]),
        mock.patch.object(sys, "path", [str(RECIPES), *sys.path]),
        contextlib.redirect_stdout(output),
    ):
        names = runpy.run_path(str(RECIPES / f"{family}.py"), run_name="__main__")
    return output.getvalue(), names


def draw_image(path):
    from PIL import Image

    pixels = np.random.default_rng(0).integers(0, 256, (6, 9, 3), "uint8")
    Image.fromarray(pixels).resize((300, 200)).save(path)
    return path


def load(name):
    """transformers's model, in the class that the checkpoint names."""
    name = str(name).removeprefix("hf://")
    (architecture,) = transformers.AutoConfig.from_pretrained(name).architectures
    return getattr(transformers, architecture).from_pretrained(name, dtype=torch.float32).eval()


def padded_batch(family, config):
    """Random inputs with the id 0 and with padding, by our names and by transformers's."""
    rng = np.random.default_rng(0)
    if family == "vit":
        images = rng.normal(size=(2, config.image_size, config.image_size, 3)).astype("float32")
        return images, {"pixel_values": images.transpose(0, 3, 1, 2)}
    ids, targets = rng.integers(0, min(config.vocab_size, 20_000), (2, 2, 9))
    ids[:, 1] = targets[:, 2] = 0
    mask = np.arange(9) < [[9], [4]]
    ours = {"token_ids": ids, "padding_mask": mask}
    theirs = {"input_ids": ids, "attention_mask": mask}
    if family == "bert":
        ours["segment_ids"] = theirs["token_type_ids"] = (np.arange(9) > [[4], [1]]).astype(int)
    if family == "bart":
        ours = {f"encoder_{name}": values for name, values in ours.items()}
    if family == "whisper":
        shape = 2, 2 * config.max_source_positions, config.num_mel_bins
        ours = {"encoder_features": rng.uniform(-1, 1, shape).astype("float32")}
        theirs = {"input_features": ours["encoder_features"].transpose(0, 2, 1)}
    if config.is_encoder_decoder:
        ours |= {"decoder_token_ids": targets, "decoder_padding_mask": mask}
        theirs |= {"decoder_input_ids": targets, "decoder_attention_mask": mask}
    return ours, theirs


@torch.no_grad()
def padded_difference(family, model, theirs):
    """The largest difference between the logits of the real tokens of a padded batch."""
    inputs, their_inputs = padded_batch(family, theirs.config)
    expected = theirs(**{name: torch.tensor(x) for name, x in their_inputs.items()}).logits.numpy()
    difference = np.abs(array(model.logits(model(inputs))) - expected)
    return (difference[np.arange(9) < [[9], [4]]] if difference.ndim == 3 else difference).max()


@torch.no_grad()
def their_text(family, name, model, given, tokens):
    if family == "vit":
        from PIL import Image

        processor = transformers.ViTImageProcessorPil.from_pretrained(name)
        pixels = processor(Image.open(given), return_tensors="pt").pixel_values
        return model.config.id2label[int(model(pixels).logits.argmax())], pixels
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    ids = tokenizer(given, return_tensors="pt").input_ids
    if family == "bert":
        return tokenizer.decode(model(ids).logits[ids == tokenizer.mask_token_id].argmax(1)), None
    limit = {"max_new_tokens": tokens} if tokens else {}
    found = model.generate(
        ids, attention_mask=torch.ones_like(ids), do_sample=False, num_beams=1, **limit
    )
    new = found[0, 0 if family == "bart" else ids.shape[1] :]
    return tokenizer.decode(new, skip_special_tokens=True), None


def same_text(family, name, theirs, given, tokens=None):
    """Asserts that the recipe prints transformers's text. Returns that, and the recipe's model."""
    text, pixels = their_text(family, str(name).removeprefix("hf://"), theirs, given, tokens)
    printed, names = run_recipe(family, name, given, *(["--tokens", tokens] if tokens else []))
    assert printed == text + "\n"
    if family == "vit":
        ours = names["model"].read_image(given)
        np.testing.assert_allclose(ours, pixels[0].permute(1, 2, 0), atol=1e-6)
    return text, names["model"]
