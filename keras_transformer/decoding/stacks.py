"""The encoder and decoder of one `Transformer`, run apart from each other."""

from typing import Any

from keras import ops

from keras_transformer.decoding.cache import CachedDecoder
from keras_transformer.decoding.search import Step
from keras_transformer.layers.common import Tensor
from keras_transformer.model.transformer import Transformer
from keras_transformer.tokens import PAD_ID


class Stacks:
    def __init__(self, model: Transformer) -> None:
        self.model = model
        self.config = model.get_config()
        self._embedding = model.get_layer("embedding")

    def stepper(
        self, source_ids: Tensor, beam_size: int, max_length: Tensor | int
    ) -> tuple[Step, Any]:
        """Encode the source. Returns the step and the state that `beam_search` takes."""
        is_real = ops.not_equal(source_ids, PAD_ID)
        encoded = self._embedding(source_ids)
        for block in self._blocks("encoder"):
            encoded = block(encoded, padding_mask=is_real)
        decoder = CachedDecoder(
            self._blocks("decoder"),
            batch_size=ops.shape(source_ids)[0],
            beam_size=beam_size,
            max_length=max_length,
            encoder_sequence=self._normalize("encoder", encoded),
            encoder_padding_mask=is_real,
        )
        # Within the loop, XLA would work the sines out again for every hypothesis.
        positions = self._embedding._position_table(max_length)

        def step(tokens: Tensor, parents: Tensor, index: Tensor, state: Any) -> tuple[Tensor, Any]:
            embedded = self._embedding._embed(tokens, ops.take(positions, index, axis=0))
            hidden, state = decoder(embedded, parents, index, state)
            logits = self._embedding(self._normalize("decoder", hidden), reverse=True)
            # Not `log_softmax`: XLA fuses that with the product above into a slow CPU kernel.
            return logits - ops.logsumexp(logits, axis=-1, keepdims=True), state

        return step, decoder.initial_state

    def attention(self, source_ids: Tensor, target_ids: Tensor) -> list[Tensor]:
        """Encoder, decoder and cross attention, each `(batch, layers, heads, queries, keys)`."""
        is_real = ops.not_equal(source_ids, PAD_ID)
        kinds: list[list[Tensor]] = [[], [], []]
        hidden = self._embedding(source_ids)
        for block in self._blocks("encoder"):
            hidden, weights = block(hidden, padding_mask=is_real, return_attention_scores=True)
            kinds[0].append(weights)
        encoded, hidden = self._normalize("encoder", hidden), self._embedding(target_ids)
        for block in self._blocks("decoder"):
            hidden, own, cross = block(
                hidden, encoded, encoder_padding_mask=is_real, return_attention_scores=True
            )
            kinds[1].append(own)
            kinds[2].append(cross)
        return [ops.cast(ops.stack(layers, axis=1), "float32") for layers in kinds]

    def _blocks(self, side: str) -> list[Any]:
        return [self.model.get_layer(f"{side}_{i}") for i in range(self.config["num_layers"])]

    def _normalize(self, side: str, hidden: Tensor) -> Tensor:
        if not self.config["normalize_first"]:
            return hidden
        return self.model.get_layer(f"{side}_norm")(hidden)
