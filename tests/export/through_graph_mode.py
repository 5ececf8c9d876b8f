"""Run an export as the server does, in an environment without this package.

Arguments: the version folder. Reads a JSON list of sentences, and writes what it found as JSON.
"""

import importlib.util
import json
import sys
from pathlib import Path

import tensorflow as tf
import tensorflow_text  # noqa: F401  Registers the ops that the server links.
from google.protobuf import (
    descriptor_pb2,
    descriptor_pool,
    message_factory,
    text_format,
    wrappers_pb2,
)
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog


def batching_parameters():
    """tensorflow-serving-api leaves this message out, so these are the server's names and types."""
    counts = "max_batch_size batch_timeout_micros max_enqueued_batches num_batch_threads".split()
    kinds = dict.fromkeys([*counts, "max_execution_batch_size"], "Int64")
    file = descriptor_pb2.FileDescriptorProto(name="b", dependency=[wrappers_pb2.DESCRIPTOR.name])
    fields = file.message_type.add(name="BatchingParameters").field
    for name, kind in (kinds | {"enable_large_batch_splitting": "Bool"}).items():
        fields.add(name=name, number=len(fields) + 1, type_name=f".google.protobuf.{kind}Value")
    pool = descriptor_pool.Default()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("BatchingParameters"))()


assert not importlib.util.find_spec("keras_transformer")
folder = Path(sys.argv[1])
records = tf.data.TFRecordDataset(str(folder / "assets.extra/tf_serving_warmup_requests"))
requests = [PredictionLog.FromString(each.numpy()).predict_log.request for each in records]
batching = text_format.Parse((folder / "batching_params.pbtxt").read_text(), batching_parameters())

with tf.compat.v1.Session(graph=tf.Graph()) as session:
    signatures = tf.compat.v1.saved_model.load(session, ["serve"], str(folder)).signature_def

    def run(name, inputs):
        assert set(inputs) == set(signatures[name].inputs)
        feeds = {signatures[name].inputs[key].name: value for key, value in inputs.items()}
        return session.run(
            {key: each.name for key, each in signatures[name].outputs.items()}, feeds
        )

    warm_up = {}
    for request in requests:
        inputs = {key: tf.make_ndarray(tensor) for key, tensor in request.inputs.items()}
        name = request.model_spec.signature_name
        warm_up[name] = sorted({each.decode() for each in run(name, inputs)["status"]})
    translations = run("serving_default", {"text": json.load(sys.stdin)})["translation"]

default = signatures["serving_default"]
found = {
    "version": tf.__version__,
    "translations": [each.decode() for each in translations],
    "warm_up": warm_up,
    "max_batch_size": batching.max_batch_size.value,
    "tensors": [default.inputs["text"].name, default.outputs["translation"].name],
}
print(json.dumps(found))
