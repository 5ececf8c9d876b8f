"""The paper's building blocks, in `keras.ops`."""

# Keras loads first, as it then imports these modules to register them: none may be half run.
import keras  # noqa: F401
