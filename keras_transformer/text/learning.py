"""Learning a byte-pair vocabulary with SentencePiece."""

import io
import tempfile
from pathlib import Path

import sentencepiece

from keras_transformer.core.tokens import END_ID, PAD_ID, START_ID, UNKNOWN_ID
from keras_transformer.text import vocabulary

# SentencePiece writes a space as U+2581, so a real U+2581 would come back as a space. These rules,
# stored in the model, escape U+2581 as two Unicode noncharacters. All other text comes back
# unchanged.
_ESCAPES = {"2581": "FDD0 FDD1", "FDD0": "FDD0 FDD0"}


def learn(sentences: list[str], vocabulary_size: int, exact: bool) -> bytes:
    """A serialized model that encodes any text without loss, and has our reserved ids."""
    output = io.BytesIO()
    with tempfile.TemporaryDirectory() as folder:
        escape, unescape = Path(folder, "escape.tsv"), Path(folder, "unescape.tsv")
        escape.write_text("".join(f"{plain}\t{code}\n" for plain, code in _ESCAPES.items()))
        unescape.write_text("".join(f"{code}\t{plain}\n" for plain, code in _ESCAPES.items()))
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(sentences),
            model_writer=output,
            model_type="bpe",
            vocab_size=vocabulary_size,
            hard_vocab_limit=exact,
            byte_fallback=True,
            character_coverage=0.9999,
            normalization_rule_tsv=str(escape),
            denormalization_rule_tsv=str(unescape),
            remove_extra_whitespaces=False,
            pad_id=PAD_ID,
            unk_id=UNKNOWN_ID,
            bos_id=START_ID,
            eos_id=END_ID,
            minloglevel=2,
        )
    # The model holds the compiled rules. Clear the paths of their temporary files, so that training
    # on the same text always gives the same bytes.
    model = vocabulary.parse(output.getvalue())
    model.normalizer_spec.ClearField("normalization_rule_tsv")
    model.denormalizer_spec.ClearField("normalization_rule_tsv")
    return model.SerializeToString()
