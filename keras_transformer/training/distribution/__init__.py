"""The devices and processes of a run, through each framework's own engine."""

import importlib

from keras_transformer.core import gpus
from keras_transformer.core.backend import start_backend
from keras_transformer.training.distribution.cluster import Cluster


def start_cluster(devices: int | None) -> Cluster:
    """Start the backend, and its way of using several devices."""
    backend = start_backend()
    if devices:
        gpus.keep_first(devices, backend)
    cluster = importlib.import_module(f"{__name__}.{backend}_cluster").start(devices)
    if cluster.is_chief:
        gpus.warn_if_unused(backend)
    return cluster
