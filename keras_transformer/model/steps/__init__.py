"""A training step for each backend, which computes the exact mean loss per token.

Stock Keras averages the mean losses of replicas and batches, which is wrong when they hold
different numbers of tokens. Here each pass (one micro-batch on one replica) is weighted by its
share of the whole step's tokens.
"""
