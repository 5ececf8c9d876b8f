"""The paper's building blocks, in `keras.ops`."""

# Our import hook imports these modules as soon as Keras is imported, to register the layers.
# Importing Keras here, before any of them, avoids an import cycle.
import keras  # noqa: F401
