"""`keras.distribution.DataParallel` over the devices of one host."""

import contextlib

import jax
import keras

from keras_transformer.training.distribution import cluster
from keras_transformer.training.distribution.cluster import Cluster, first_gpus


def start(devices: int | None) -> Cluster:
    """A cluster of at most `devices` GPUs or, if there is no GPU, of `devices` CPU devices."""
    if devices and devices > 1:
        with contextlib.suppress(RuntimeError):
            jax.config.update("jax_num_cpu_devices", devices)
    if jax.default_backend() == "cpu":
        chosen, generation = jax.devices()[: devices or 1], None
        if len(chosen) < (devices or 1):
            raise cluster.devices_already_initialized_error(devices)
        names = ["CPU"] * len(chosen)
    else:
        chosen = first_gpus(jax.local_devices(), devices)
        # Other accelerators, such as TPUs, count as generation 8 because they support bfloat16.
        capabilities = [str(getattr(device, "compute_capability", "")) for device in chosen]
        generation = min(int(float(each)) if "." in each else 8 for each in capabilities)
        names = [device.device_kind for device in chosen]
    if len(chosen) == 1:
        return Cluster(names, generation)
    distribution = keras.distribution.DataParallel(devices=chosen)
    return Cluster(names, generation, "DataParallel", strategy=distribution)
