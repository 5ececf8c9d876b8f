"""The class for each `model_type` of config.json. Importing them registers them with Keras."""

from keras_transformer.model.pretrained.bart import BART
from keras_transformer.model.pretrained.base import PretrainedModel
from keras_transformer.model.pretrained.bert import BERT
from keras_transformer.model.pretrained.gpt2 import GPT2
from keras_transformer.model.pretrained.llama import Llama
from keras_transformer.model.pretrained.vit import ViT
from keras_transformer.model.pretrained.whisper import Whisper

CLASSES: dict[str, type[PretrainedModel]] = {
    "bert": BERT,
    "gpt2": GPT2,
    "llama": Llama,
    "mistral": Llama,
    "vit": ViT,
    "bart": BART,
    "whisper": Whisper,
}
