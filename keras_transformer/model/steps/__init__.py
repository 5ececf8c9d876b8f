"""One training step for each backend, all exact for a loss per token.

Stock Keras averages the mean losses of replicas and batches, which is wrong when they hold
different numbers of tokens. Here each pass weighs in with its share of the whole step's tokens.
"""
