"""Run an export through TensorFlow's C API alone: no Python of TensorFlow's is imported.

Arguments: the version folder, and the input and output tensors. JSON lists of text in and out.
"""

import ctypes
import json
import sys
import sysconfig
from ctypes import byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

TF_STRING, STRING_BYTES = 7, 24
packages = Path(sysconfig.get_path("platlib"))
ctypes.CDLL(str(packages / "tensorflow/libtensorflow_framework.so.2"), ctypes.RTLD_GLOBAL)
library = ctypes.CDLL(str(packages / "tensorflow/libtensorflow_cc.so.2"), ctypes.RTLD_GLOBAL)


class Output(ctypes.Structure):
    _fields_ = (("operation", c_void_p), ("index", c_int))


def call(name, *arguments, returns=c_void_p):
    function = getattr(library, f"TF_{name}")
    function.restype = returns
    result = function(*arguments)
    return c_void_p(result) if returns is c_void_p else result


def checked(name, *arguments):
    result = call(name, *arguments, status)
    assert not call("GetCode", status, returns=c_int), call("Message", status, returns=c_char_p)
    return result


def find(tensor_name):
    name, index = tensor_name.split(":")
    return Output(call("GraphOperationByName", graph, name.encode()), int(index))


def strings_of(tensor):
    start = call("TensorData", tensor).value
    return [c_void_p(start + STRING_BYTES * row) for row in range(len(sentences))]


status, graph = call("NewStatus"), call("NewGraph")
for ops in ("_sentencepiece_tokenizer.so", "_normalize_ops.so"):
    checked("LoadLibrary", bytes(packages / "tensorflow_text/python/ops" / ops))
options, tags = call("NewSessionOptions"), (c_char_p * 1)(b"serve")
session = checked(
    "LoadSessionFromSavedModel", options, None, sys.argv[1].encode(), tags, 1, graph, None
)

sentences = [each.encode() for each in json.load(sys.stdin)]
size = c_size_t(STRING_BYTES * len(sentences))
request, response = (
    call("AllocateTensor", TF_STRING, byref(c_int64(len(sentences))), 1, size),
    c_void_p(),
)
for place, sentence in zip(strings_of(request), sentences, strict=True):
    call("StringInit", place)
    call("StringCopy", place, sentence, c_size_t(len(sentence)))
feeds = (byref(find(sys.argv[2])), byref(request), 1)
fetches = (byref(find(sys.argv[3])), byref(response), 1)
checked("SessionRun", session, None, *feeds, *fetches, None, 0, None)
texts = [
    ctypes.string_at(
        call("StringGetDataPointer", each), call("StringGetSize", each, returns=c_size_t)
    )
    for each in strings_of(response)
]
print(json.dumps([text.decode() for text in texts]))
