"""Choosing tokens one by one, for any model that is built from the layers."""

# Our import hook imports these modules as soon as Keras is imported, to register the model.
# Importing Keras here, before any of them, avoids an import cycle.
import keras  # noqa: F401
