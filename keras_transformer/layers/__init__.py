"""The paper's building blocks, in `keras.ops`."""

# Importing Keras imports these modules, to register them. Doing that first avoids a cycle.
import keras  # noqa: F401
