"""The devices and processes of a run, through each framework's own engine."""

import importlib

from keras_transformer.backend import start_backend
from keras_transformer.training.distribution.cluster import Cluster


def start_cluster(devices: int | None) -> Cluster:
    """Start the backend, and its way of using several devices."""
    module = importlib.import_module(f"{__name__}.{start_backend()}_cluster")
    return module.start(devices)
