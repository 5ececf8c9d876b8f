"""A training run: settings, `fit`, checkpoints and logs."""
