"""`python -m keras_transformer`, which is the `keras-transformer` command."""

from keras_transformer.cli.main import main

if __name__ == "__main__":
    main()
