"""The step on torch, alone or as one rank of `DistributedDataParallel`."""

import contextlib
from collections.abc import Iterator
from typing import Any

import keras
import torch

from keras_transformer.core.errors import InputError
from keras_transformer.layers.common import Tensor
from keras_transformer.model.steps import passes
from keras_transformer.model.steps.passes import Batch
from keras_transformer.model.token_model import TokenModel


def train_step(model: TokenModel, data: Any) -> dict[str, Tensor]:
    """One update from the gradients of all micro-batches and replicas."""
    batch, count = Batch.unpack(data), model.step_options.micro_batches
    step_tokens = batch.tokens()
    rank, ranks = 0, 1
    wrapper: Any = getattr(model, "ddp_model", None)
    if torch.distributed.is_initialized():
        if wrapper is None:
            raise InputError("Training under torchrun needs Keras 3.16. Run: pip install -U keras")
        rank, ranks = torch.distributed.get_rank(), torch.distributed.get_world_size()
        torch.distributed.all_reduce(step_tokens)

    model.zero_grad()
    for index in range(count):
        part = batch.micro_batch(index, count)
        seeds = passes.dropout_seeds(model, passes.pass_number(model, index, rank, ranks))
        more_to_come = wrapper is not None and index < count - 1
        with wrapper.no_sync() if more_to_come else contextlib.nullcontext():
            with passes.training_scope(model, seeds), _torch_seeded(seeds):
                logits, loss = passes.forward(model, part, training=True, wrapper=wrapper)
            # DDP takes the mean of the ranks' gradients, and we want their sum.
            share = passes.token_share(part, step_tokens) * ranks
            model.optimizer.scale_loss(loss * share).backward()
        with torch.no_grad():
            passes.update_metrics(model.metrics, part, logits.detach(), loss.detach())

    weights = model.trainable_weights
    with torch.no_grad():
        model.optimizer.apply([weight.value.grad for weight in weights], weights)
    return model.get_metrics_result()


@contextlib.contextmanager
def _torch_seeded(seeds: list[tuple[keras.Variable, Tensor]]) -> Iterator[None]:
    """Seed torch's generator for one pass, because Keras's dropout on torch draws from it.

    On this backend, dropout ignores Keras's seed state.
    """
    if not seeds:
        yield
        return
    state = seeds[0][1]
    with torch.random.fork_rng([state.device] if state.is_cuda else []):
        gpus = torch.cuda.default_generators
        generator = gpus[state.device.index] if state.is_cuda else torch.default_generator
        generator.manual_seed(hash(tuple(state.tolist())))
        yield


def test_step(model: TokenModel, data: Any) -> dict[str, Tensor]:
    """Update the metrics, one micro-batch at a time."""
    batch, count = Batch.unpack(data), model.step_options.micro_batches
    for index in range(count):
        part = batch.micro_batch(index, count)
        passes.update_metrics(model.metrics, part, *passes.forward(model, part, training=False))
    return model.get_metrics_result()
