"""What replicas cost: a short run with many checkpoints, on one device and on several.

Logical CPU devices share the same cores, so any difference is tracing, compiling and waiting.
"""

import argparse
import subprocess
import sys
import tempfile

from benchmarks import harness


def main() -> None:
    """Print the time of the whole command for each number of devices."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", nargs="+", required=True, metavar="FILE")
    parser.add_argument("--valid", nargs="+", required=True, metavar="FILE")
    parser.add_argument("--source", default="en")
    parser.add_argument("--target", default="de")
    parser.add_argument("--devices", type=int, nargs="+", default=[1, 8])
    options = parser.parse_args()
    harness.print_machine()
    command = [sys.executable, "-m", "keras_transformer", "train", "--preset", "tiny"]
    command += ["--train", *options.train, "--valid", *options.valid]
    command += ["--source", options.source, "--target", options.target]
    command += ["--steps", "40", "--checkpoint-every", "4", "--valid-bleu-sentences", "0"]

    with tempfile.TemporaryDirectory() as folder:

        def run(name: str, *flags: str) -> float:
            whole = [*command, "--cache-dir", folder, "--output", f"{folder}/{name}", *flags]
            return harness.seconds(lambda: subprocess.run(whole, check=True, capture_output=True))

        run("preparation", "--steps", "1")
        times = {count: run(str(count), "--devices", str(count)) for count in options.devices}
    for count, time in times.items():
        ratio = time / times[options.devices[0]]
        harness.print_row(f"{count} devices", {"s": time, "times the first": ratio})


if __name__ == "__main__":
    main()
