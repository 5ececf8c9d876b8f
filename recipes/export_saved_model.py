"""Export a trained model for TF Serving: python recipes/export_saved_model.py RUN DEST"""

import sys

from keras_transformer.cli.main import main

if __name__ == "__main__":
    main(["export", "--format", "saved-model", *sys.argv[1:]])
