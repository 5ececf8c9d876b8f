"""M2M100 (arXiv 2010.11125) and NLLB-200 (arXiv 2207.04672), which share one architecture."""

import dataclasses
import re
from collections.abc import Container, Mapping
from typing import Any, ClassVar

import numpy as np

from keras_transformer.core.config import TransformerConfig
from keras_transformer.core.errors import InputError
from keras_transformer.core.languages import ordinary_code
from keras_transformer.storage.model_folder import Arrays
from keras_transformer.storage.published import tokenizer_json
from keras_transformer.storage.published.family import Pieces, Task, to_torch
from keras_transformer.storage.published.marian import Marian
from keras_transformer.text import vocabulary
from keras_transformer.text.directions import Directions

SENTENCEPIECE = "sentencepiece.bpe.model"
RESERVED = ("<s>", "<pad>", "</s>", "<unk>")  # fairseq's first ids.
# M2M100's files do not always list its languages. Their tags follow vocab.json, in this order.
_LANGUAGES = """af am ar ast az ba be bg bn br bs ca ceb cs cy da de el en es et fa ff fi fr fy ga
    gd gl gu ha he hi hr ht hu hy id ig ilo is it ja jv ka kk km kn ko lb lg ln lo lt lv mg mk ml mn
    mr ms my ne nl no ns oc or pa pl ps pt ro ru sd si sk sl so sq sr ss su sv sw ta th tl tn tr uk
    ur uz vi wo xh yi yo zh zu""".split()
_NLLB_TAG = re.compile("[a-z]{3}_[A-Z][a-z]{3}")


class M2M100(Marian):
    """The mapping for both families. They have Marian's names, pre-norm blocks and no logit bias.

    A source starts with the tag of its language, and so does a translation.
    """

    architecture = "M2M100ForConditionalGeneration"
    # transformers starts the positions at the padding id plus 1, so an export keeps fairseq's ids.
    exports_our_ids = False
    defaults: ClassVar[dict[str, Any]] = {
        "activation_function": "relu",
        "attention_dropout": 0.1,
        "dropout": 0.1,
        "max_position_embeddings": 1024,
        "scale_embedding": True,
    }

    def read_pieces(self) -> Pieces:
        """M2M100 has its ids in vocab.json. NLLB's are SentencePiece's ids plus 1."""
        repository = self.repository
        self._declared_tokens = repository.json("tokenizer_config.json", required=False)
        if repository.has("vocab.json"):
            if self._declared_tokens.get("language_codes", "m2m100") != "m2m100":
                raise self.unsupported("other languages than those of M2M100")
            model, rows = self._sentencepiece(), repository.json("vocab.json")
            tags = {row: f"__{code}__" for row, code in enumerate(_LANGUAGES, len(rows))}
        else:
            if repository.has(SENTENCEPIECE) or not repository.has("tokenizer.json"):
                model, shift = self._sentencepiece(), 1
            else:
                model, shift = repository.read("tokenizer.json", tokenizer_json.read), 0
            is_text = set(vocabulary.text_pieces(model)).__contains__
            rows = {x.piece: row for row, x in enumerate(model.pieces, shift) if is_text(x.piece)}
            tags = self._nllb_tags(len(model.pieces) + shift)
        text = {row: x for x, row in rows.items() if x not in RESERVED and row not in tags}
        return Pieces(text, RESERVED.index("<unk>"), model, controls=tags)

    def _sentencepiece(self) -> vocabulary.Model:
        return self.repository.read(SENTENCEPIECE, lambda x: vocabulary.parse(x.read_bytes()))

    def _nllb_tags(self, first_row: int) -> dict[int, str]:
        """The tags by their ids. Each release of transformers has saved those in another file."""
        repository, declared = self.repository, self._declared_tokens
        tokens = {int(x): y["content"] for x, y in declared.get("added_tokens_decoder", {}).items()}
        if repository.has("tokenizer.json"):
            tokens = repository.read("tokenizer.json", tokenizer_json.added_tokens)
        elif not any(map(_NLLB_TAG.fullmatch, tokens.values())):
            listed = repository.json("special_tokens_map.json", required=False) | declared
            tokens = dict(enumerate(listed.get("additional_special_tokens", ()), first_row))
        if tags := {row: token for row, token in tokens.items() if _NLLB_TAG.fullmatch(token)}:
            return tags
        raise InputError(f"{self.name} names no languages. Get its tokenizer.json too.")

    def rows(self) -> list[int]:
        """The publisher's id for each of ours. Our start token has the row of the unused `<s>`."""
        size = self.settings["vocab_size"]
        self.check_rows([*self.pieces.text, *self.pieces.controls])
        return [*map(RESERVED.index, vocabulary.RESERVED), *range(len(RESERVED), size)]

    def directions(self) -> Directions:
        """Every language to every other."""
        tags = {tag.strip("_"): tag for _, tag in sorted(self.pieces.controls.items())}
        return Directions(tags, tags, tags_the_decoder=True)

    def pairs(self) -> list[tuple[str, str]]:
        """The (source, target) pairs, by ordinary codes. Any default comes first."""
        default = self.task(None, None)
        return list(self.directions().offered(first=(default.source, default.target)))

    def task(self, source: str | None, target: str | None) -> Task:
        """The direction that the checkpoint was saved for, if any. The table has all others."""
        saved = [self._declared_tokens.get(key) for key in ("src_lang", "tgt_lang")]
        codes = [ordinary_code(str(x)) for x in saved] if all(saved) else [None, None]
        return Task(codes[0], codes[1])

    def config(self) -> TransformerConfig:
        """Pre-norm blocks with fairseq's conventions."""
        return dataclasses.replace(super().config(), normalize_first=True, fairseq=True)

    @staticmethod
    def columns(width: int) -> np.ndarray:
        """The hidden dimension keeps its order, because our model has fairseq's sinusoids."""
        return np.arange(width)

    def weights(self, tensors: Mapping[str, np.ndarray], config: TransformerConfig) -> Arrays:
        """The weights, without a logit bias."""
        weights = super().weights(tensors, config)
        del weights["output_embedding/bias"]
        return weights

    @classmethod
    def limits(cls, config: TransformerConfig) -> dict[str, Container[object]]:
        """The class has only this one architecture."""
        fixed: dict[str, Container[object]] = {"logit_bias": (False,), "fairseq": (True,)}
        only_true = dict.fromkeys(("normalize_first", "use_bias", "tie_embeddings"), (True,))
        return super().limits(config) | fixed | only_true

    @classmethod
    def exported_settings(cls, config: TransformerConfig, positions: int) -> dict[str, Any]:
        """The entries of config.json. Our training drops no layers, unlike the class's."""
        no_layer_drop = {f"{stack}_layerdrop": 0.0 for stack in config.depths}
        return super().exported_settings(config, positions) | no_layer_drop

    @classmethod
    def exported_tensors(cls, config: TransformerConfig, weights: Arrays, positions: int) -> Arrays:
        """The tensors. The class computes its positions itself."""
        tensors = {theirs: to_torch(ours, weights[ours]) for ours, theirs in cls.names(config)}
        return tensors | {"model.shared.weight": weights["embedding/embeddings"]}
