"""The warm-up requests and batching parameters that TF Serving reads beside a model."""

from pathlib import Path

import tensorflow as tf

from keras_transformer.decoding.options import BATCH_SIZE

# With splitting, `max_batch_size` is the most rows in one request.
_BATCHING = f"""\
max_batch_size {{ value: 1024 }}
batch_timeout_micros {{ value: 2000 }}
max_enqueued_batches {{ value: 100 }}
enable_large_batch_splitting {{ value: true }}
max_execution_batch_size {{ value: {BATCH_SIZE} }}
"""


def write_server_files(model: Path, requests: list[list[str]]) -> None:
    """Add both to a version's folder. The warm-up searches each request, and scores the first."""
    (model / "batching_params.pbtxt").write_text(_BATCHING)
    folder = model / "assets.extra"
    folder.mkdir()
    with tf.io.TFRecordWriter(str(folder / "tf_serving_warmup_requests")) as writer:
        for request in requests:
            writer.write(_prediction_log("serving_default", text=request))
            writer.write(_prediction_log("n_best", text=request))
        writer.write(_prediction_log("score", source=requests[0], target=requests[0]))


def _prediction_log(signature: str, **inputs: list[str]) -> bytes:
    """PredictionLog{predict_log{request{model_spec{signature_name}, inputs}}}, by field number.

    tensorflow-serving-api has these messages, but would hold users to the server's TensorFlow.
    """
    request = _field(1, _field(3, signature.encode()))
    for name, strings in inputs.items():
        tensor = tf.make_tensor_proto(strings, tf.string).SerializeToString()
        request += _field(2, _field(1, name.encode()) + _field(2, tensor))
    return _field(6, _field(1, request))


def _field(number: int, content: bytes) -> bytes:
    """A length-delimited protobuf field."""
    head, size = [number << 3 | 2], len(content)
    while size >= 0x80:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*head, size]) + content
