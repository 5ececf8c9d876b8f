"""The functional model, and what it is compiled with."""

# Importing Keras imports these modules, to register them. Doing that first avoids a cycle.
import keras  # noqa: F401
