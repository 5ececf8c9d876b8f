"""`MirroredStrategy` on one host, and `MultiWorkerMirroredStrategy` from `TF_CONFIG`."""

import contextlib
import functools
import json
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from keras_transformer.core.errors import InputError
from keras_transformer.text.packing import ModelBatch, model_batch
from keras_transformer.training.distribution import cluster
from keras_transformer.training.distribution.cluster import Cluster, Steps, first_gpus


class TensorFlowCluster(Cluster):
    """Any number of TensorFlow devices. A single device needs no strategy."""

    def dataset(self, steps: Steps) -> Any:
        """`tf.data` pipelines that give each local replica one batch in each step."""

        def pipeline(replicas: slice) -> tf.data.Dataset:
            def batches() -> Iterator[ModelBatch]:
                for rows in steps():
                    yield from map(model_batch, self._local_rows(rows)[replicas])

            first = tf.nest.map_structure(tf.constant, next(batches()))
            signature = tf.nest.map_structure(tf.TensorSpec.from_tensor, first)
            dataset = tf.data.Dataset.from_generator(batches, output_signature=signature)
            # With autotuning on, closing a pipeline can block for a minute.
            options = tf.data.Options()
            options.autotune.enabled = False
            return dataset.prefetch(2 * len(self.device_names[replicas])).with_options(options)

        if not self.strategy:
            return pipeline(slice(None))
        distribute = self.strategy.distribute_datasets_from_function
        if self.workers > 1:  # This strategy takes only one pipeline for each worker.
            return distribute(lambda _: pipeline(slice(None)))
        # Without these options, TensorFlow adds a prefetching stage for each device, whose
        # autotuning cannot be switched off.
        per_replica = tf.distribute.InputOptions(
            experimental_fetch_to_device=False,
            experimental_replication_mode=tf.distribute.InputReplicationMode.PER_REPLICA,
        )
        return distribute(
            lambda each: pipeline(slice(each.input_pipeline_id, each.input_pipeline_id + 1)),
            per_replica,
        )

    def batch(self, rows: np.ndarray) -> Any:
        """This process's share of one step, divided among its replicas."""
        local = map(model_batch, self._local_rows(rows))
        batches = [tf.nest.map_structure(tf.constant, each) for each in local]
        if not self.strategy:
            return batches[0]
        return self.strategy.experimental_distribute_values_from_function(
            lambda replica: batches[replica.replica_id_in_sync_group % len(batches)]
        )

    def _local_rows(self, rows: np.ndarray) -> list[np.ndarray]:
        ours = np.split(rows, self.workers)[self.worker]
        return np.split(ours, len(self.device_names))

    def any_worker(self, flag: bool) -> bool:
        """Whether `flag` is true on any worker."""
        if self.workers == 1:
            return flag
        flags = self.strategy.run(lambda: tf.constant(float(flag)))
        return bool(self.strategy.reduce("SUM", flags, axis=None))


def start(devices: int | None) -> Cluster:
    """A cluster of at most `devices` GPUs or, if there is no GPU, of `devices` CPU devices."""
    workers, worker = _place_in_cluster()
    gpus = tf.config.get_visible_devices("GPU")
    if gpus:
        gpus = first_gpus(gpus, devices)
        details = [tf.config.experimental.get_device_details(gpu) for gpu in gpus]
        names = [each.get("device_name", "GPU") for each in details]
        generation = min(each.get("compute_capability", (0, 0))[0] for each in details)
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
    """The strategy is cached, as the all-reduces of two strategies in one process collide."""
    if workers > 1:
        # Ask for NCCL, because TensorFlow may otherwise sum the GPUs' gradients over gRPC.
        all_reduce = tf.distribute.experimental.CommunicationImplementation[
            "NCCL" if kind == "GPU" else "AUTO"
        ]
        options = tf.distribute.experimental.CommunicationOptions(implementation=all_reduce)
        return tf.distribute.MultiWorkerMirroredStrategy(communication_options=options)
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
    """The number of workers, and this process's index among them. The chief has index 0."""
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
