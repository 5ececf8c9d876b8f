"""Each file format once, whether it is read as a document, a corpus or a glossary."""
