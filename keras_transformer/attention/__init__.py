"""Where a model looks while it translates. Needs no Keras."""
