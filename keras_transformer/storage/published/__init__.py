"""Translation models in Hugging Face's layout, read as our own. Needs no Keras."""
