"""Tiny T5 and Marian models with random weights, as transformers writes them, and its results."""

import gzip
import io
import json

import pytest
import sentencepiece

from tests.helpers import shared_data, synthetic

transformers = pytest.importorskip("transformers")
torch = pytest.importorskip("torch")
PREFIX = "translate English to German: "
TASKS = {
    "translation_en_to_de": {"prefix": PREFIX, "num_beams": 3},
    "translation_en_to_fr": {"prefix": "translate English to French: "},
    "summarization": {"prefix": "summarize: ", "length_penalty": 2.0},
}
SOURCES, TARGETS = (list(side) for side in zip(*synthetic().test.pairs[:6], strict=True))


def train_pieces(sides, **options):
    """A unigram model of the synthetic corpus, which has no piece for most characters."""
    text = [pair[side] for pair in synthetic().train.pairs[:500] for side in sides]
    output = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*text, *(task["prefix"] for task in TASKS.values())]),
        model_writer=output,
        vocab_size=150,
        hard_vocab_limit=False,
        character_coverage=1.0,
        minloglevel=2,
        **options,
    )
    return output.getvalue()


def _randomized(model, scale=0.3):
    torch.manual_seed(0)
    for name, tensor in model.state_dict().items():
        if "embed_positions" not in name:
            tensor.normal_(1 if "norm.weight" in name else 0, scale)
    return model.eval()


def write_t5(folder, version="1.0", **changes):
    """`version` is "1.0", "1.1", "mt5", or "madlad", which starts from its unknown token."""
    folder.mkdir(parents=True, exist_ok=True)
    ids = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}
    settings = {"task_specific_params": TASKS, "decoder_start_token_id": 0}
    if version == "madlad":
        ids = {"user_defined_symbols": ["<2de>", "<2fr>", "<2fr_CA>"]}
        settings = {"decoder_start_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}
    (folder / "spiece.model").write_bytes(pieces := train_pieces((0, 1), **ids))
    size = len(sentencepiece.SentencePieceProcessor(model_proto=pieces)) + 9 * (version != "madlad")
    settings |= {"vocab_size": size, "d_model": 16, "d_ff": 24, "d_kv": 4, "num_heads": 3}
    settings |= {"num_layers": 2, "num_decoder_layers": 1}
    settings |= {"relative_attention_num_buckets": 8, "relative_attention_max_distance": 12}
    if version != "1.0":
        settings |= {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
    kind = "MT5" if version == "mt5" else "T5"
    config = getattr(transformers, f"{kind}Config")(**settings | changes)
    model = getattr(transformers, f"{kind}ForConditionalGeneration")(config)
    if version != "1.0":
        model.lm_head.weight = torch.nn.Parameter(model.shared.weight.detach().clone())
    _randomized(model).save_pretrained(folder)
    return model


def write_marian(folder, tokens=(), languages=("en", "de"), **changes):
    folder.mkdir(parents=True, exist_ok=True)
    pieces = []
    for side, name in enumerate(("source.spm", "target.spm")):
        (folder / name).write_bytes(train_pieces([side]))
        processor = sentencepiece.SentencePieceProcessor(str(folder / name))
        pieces += processor.id_to_piece(list(range(3, len(processor))))
    # As in real ones, a piece has no id, and the end token stands anywhere.
    pieces = [*sorted({*pieces, *tokens, "</s>", "<unk>"} - {"▁cat"}), "<pad>"]
    (folder / "vocab.json").write_text(json.dumps({x: row for row, x in enumerate(pieces)}))
    declared = dict(zip(("source_lang", "target_lang"), languages, strict=True))
    (folder / "tokenizer_config.json").write_text(json.dumps(declared))
    last, end = len(pieces) - 1, pieces.index("</s>")
    settings = {"vocab_size": len(pieces), "pad_token_id": last, "decoder_start_token_id": last}
    settings |= {"eos_token_id": end, "forced_eos_token_id": end}
    settings |= {"activation_function": "swish", "scale_embedding": True}
    return _write_marian_weights(folder, settings | changes)


def write_opus_mt(folder, name):
    """Real tokenizer files and the real config, but for its sizes."""
    for path in shared_data(f"opus-mt/{name}").iterdir():
        (folder / path.stem).write_bytes(gzip.decompress(path.read_bytes()))
    config = (folder / "config.json").read_text()
    settings = {k: x for k, x in json.loads(config).items() if "_token_id" in k or "vocab" in k}
    for key in ("activation_function", "scale_embedding"):
        settings[key] = json.loads(config)[key]
    model = _write_marian_weights(folder, settings)
    (folder / "config.json").write_text(json.dumps(json.loads(config) | _MARIAN_SIZES))
    return model


_MARIAN_SIZES = {"d_model": 16, "encoder_layers": 2, "decoder_layers": 1}
for _stack in ("encoder", "decoder"):
    _MARIAN_SIZES |= {f"{_stack}_ffn_dim": 24, f"{_stack}_attention_heads": 2}


def _write_marian_weights(folder, settings):
    model = transformers.MarianMTModel(transformers.MarianConfig(**_MARIAN_SIZES | settings))
    _randomized(model).save_pretrained(folder)
    return model


NLLB_TAGS = "arb_Arab deu_Latn eng_Latn fra_Latn kor_Hang zho_Hans zho_Hant".split()


def write_m2m100(folder, family="m2m100", pieces=None):
    """Gives the model and transformers' tokenizer. `family` may also be "nllb" or "nllb, json".

    The last has only the tokenizer.json that transformers 5 saves.
    """
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "sentencepiece.bpe.model"
    path.write_bytes(pieces or train_pieces((0, 1), model_type="bpe"))
    processor = sentencepiece.SentencePieceProcessor(str(path))
    reserved, own = (
        ["<s>", "<pad>", "</s>", "<unk>"],
        processor.id_to_piece(list(range(3, len(processor)))),
    )
    if family == "m2m100":
        # As in the real one, the ids have another order, and each file has a piece of its own.
        own = [*sorted(set(own) - {"▁cat"}), "▁t▁"]
        (folder / "vocab.json").write_text(json.dumps({x: i for i, x in enumerate(reserved + own)}))
        tokenizer = transformers.M2M100Tokenizer(str(folder / "vocab.json"), str(path))
        size = len(reserved + own) + 108
    else:
        from transformers.convert_slow_tokenizer import import_protobuf
        from transformers.tokenization_utils_base import generate_merges

        rows = {x: i for i, x in enumerate(reserved + own)}
        table = import_protobuf().ModelProto.FromString(path.read_bytes()).normalizer_spec
        tokenizer = transformers.NllbTokenizer(
            rows,
            generate_merges(rows, {x: -i for x, i in rows.items()}),
            _spm_precompiled_charsmap=table.precompiled_charsmap,
            additional_special_tokens=NLLB_TAGS,
        )
        tokenizer.save_pretrained(folder)
        size = len(tokenizer) + 2
        if family == "nllb, json":
            path.unlink()
    config = transformers.M2M100Config(**_MARIAN_SIZES, vocab_size=size)
    model = _randomized(transformers.M2M100ForConditionalGeneration(config))
    model.save_pretrained(folder)
    return model, tokenizer


def their_ids(folder, text, is_target=False):
    if (folder / "vocab.json").exists():
        tokenizer = transformers.MarianTokenizer.from_pretrained(folder)
        return (tokenizer(text_target=text) if is_target else tokenizer(text)).input_ids
    pieces = sentencepiece.SentencePieceProcessor(str(folder / "spiece.model"))
    return pieces.encode(text, add_eos=True)


@torch.no_grad()
def their_scores(model, folder, sources, targets, prefix=""):
    """log P(target | source) for each pair."""
    pairs = their_ids(folder, [prefix + x for x in sources]), their_ids(folder, targets, True)
    scores = []
    for ids, labels in zip(*pairs, strict=True):
        logits = model(torch.tensor([ids]), labels=torch.tensor([labels])).logits[0]
        if model.config.model_type == "marian":  # Marian itself has no padding token.
            logits[:, model.config.pad_token_id] = -torch.inf
        scores.append(float(logits.log_softmax(-1)[range(len(labels)), labels].sum()))
    return scores
