"""Segments, the syntaxes of placeholders, sentences and the tokenizer. Needs no Keras."""
