"""The warm-up requests and batching parameters that TF Serving reads beside a model."""

from pathlib import Path

import tensorflow as tf
from google.protobuf import message_factory, text_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from keras_transformer.engines.search_options import BATCH_SIZE

# The server splits large batches, so `max_batch_size` only limits the rows in one request.
_BATCHING = f"""\
max_batch_size {{ value: 1024 }}
batch_timeout_micros {{ value: 2000 }}
max_enqueued_batches {{ value: 100 }}
enable_large_batch_splitting {{ value: true }}
max_execution_batch_size {{ value: {BATCH_SIZE} }}
"""

# These are the fields of TF Serving's PredictionLog that a warm-up request needs. The package
# tensorflow-serving-api defines them too, but installing it can make pip upgrade TensorFlow.
_SCHEMA = """name: "warm_up.proto"
message_type { name: "Log" field { name: "predict_log" number: 6 type_name: "PredictLog" } }
message_type { name: "PredictLog" field { name: "request" number: 1 type_name: "Request" } }
message_type { name: "Request" field { name: "model_spec" number: 1 type_name: "ModelSpec" }
               field { name: "inputs" number: 2 type_name: "Input" label: LABEL_REPEATED } }
message_type { name: "ModelSpec" field { name: "signature_name" number: 3 type: TYPE_STRING } }
message_type { name: "Input" field { name: "key" number: 1 type: TYPE_STRING }
               field { name: "value" number: 2 type: TYPE_BYTES } }
"""
_MESSAGES = message_factory.GetMessages([text_format.Parse(_SCHEMA, FileDescriptorProto())])


def write_server_files(model: Path, requests: list[list[str]]) -> None:
    """Write both files into `model`. The warm-up translates each request and scores the first."""
    (model / "batching_params.pbtxt").write_text(_BATCHING)
    folder = model / "assets.extra"
    folder.mkdir()
    with tf.io.TFRecordWriter(str(folder / "tf_serving_warmup_requests")) as writer:
        for request in requests:
            writer.write(_prediction_log("serving_default", text=request))
            writer.write(_prediction_log("n_best", text=request))
        writer.write(_prediction_log("score", source=requests[0], target=requests[0]))


def _prediction_log(signature: str, **inputs: list[str]) -> bytes:
    """Serialize one call of a signature as a record of the warm-up file."""
    tensors = {name: tf.make_tensor_proto(strings, tf.string) for name, strings in inputs.items()}
    entries = [{"key": name, "value": each.SerializeToString()} for name, each in tensors.items()]
    request = {"model_spec": {"signature_name": signature}, "inputs": entries}
    return _MESSAGES["Log"](predict_log={"request": request}).SerializeToString()
