"""Export a trained model for TF Serving: `python recipes/export_saved_model.py RUN DEST`.

This is `keras-transformer export`, with its flags. In a program of your own, write:

    kt.Translator.load(RUN).export(DEST, format="saved-model")
"""

import runpy
import sys

if __name__ == "__main__":
    sys.argv[1:1] = ["export", "--format", "saved-model"]
    runpy.run_module("keras_transformer", run_name="__main__")
