"""Random checkpoints that transformers writes in each family's layout. No network is used."""

from tests.helpers import synthetic

TEXT = "The dog sees a [MASK] today."
SPECIAL = ["<s>", "<pad>", "</s>", "[MASK]"]
SIZES = {"hidden_size": 16, "num_attention_heads": 4, "num_hidden_layers": 2}
WIDE = SIZES | {"intermediate_size": 24}
LLAMA3 = {"rope_type": "llama3", "rope_theta": 100.0, "factor": 4.0, "low_freq_factor": 1.0}
LLAMA3 |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 32}
BART = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 2, "encoder_ffn_dim": 12}
BART |= {"decoder_ffn_dim": 24, "encoder_attention_heads": 2, "decoder_attention_heads": 4}
WHISPER = BART | {"num_mel_bins": 8, "max_source_positions": 6, "decoder_start_token_id": 3}
WHISPER |= {"activation_dropout": 0.1, "begin_suppress_tokens": None}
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
    "bert for a text's label": (
        "bert",
        "BertForSequenceClassification",
        WIDE | {"num_labels": 3},
        {},
    ),
    "bert for each token's label": ("bert", "BertForTokenClassification", WIDE, {}),
    "whisper": ("whisper", "WhisperForConditionalGeneration", WHISPER, {}),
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
