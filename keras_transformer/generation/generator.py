"""Generating tokens with any model that is built from the layers."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from keras_transformer.core.errors import InputError, check_counts
from keras_transformer.generation import compiled
from keras_transformer.generation.blocks import Blocks, Encoded, check_built, layers_of, run_blocks
from keras_transformer.generation.options import GenerationOptions
from keras_transformer.generation.prompts import padded_ids, padding_first
from keras_transformer.generation.search import IMPOSSIBLE, NO_TOKEN, Beams
from keras_transformer.generation.stepper import Sources, Stepper
from keras_transformer.layers.cache import History
from keras_transformer.layers.common import State, Tensor

Progress = tuple[Beams, History]
_MOST_COMPILED_FUNCTIONS = 16


class Generated(NamedTuple):
    """For each prompt, a list over its new tokens, including any end token.

    Within `tf.function` both are tensors of shape `(batch, max_new_tokens)`, padded with 0.
    """

    ids: Any
    log_probs: Any  # The model's log-probabilities, before any rule or temperature is applied.


class Generator:
    """Greedy search, beam search and sampling for a decoder of the user's own.

    The search is compiled on TensorFlow and JAX, and it sees later changes to the weights.

    Args:
        embed: `embed(ids, positions)` gives the first block's input. Both arguments have shape
            `(batch, length)`.
        blocks: The decoder's layers or functions, each called as `block(hidden)` or
            `block(hidden, encoder_sequence)`. If all of them also take `cache`, and pass it on to
            their attention layers, each step runs only the newest token.
        logits: `logits(hidden)` gives the logits for the last block's output.
        padding_id: The id that pads an array of prompts. Pass None if every id is a token.

    Example:
        >>> import keras_transformer as kt
        >>> embedding, block = kt.PositionalEmbedding(100, 16), kt.TransformerDecoder(32, 2)
        >>> _ = block(embedding(ops.array([[2]])))
        >>> generator = Generator(
        ...     lambda ids, positions: embedding(ids, positions=positions),
        ...     [block],
        ...     lambda hidden: embedding(hidden, reverse=True),
        ... )
        >>> [len(ids) for ids in generator.generate([[2, 17], [2]], max_new_tokens=5).ids]
        [5, 5]
    """

    def __init__(
        self,
        embed: Callable[[Tensor, Tensor], Tensor],
        blocks: Blocks,
        logits: Callable[[Tensor], Tensor],
        *,
        padding_id: int | None = 0,
    ) -> None:
        self._embed, self._blocks, self._logits = embed, list(blocks), logits
        self._padding_id = padding_id
        self._weight_ids: list[int] | None = None

    def generate(
        self,
        prompts: Any,
        *,
        max_new_tokens: int,
        padding_mask: Tensor | None = None,
        encoder_sequence: State = None,
        encoder_padding_mask: Tensor | None = None,
        **options: Any,
    ) -> Generated:
        """Continue each prompt. No result depends on the tokens of the other prompts.

        Args:
            prompts: Lists of ids, or an array or a tensor whose rows are padded at the end.
            max_new_tokens: The most tokens to add to a prompt.
            padding_mask: False where `prompts` are padded. By default, a run of `padding_id` at
                the end of a row of an array or a tensor is padding.
            encoder_sequence: What the blocks attend to, with one row for each prompt.
            encoder_padding_mask: False where `encoder_sequence` is padded. The default is the
                implicit Keras mask of `encoder_sequence`.
            **options: The options below.

        Options:
            end_ids: Tokens that end a sequence.
            beam_size, length_penalty: A beam above 1 looks for the sequence with the best
                log P / ((5 + new tokens) / 6) ** length_penalty. The defaults are 1 and 0.6.
            temperature, top_k, top_p: Any of these draws the tokens at random.
            seed: Makes those draws repeatable.
            min_new_tokens: No end token comes before this many other tokens.
            repetition_penalty: Above 1, lowers the score of each token that has already occurred.
            no_repeat_ngram_size: No run of this many tokens occurs twice.
            banned_ids: Tokens that are never generated.
            rules: Functions `rule(ids, logits)` in `keras.ops`, which return new logits. Both
                arguments have a row for each hypothesis. The ids are padded with -1 on the left.
        """
        ids = padded_ids(prompts, padding_mask, padding_id=self._padding_id)
        encoded = Encoded.of(encoder_sequence, encoder_padding_mask)
        return self._generate(ids, encoded, max_new_tokens, GenerationOptions.checked(**options))

    def stream(
        self,
        prompt: Sequence[int],
        *,
        max_new_tokens: int,
        encoder_sequence: State = None,
        encoder_padding_mask: Tensor | None = None,
        **options: Any,
    ) -> Iterator[int]:
        """Yield one prompt's new tokens as they are chosen. The options are those of `generate`."""
        checked = GenerationOptions.checked(**options)
        if checked.beam_size > 1:
            raise InputError("Beam search cannot stream. Use `generate`, or leave out `beam_size`.")
        encoded = Encoded.of(encoder_sequence, encoder_padding_mask)
        advance, progress = self._begin(padded_ids([prompt]), encoded, max_new_tokens, checked)

        def tokens(progress: Progress) -> Iterator[int]:
            is_open = True
            while is_open:
                progress, _ = advance(progress, np.int32(1))
                live, finished = keras.tree.map_structure(ops.convert_to_numpy, progress[0][:2])
                is_open = live.scores[0, 0] > IMPOSSIBLE
                _check_found((live if is_open else finished).scores[:, 0])
                yield int(live.ids[0, 0, -1])

        return tokens(progress)

    # `TargetGenerator` overrides the next three methods.

    def _make_stepper(self, context: State) -> Stepper:
        def decode(ids: Tensor, positions: Tensor, encoded: Encoded, **cache: Any) -> Tensor:
            return run_blocks(self._blocks, self._embed(ids, positions), encoded, **cache)

        check_built(self._blocks)
        stepper = Stepper.checked(decode, self._blocks, context)
        with compiled.eagerly():
            _check_logits(self._logits(stepper.trial_outputs(context)))
        return stepper

    def _encode(self, context: State) -> State:
        return context

    def _check_range(self, token: int, position: int) -> None:
        """Check that `embed` accepts the highest token id and the highest position.

        The check is not compiled, because XLA raises no error for an index that is out of range.
        """
        limits = (
            (token, 0, f"the id {token}. Check the prompts and the vocabulary"),
            (1, position, f"position {position}. Shorten the prompts, or lower max_new_tokens"),
        )
        for *pair, remedy in limits:
            error = None
            try:
                vectors = self._embed(*(ops.full((1, 1), each, "int32") for each in pair))
                if compiled.is_traced(vectors) or ops.all(ops.isfinite(vectors)):
                    continue
            except Exception as caught:  # Each backend has its own error for a bad index.
                error = caught
            raise InputError(f"`embed` fails for {remedy}.") from error

    def _generate(
        self, prompts: Tensor, context: State, max_new_tokens: int, options: GenerationOptions
    ) -> Generated:
        if prompts.shape[0] == 0:
            return Generated([], [])
        advance, progress = self._begin(prompts, context, max_new_tokens, options)
        _, (ids, log_probs, lengths, scores) = advance(progress, np.int32(max_new_tokens))
        if compiled.is_traced(ids):  # A graph cannot raise our error, so NaN marks a failed row.
            log_probs = ops.where(scores[:, None] > IMPOSSIBLE, log_probs, float("nan"))
            return Generated(ids[:, :max_new_tokens], log_probs[:, :max_new_tokens])
        _check_found(ops.convert_to_numpy(scores))
        ids, log_probs, lengths = (
            ops.convert_to_numpy(x).tolist() for x in (ids, log_probs, lengths)
        )
        return Generated(
            *([row[:n] for row, n in zip(x, lengths, strict=True)] for x in (ids, log_probs))
        )

    def _begin(
        self, prompts: Tensor, context: State, max_new_tokens: int, options: GenerationOptions
    ) -> tuple[Callable[..., Any], Progress]:
        """Run the decoder over the prompts, and return `advance` and the search's first state.

        `advance(progress, steps)` continues the search for at most `steps` tokens.
        """
        check_counts(max_new_tokens=max_new_tokens)
        room = compiled.bucket(max_new_tokens)
        fixed, inputs = options.split()
        if options.is_sampling:
            inputs["draws"] = compiled.uniform_draws(ops.shape(prompts)[0], room, options.seed)
        if not compiled.is_traced(prompts):
            lengths = (prompts > NO_TOKEN).sum(axis=1)
            _check_rows(lengths, context)
            with compiled.eagerly():
                self._check_range(int(prompts.max()), int(lengths.max()) + max_new_tokens - 2)
        self._prepare(context)
        start = self._compiled(self._start, beam_size=options.beam_size, room=room)
        sources, progress = start(prompts, context, np.int32(max_new_tokens))
        advance = self._compiled(self._advance, True, options=fixed, room=room)
        return lambda progress, steps: advance(progress, sources, inputs, steps), progress

    def _prepare(self, context: State) -> None:
        """Start afresh at the first call, and whenever the layers gain variables, as with LoRA."""
        layers = [x for part in (self._embed, *self._blocks, self._logits) for x in layers_of(part)]
        ids = [id(weight) for layer in layers for weight in layer.weights]
        if ids != self._weight_ids:
            self._stepper, self._weight_ids = self._make_stepper(context), ids
            self._compiled = functools.lru_cache(_MOST_COMPILED_FUNCTIONS)(compiled.compile_with)

    def _start(
        self, prompts: Tensor, context: State, limit: Tensor, *, beam_size: int, room: int
    ) -> tuple[Sources, Progress]:
        prompts = padding_first(ops.cast(prompts, "int32"))
        sources, history = self._stepper.start(prompts, self._encode(context), beam_size)
        beams = Beams.start(prompts, ops.zeros_like(prompts[:, 0]) + limit, beam_size, room)
        return sources, (beams, history.resized(ops.shape(prompts)[1] + beam_size * room))

    def _advance(
        self,
        progress: Progress,
        sources: Sources,
        inputs: dict[str, Tensor],
        most_steps: Tensor,
        *,
        options: GenerationOptions,
        room: int,
    ) -> tuple[Progress, list[Tensor]]:
        search = options.search(inputs)
        last_step = progress[0].live.lengths[0, 0] + most_steps

        def step(beams: Beams, history: History) -> tuple[Tensor, History]:
            hidden, history = self._stepper.next_token(beams, sources, history)
            logits = self._logits(hidden)
            if (highest := max((*options.end_ids, *options.banned_ids, 0))) >= logits.shape[-1]:
                raise InputError(
                    f"end_ids or banned_ids hold {highest}, but the model has only "
                    f"{logits.shape[-1]} tokens. Use the ids of the model's own vocabulary."
                )
            return logits, history

        def goes_on(beams: Beams, _: History) -> Tensor:
            return ops.logical_and(
                ops.any(search.is_open(beams)), beams.live.lengths[0, 0] < last_step
            )

        beams, history = search.run(step, *progress, goes_on)
        best = beams.finished
        return (beams, history), [
            x[:, 0] for x in (*best.new_tokens(room), best.lengths, best.scores)
        ]


def _check_rows(lengths: np.ndarray, context: State) -> None:
    if not lengths.all():
        raise InputError(f"Prompt {lengths.argmin()} is empty. Give at least a start token.")
    for tensor in keras.tree.flatten(context):
        if tensor is not None and tensor.shape[0] not in (None, len(lengths)):
            raise InputError(
                f"There are {len(lengths)} prompts but {tensor.shape[0]} sources. "
                "Give one prompt for each row of the encoder's output."
            )


def _check_logits(logits: Tensor) -> None:
    """Refuse probabilities. Taken as logits, they would make all tokens about equally likely."""
    if compiled.is_traced(logits):
        return
    values = ops.convert_to_numpy(ops.cast(logits, "float32"))
    # The tolerance allows for a softmax in half precision.
    if (values >= 0).all() and np.allclose(values.sum(axis=-1), 1, atol=0.02):
        raise InputError(
            "`logits` returns probabilities. Leave out its softmax, or return their logarithm."
        )


def _check_found(scores: np.ndarray) -> None:
    if not np.isfinite(scores).all():
        raise InputError(
            f"Prompt {np.isfinite(scores).argmin()} cannot be continued: the rules leave no token, "
            "or the logits are not finite. Relax the rules, or check the model's weights."
        )
