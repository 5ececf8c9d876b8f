# The public names. `__init__.py` reads this list, as type checkers do.
from . import datasets as datasets
from .cli.recipe import run_recipe as run_recipe
from .core.config import TransformerConfig as TransformerConfig
from .core.errors import InputError as InputError
from .core.errors import InputWarning as InputWarning
from .generation.beam_search import beam_search as beam_search
from .generation.generator import Generator as Generator
from .layers.attention import MultiHeadAttention as MultiHeadAttention
from .layers.decoder import TransformerDecoder as TransformerDecoder
from .layers.embedding import PositionalEmbedding as PositionalEmbedding
from .layers.encoder import TransformerEncoder as TransformerEncoder
from .layers.positions import PositionalEncoding as PositionalEncoding
from .layers.relative_bias import RelativePositionBias as RelativePositionBias
from .model.loss import TranslationLoss as TranslationLoss
from .model.metrics import Perplexity as Perplexity
from .model.metrics import TokenAccuracy as TokenAccuracy
from .model.schedule import TransformerSchedule as TransformerSchedule
from .model.token_model import TokenModel as TokenModel
from .model.transformer import Transformer as Transformer
from .storage.published.pretrained import from_pretrained as from_pretrained
from .storage.published.repository import Repository as Repository
from .text.tokenizer import Tokenizer as Tokenizer
from .training.run import train as train
from .training.settings import TrainingSettings as TrainingSettings
from .translation.scores import evaluate as evaluate
from .translation.translator import Translator as Translator

__version__: str
