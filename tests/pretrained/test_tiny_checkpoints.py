"""Random checkpoints that transformers writes in each family's layout. No network is used."""

import json
import shutil

import pytest

from tests.helpers import backend_free, slow_if_compiled, synthetic

pytestmark = slow_if_compiled
TEXT = "The dog sees a [MASK] today."
SPECIAL = ["<s>", "<pad>", "</s>", "[MASK]"]
SIZES = {"hidden_size": 16, "num_attention_heads": 4, "num_hidden_layers": 2}
WIDE = SIZES | {"intermediate_size": 24}
LLAMA3 = {"rope_type": "llama3", "rope_theta": 100.0, "factor": 4.0, "low_freq_factor": 1.0}
LLAMA3 |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 32}
BART = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 2, "encoder_ffn_dim": 12}
BART |= {"decoder_ffn_dim": 24, "encoder_attention_heads": 2, "decoder_attention_heads": 4}
UNTIED = {"tie_word_embeddings": False}
# The family, transformers' model, its config, and its rules for generation.
CASES = {
    "gpt2": ("gpt2", "GPT2LMHeadModel", SIZES, {}),
    "gpt2 with options": (
        "gpt2",
        "GPT2LMHeadModel",
        SIZES | UNTIED | {"n_inner": 20, "scale_attn_by_inverse_layer_idx": True},
        {"repetition_penalty": 1.5},
    ),
    "llama": ("llama", "LlamaForCausalLM", WIDE | {"num_key_value_heads": 2}, {}),
    "llama 3, tied": (
        "llama",
        "LlamaForCausalLM",
        WIDE | {"head_dim": 8, "rope_parameters": LLAMA3, "tie_word_embeddings": True},
        {"eos_token_id": [1, 2]},
    ),
    "llama with biases": (
        "llama",
        "LlamaForCausalLM",
        WIDE | {"attention_bias": True, "rope_parameters": {"rope_type": "linear", "factor": 2.0}},
        {},
    ),
    "mistral": (
        "llama",
        "MistralForCausalLM",
        WIDE | {"sliding_window": 3, "num_key_value_heads": 1},
        {},
    ),
    "bert": ("bert", "BertForMaskedLM", WIDE, {}),
    "bert untied": ("bert", "BertForMaskedLM", WIDE | UNTIED | {"hidden_act": "relu"}, {}),
    "vit": ("vit", "ViTForImageClassification", WIDE | {"image_size": 32, "num_labels": 9}, {}),
    "vit without biases": (
        "vit",
        "ViTForImageClassification",
        WIDE | {"image_size": 32, "patch_size": 8, "qkv_bias": False},
        {},
    ),
    "bart": (
        "bart",
        "BartForConditionalGeneration",
        BART,
        {"forced_bos_token_id": 0, "min_length": 9, "no_repeat_ngram_size": 2},
    ),
    "bart untied": (
        "bart",
        "BartForConditionalGeneration",
        BART | UNTIED | {"scale_embedding": True},
        {},
    ),
}


def write_checkpoint(case, folder, oracle):
    import tokenizers

    transformers, torch = oracle.transformers, oracle.torch
    family, architecture, options, rules = CASES[case]
    if family == "vit":
        transformers.ViTImageProcessorPil(size={"height": 32, "width": 32}).save_pretrained(folder)
    else:
        pieces = tokenizers.ByteLevelBPETokenizer()
        text = [source for source, _ in synthetic().valid.pairs]
        pieces.train_from_iterator(text, 300, special_tokens=SPECIAL, show_progress=False)
        transformers.PreTrainedTokenizerFast(
            tokenizer_object=tokenizers.Tokenizer.from_str(pieces.to_str()), mask_token="[MASK]"
        ).save_pretrained(folder)
        options = options | {"vocab_size": 300, "max_position_embeddings": 64}
        options |= {"bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}
    model_type = getattr(transformers, architecture)
    model = model_type(model_type.config_class(**options))
    torch.manual_seed(0)
    for tensor in model.state_dict().values():  # Zero biases and gains of one would hide mistakes.
        tensor.normal_(0, 0.4)
    if rules:
        model.generation_config.update(**rules)
    if family == "llama":  # These come in half precision, and in shards.
        model.to(torch.bfloat16).save_pretrained(folder, max_shard_size="8KB")
    else:
        model.save_pretrained(folder)
    return family


@pytest.mark.parametrize("case", CASES)
def test_text_and_logits_are_those_of_transformers(case, oracle, tmp_path):
    family = write_checkpoint(case, tmp_path, oracle)
    given = oracle.draw_image(tmp_path / "image.png") if family == "vit" else TEXT
    tokens = None if family in ("bert", "vit") else 12
    text, difference = oracle.compare(family, tmp_path, given, tokens)
    assert text and difference < 1e-4


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@backend_free
@pytest.mark.parametrize(
    ("damage", "arguments", "message"),
    [
        (shutil.rmtree, ["a"], "write hf://"),
        (lambda f: edit_config(f, model_type="t5"), ["a"], "is a t5 model"),
        (lambda f: edit_config(f, n_inner=7), ["a"], "does not fit the weights"),
        (lambda f: edit_config(f, n_layer=3), ["a"], "has no tensor h.2"),
        (lambda f: edit_config(f, activation_function="mish"), ["a"], "'mish'"),
        (lambda f: (f / "model.safetensors").unlink(), ["a"], "neither model.safetensors nor"),
        (lambda f: (f / "model.safetensors").write_text("x"), ["a"], "is damaged"),
        (lambda f: (f / "tokenizer.json").write_text("x"), ["a"], "tokenizer.json is damaged"),
        (str, [""], "TEXT has 0 tokens"),
        (str, ["dog " * 99], "1 to 64"),
        (str, ["a", "--tokens", 65], "room for 1 to 64"),
    ],
)
def test_a_mistake_gives_one_message_and_status_2(
    damage, arguments, message, oracle, tmp_path, capsys
):
    write_checkpoint("gpt2", tmp_path, oracle)
    damage(tmp_path)
    capsys.readouterr()
    with pytest.raises(SystemExit, match="2"):
        oracle.run_recipe("gpt2", tmp_path, *arguments)
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
