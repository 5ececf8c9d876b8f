"""Attention weights as word alignments, pages and pictures. Needs no Keras."""
