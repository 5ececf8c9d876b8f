"""What is done to real text before and after any model. Needs no Keras."""
