"""From text files to packed rows of ids. Nothing here needs Keras."""
