"""The functional model, and what it is compiled with."""

# Keras loads first, as it then imports these modules to register them: none may be half run.
import keras  # noqa: F401
