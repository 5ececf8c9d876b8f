"""Text processing before and after translation, for any model. Needs no Keras."""
