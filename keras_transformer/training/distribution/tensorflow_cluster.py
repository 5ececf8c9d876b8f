"""`MirroredStrategy` on one host, and `MultiWorkerMirroredStrategy` from `TF_CONFIG`."""

import contextlib
import functools
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from keras_transformer.data.packing import ModelBatch, model_batch
from keras_transformer.errors import InputError
from keras_transformer.training.distribution import cluster
from keras_transformer.training.distribution.cluster import Cluster, Steps, first_gpus


@dataclass
class TensorFlowCluster(Cluster):
    """Any number of devices. One alone has no strategy."""

    strategy: Any = None

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        """The strategy's scope."""
        return self.strategy.scope() if self.strategy else super().scope()

    def dataset(self, steps: Steps) -> Any:
        """A `tf.data` pipeline with one batch for each local replica in each step."""

        def local_batches() -> Iterator[ModelBatch]:
            for rows in steps():
                ours = np.split(rows, self.workers)[self.worker]
                yield from map(model_batch, np.split(ours, len(self.device_names)))

        def local_dataset(_context: object = None) -> tf.data.Dataset:
            signature = tf.nest.map_structure(tf.TensorSpec.from_tensor, first)
            dataset = tf.data.Dataset.from_generator(local_batches, output_signature=signature)
            return dataset.prefetch(2 * len(self.device_names))

        first = tf.nest.map_structure(tf.constant, next(local_batches()))
        if self.strategy:
            return self.strategy.distribute_datasets_from_function(local_dataset)
        return local_dataset()

    def any_worker(self, flag: bool) -> bool:
        """An all-reduce of the workers' flags."""
        if self.workers == 1:
            return flag
        flags = self.strategy.run(lambda: tf.constant(float(flag)))
        return bool(self.strategy.reduce("SUM", flags, axis=None))


def start(devices: int | None) -> Cluster:
    """The cluster of at most `devices` GPUs or, without one, of so many CPU devices."""
    workers, worker = _place_in_cluster()
    gpus = tf.config.list_physical_devices("GPU")
    if gpus:
        gpus = first_gpus(gpus, devices)
        details = [tf.config.experimental.get_device_details(gpu) for gpu in gpus]
        names = [each.get("device_name", "GPU") for each in details]
        generation = min(each.get("compute_capability", (0, 0))[0] for each in details)
        if workers > 1:
            tf.config.set_visible_devices(gpus, "GPU")
    else:
        names, generation = ["CPU"] * (devices or 1), None
        if len(names) > 1 and workers > 1:
            raise InputError("Under TF_CONFIG each worker has one CPU device. Leave --devices out.")
        _split_cpu(len(names))

    if workers == len(names) == 1:
        return TensorFlowCluster(names, generation)
    strategy = _strategy(workers, "GPU" if gpus else "CPU", len(names))
    engine = "MultiWorkerMirroredStrategy" if workers > 1 else "MirroredStrategy"
    return TensorFlowCluster(names, generation, engine, workers, worker, strategy)


@functools.cache
def _strategy(workers: int, kind: str, devices: int) -> Any:
    """Made once: the all-reduces of two strategies in one process take the same keys, and fail."""
    if workers > 1:
        return tf.distribute.MultiWorkerMirroredStrategy()
    return tf.distribute.MirroredStrategy([f"{kind}:{index}" for index in range(devices)])


def _split_cpu(count: int) -> None:
    if count == 1:
        return
    cpu = tf.config.list_physical_devices("CPU")[0]
    with contextlib.suppress(RuntimeError):
        parts = [tf.config.LogicalDeviceConfiguration()] * count
        tf.config.set_logical_device_configuration(cpu, parts)
    if len(tf.config.list_logical_devices("CPU")) < count:
        raise cluster.devices_already_initialized_error(count)


def _place_in_cluster() -> tuple[int, int]:
    """The number of workers, and ours. A task named chief comes first."""
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        if not config:
            return 1, 0
        tasks = [
            (kind, index)
            for kind in ("chief", "worker")
            for index in range(len(config["cluster"].get(kind, [])))
        ]
        return len(tasks), tasks.index((config["task"]["type"], int(config["task"]["index"])))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"TF_CONFIG is not valid ({error}). Give it the form "
            '{"cluster": {"worker": ["host:port", ...]}, "task": {"type": "worker", "index": 0}}'
        ) from error
