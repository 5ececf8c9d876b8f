"""The translation server of `keras-transformer serve`."""
