"""One update of a user's own `fit`. As a script: the same, in one of several processes."""

import contextlib
import os
import sys

import keras
import numpy as np

import keras_transformer as kt
from keras_transformer.training.distribution import start_cluster
from tests.helpers import flat_weights, padded_batch, random_sentences, small_model

# The first half of the rows has 18 target tokens, and the second 4.
INPUTS, LABELS = padded_batch(random_sentences([4, 2, 5, 3]), random_sentences([10, 8, 2, 2], 1))
CLIPPING = {"none": {}, "global": {"global_clipnorm": 0.05}, "each": {"clipnorm": 0.01}}


def two_replicas():
    """A scope of two devices. torch needs a process for each, so there it is one."""
    if keras.backend.backend() == "jax":
        return keras.distribution.DataParallel(devices=keras.distribution.list_devices()).scope()
    if keras.backend.backend() == "torch":
        return contextlib.nullcontext()
    return start_cluster(2).strategy.scope()  # A stock MirroredStrategy. A process may have one.


class BatchLogs(keras.callbacks.Callback):
    def on_train_batch_end(self, batch, logs=None):
        self.logs = logs


def one_update(clipping="none", scope=contextlib.nullcontext, data=None, **compile_options):
    """The change of the weights, then the loss and perplexity of batch, epoch and evaluation."""
    data = data or {"x": INPUTS, "y": LABELS, "batch_size": 4}
    with scope():
        model = small_model()
        optimizer = keras.optimizers.SGD(1.0, **CLIPPING[clipping])
        model.compile(optimizer, kt.TranslationLoss(), metrics=[kt.Perplexity()], **compile_options)
        start, batch = flat_weights(model), BatchLogs()
        epoch = model.fit(**data, shuffle=False, verbose=0, callbacks=[batch]).history
        evaluated = model.evaluate(**data, verbose=0, return_dict=True)
    logs = [np.ravel(each[name])[0] for each in (batch.logs, epoch, evaluated) for name in epoch]
    return flat_weights(model) - start, np.array(logs)


if __name__ == "__main__":
    if keras.backend.backend() == "torch":
        import torch

        torch.distributed.init_process_group("gloo")
        rank, scope = torch.distributed.get_rank(), contextlib.nullcontext
        rows = slice(2 * rank, 2 * rank + 2)
        data = {"x": {name: ids[rows] for name, ids in INPUTS.items()}, "y": LABELS[rows]}
    else:
        import tensorflow as tf

        strategy = tf.distribute.MultiWorkerMirroredStrategy()
        rank, scope = int(os.environ["RANK"]), strategy.scope
        data = {"x": tf.data.Dataset.from_tensors((INPUTS, LABELS))}
    results = {}
    for clipping, micro_batches in (("none", 1), ("global", 2)):
        update, logs = one_update(clipping, scope, data, micro_batches=micro_batches)
        results |= {f"{clipping} update": update, f"{clipping} logs": logs}
    np.savez(f"{sys.argv[1]}/{rank}.npz", **results)
