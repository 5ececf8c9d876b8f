"""Starting workers on loopback, as `torchrun` or a cluster's scheduler would."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time

from tests.helpers import ROOT, free_port


@contextlib.contextmanager
def workers(count, arguments):
    ports = [free_port() for _ in range(count)]
    processes = []
    with tempfile.TemporaryFile("w+") as log:
        for rank in range(count):
            cluster = {"worker": [f"127.0.0.1:{port}" for port in ports]}
            place = {
                "TF_CONFIG": json.dumps(
                    {"cluster": cluster, "task": {"type": "worker", "index": rank}}
                ),
                "MASTER_ADDR": "127.0.0.1",
                "MASTER_PORT": str(ports[0]),
                "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0",
                "WORLD_SIZE": str(count),
                "RANK": str(rank),
                "no_proxy": "127.0.0.1",
            }
            environment = os.environ | (place if count > 1 else {})
            processes.append(
                subprocess.Popen(
                    [sys.executable, *map(str, arguments)],
                    env=environment,
                    cwd=ROOT,
                    stdout=log,
                    stderr=log,
                )
            )
        try:
            yield processes
        finally:
            for process in processes:
                process.kill()
                process.wait()
            log.seek(0)
            print(log.read())


def statuses(processes):
    return [process.wait(timeout=600) for process in processes]


def wait_until(condition, processes):
    deadline = time.monotonic() + 600
    while not condition():
        assert time.monotonic() < deadline and all(each.poll() is None for each in processes)
        time.sleep(0.001)
