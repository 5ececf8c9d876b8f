"""The step on torch, alone or as one rank of `DistributedDataParallel`."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from keras_transformer.core.errors import InputError
from keras_transformer.layers.common import Tensor
from keras_transformer.model.steps import passes, torch_update
from keras_transformer.model.steps.passes import Batch, Outcome
from keras_transformer.model.token_model import TokenModel


def train_step(model: TokenModel, data: Any) -> dict[str, Tensor]:
    """One update from the gradients of all micro-batches and replicas."""
    batch, count = Batch.unpack(data), model.step_options.micro_batches
    step_tokens = batch.tokens(model)
    rank, ranks = 0, 1
    wrapper: Any = getattr(model, "ddp_model", None)
    if torch.distributed.is_initialized():
        if wrapper is None:
            raise InputError("Training under torchrun needs Keras 3.16. Run: pip install -U keras")
        rank, ranks = torch.distributed.get_rank(), torch.distributed.get_world_size()
        torch.distributed.all_reduce(step_tokens)

    options = model.step_options
    if options.host_seed is None:
        options.host_seed = _read_seed(model)
    *seed, updates = options.host_seed

    model.zero_grad()
    for index in range(count):
        part = batch.micro_batch(index, model)
        number = passes.pass_number(model, index, rank, ranks, updates)
        seeds = passes.dropout_seeds(model, torch.full((), number, device=step_tokens.device))
        more_to_come = wrapper is not None and index < count - 1
        with wrapper.no_sync() if more_to_come else contextlib.nullcontext():
            with passes.training_scope(model, seeds), _torch_seeded(seed, number, step_tokens):
                outcome = passes.forward(model, part, training=True, wrapper=wrapper)
            # DDP takes the mean of the ranks' gradients, and we want their sum.
            share = passes.token_share(model, part, step_tokens) * ranks
            model.optimizer.scale_loss(outcome.loss * share).backward()
        with torch.no_grad():
            passes.update_metrics(model, part, Outcome(*(each.detach() for each in outcome)))

    with torch.no_grad():
        norm, is_applied = torch_update.update(model.optimizer, model.trainable_weights)
        passes.record_gradient_norm(model, norm)
    options.host_seed = [*seed, updates + is_applied]
    return model.get_metrics_result()


def _read_seed(model: TokenModel) -> list[int]:
    """The state of the first seed generator, if there is any, and then the number of updates."""
    variables = [*passes.seed_variables(model)[:1], model.optimizer.iterations]
    return [number for each in variables for number in each.value.reshape(-1).tolist()]


@contextlib.contextmanager
def _torch_seeded(seed: list[int], pass_number: int, on_device: Tensor) -> Iterator[None]:
    """Seed torch's generator for one pass, on the device that holds the tensor `on_device`.

    Keras's dropout on torch draws from that generator, and ignores Keras's seed state.
    """
    if not seed:
        yield
        return
    device = on_device.device
    with torch.random.fork_rng([device] if on_device.is_cuda else []):
        gpus = torch.cuda.default_generators
        generator = gpus[device.index] if on_device.is_cuda else torch.default_generator
        generator.manual_seed(hash((seed[0], seed[1] + pass_number)))
        yield


def test_step(model: TokenModel, data: Any) -> dict[str, Tensor]:
    """Update the metrics, one micro-batch at a time."""
    batch, count = Batch.unpack(data), model.step_options.micro_batches
    for index in range(count):
        part = batch.micro_batch(index, model)
        passes.update_metrics(model, part, passes.forward(model, part, training=False))
    return model.get_metrics_result()
