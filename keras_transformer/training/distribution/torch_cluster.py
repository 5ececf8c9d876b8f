"""`DistributedDataParallel`, with one process for each device, started by `torchrun`."""

import atexit
import datetime
import os

import torch

from keras_transformer.core.errors import InputError, warn
from keras_transformer.training.distribution.cluster import Cluster

# The other ranks wait while the first downloads and prepares the corpus.
_TIMEOUT = datetime.timedelta(hours=24)


class TorchCluster(Cluster):
    """The cluster as seen by one of several `torchrun` processes."""

    def any_worker(self, flag: bool) -> bool:
        """Whether `flag` is true on any rank."""
        device = "cpu" if self.gpu_generation is None else "cuda"
        flags = torch.tensor(float(flag), device=device)
        torch.distributed.all_reduce(flags)
        return bool(flags)


def start(devices: int | None) -> Cluster:
    """This process's device, and its rank if `torchrun` started it."""
    ranks = int(os.environ.get("WORLD_SIZE", "1"))
    local_ranks = int(os.environ.get("LOCAL_WORLD_SIZE", ranks))
    if devices and devices != local_ranks:
        raise InputError(
            f"On torch each device needs a process. For --devices {devices}, start the command "
            f"with: torchrun --nproc-per-node {devices}"
        )
    name, generation = "CPU", None
    if torch.cuda.is_available():
        if ranks > 1:
            torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", "0")))
        elif not devices and torch.cuda.device_count() > 1:
            warn("Only one GPU is in use. For all, start with: torchrun --nproc-per-node gpu")
        name, generation = torch.cuda.get_device_name(), torch.cuda.get_device_capability()[0]
    if ranks == 1:
        return Cluster([name], generation)
    if not torch.distributed.is_initialized():
        transport = "gloo" if generation is None else "nccl"
        torch.distributed.init_process_group(transport, timeout=_TIMEOUT)
        atexit.register(torch.distributed.destroy_process_group)
    rank = torch.distributed.get_rank()
    return TorchCluster([name], generation, "DistributedDataParallel", ranks, rank)
