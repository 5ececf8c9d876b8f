"""The `keras-transformer` command, which is also `python -m keras_transformer`."""

import sys

from keras_transformer.core.errors import lacking_package


def main() -> None:
    """Run the command, or say which package it lacks after an install without dependencies."""
    try:
        from keras_transformer.cli.main import main as run

        run()
    except ModuleNotFoundError as error:
        print(f"error: {lacking_package('This command', error)}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
