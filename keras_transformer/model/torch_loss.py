"""The smoothed cross-entropy on torch, with a gradient that needs one tensor of logits' size."""

from typing import Any

import torch


class CrossEntropy(torch.autograd.Function):
    """Takes logits, labels with a last axis of 1, and the smoothing."""

    @staticmethod
    def forward(ctx: Any, logits: torch.Tensor, labels: torch.Tensor, smoothing: float) -> Any:
        """Each token's loss."""
        ctx.save_for_backward(logits, labels)
        ctx.smoothing, log_probs = smoothing, logits.log_softmax(-1)
        losses = -log_probs.gather(-1, labels)[..., 0]
        return (1 - smoothing) * losses - smoothing * log_probs.mean(-1) if smoothing else losses

    @staticmethod
    def backward(ctx: Any, upstream: torch.Tensor) -> Any:
        """The probabilities minus the smoothed target."""
        (logits, labels), upstream = ctx.saved_tensors, upstream[..., None]
        gradient = logits.softmax(-1)
        if gradient.requires_grad:  # A second derivative needs the softmax unchanged.
            gradient = gradient.clone()
        gradient.sub_(ctx.smoothing / logits.shape[-1]).mul_(upstream)
        return gradient.scatter_add_(-1, labels, (ctx.smoothing - 1) * upstream), None, None
