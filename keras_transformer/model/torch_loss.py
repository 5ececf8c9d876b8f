"""The smoothed cross-entropy on torch, with a gradient that needs one tensor of logits' size."""

from typing import Any

import torch

from keras_transformer.model.loss import cross_entropy


class CrossEntropy(torch.autograd.Function):
    """Takes logits, int64 labels and the smoothing."""

    @staticmethod
    def forward(ctx: Any, logits: torch.Tensor, labels: torch.Tensor, smoothing: float) -> Any:
        """Each token's loss."""
        ctx.save_for_backward(logits, labels)
        ctx.smoothing = smoothing
        return cross_entropy(labels, logits, smoothing)

    @staticmethod
    def backward(ctx: Any, upstream: torch.Tensor) -> Any:
        """The probabilities minus the smoothed target."""
        (logits, labels), upstream = ctx.saved_tensors, upstream[..., None]
        gradient = logits.softmax(-1)
        if gradient.requires_grad:  # A second derivative needs the softmax unchanged.
            gradient = gradient.clone()
        gradient.sub_(ctx.smoothing / logits.shape[-1]).mul_(upstream)
        gradient.scatter_add_(-1, labels[..., None], (ctx.smoothing - 1) * upstream)
        return gradient, None, None
