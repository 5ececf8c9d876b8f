"""What a GPU would meet, as far as a CPU can show it."""

import os
import subprocess
import sys
import types
import warnings

import keras
import numpy as np
import pytest

import keras_transformer as kt
from keras_transformer.core import gpus
from keras_transformer.layers import dot_product
from keras_transformer.layers.dropout import Dropout
from tests.helpers import MODEL, ROOT, assert_close, backend_free, gradients_of

on_tensorflow = pytest.mark.only_on("tensorflow")


def test_no_fully_masked_row_reaches_the_kernel(monkeypatch):
    def like_cudnn(query, key, value, mask, scale, is_causal):
        heads = (keras.ops.swapaxes(each, 1, 2) for each in (query, key, value))
        attended, _ = dot_product.plain_attention(*heads, mask, scale)
        is_open = keras.ops.any(mask, axis=-1, keepdims=True)
        return keras.ops.swapaxes(attended * keras.ops.where(is_open, 1.0, np.nan), 1, 2)

    monkeypatch.setattr(keras.ops, "dot_product_attention", like_cudnn)
    *inputs, upstream = np.random.default_rng(0).normal(size=(4, 1, 2, 4, 8)).astype("float32")
    visible = keras.ops.convert_to_tensor(np.outer(*[np.arange(4) < 3] * 2)[None, None])
    fused = gradients_of(lambda *x: dot_product.fused_attention(*x, visible, 1), inputs, upstream)
    plain = gradients_of(
        lambda *x: dot_product.plain_attention(*x, visible, 1)[0], inputs, upstream
    )
    for actual, expected in zip(fused, plain, strict=True):
        assert np.isfinite(actual).all()
        assert_close(actual, expected)


@pytest.mark.only_on("jax")
def test_jax_gets_cudnns_kernel_only_for_its_shapes_and_with_a_sharded_mask(monkeypatch):
    import jax

    shardings = []

    def kernel(query, key, value, mask, **_):
        jax.debug.inspect_array_sharding(mask, callback=shardings.append)
        return query * mask.sum()

    def attend(length, dim, dtype="bfloat16"):
        heads, mask = (
            jax.numpy.ones((2, 1, length, dim), dtype),
            dot_product.Mask(causal=True, window=2),
        )
        shardings.clear()
        jax.jit(lambda x: dot_product.attention(x, x, x, mask, 1.0)[0])(heads)
        return [each.shard_shape((2, 1, length, length))[0] for each in shardings]

    monkeypatch.setattr(keras.ops, "dot_product_attention", kernel)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert [attend(5, 8), attend(4, 12), attend(4, 136), attend(4, 8, "float32")] == [[]] * 4
    with keras.distribution.DataParallel(devices=jax.devices()).scope():
        assert attend(4, 8) == [1]


@on_tensorflow
def test_every_op_of_a_dropout_mask_has_a_gpu_kernel_that_writes_to_the_device():
    import tensorflow as tf
    from tensorflow.python.framework import kernels

    if not tf.test.is_built_with_cuda():
        pytest.skip("this TensorFlow has no GPU kernels to look at")

    def stays_on_device(op, kernel):
        types = {x.name: x.allowed_values.list.type for x in kernel.constraint}
        fits = all(op.get_attr(name).as_datatype_enum in allowed for name, allowed in types.items())
        on_host = op.op_def.output_arg[0].name in kernel.host_memory_arg
        return kernel.device_type in ("GPU", "DEFAULT") and fits and not on_host

    layer = Dropout(0.5)
    graph = (
        tf.function(lambda x: layer(x, training=True)).get_concrete_function(tf.ones((9, 99))).graph
    )
    large = [
        x for x in graph.get_operations() if x.outputs and x.outputs[0].shape.num_elements() == 891
    ]
    assert "Range" in {op.type for op in large}
    for op in large:
        registered = kernels.get_registered_kernels_for_op(op.type).kernel
        assert any(stays_on_device(op, kernel) for kernel in registered), op.name


@on_tensorflow
def test_tensorflow_sees_only_the_gpus_of_devices_and_asks_for_nccl(monkeypatch):
    import tensorflow as tf

    from keras_transformer.training.distribution import start_cluster, tensorflow_cluster

    visible = ["gpu 0", "gpu 1", "gpu 2"]
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda _: list(visible))
    monkeypatch.setattr(tf.config, "set_visible_devices", lambda kept, _: visible.__init__(kept))
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda _: {})
    monkeypatch.setattr(tf.distribute, "MultiWorkerMirroredStrategy", types.SimpleNamespace)
    monkeypatch.setattr(tensorflow_cluster, "_strategy", tensorflow_cluster._strategy.__wrapped__)
    monkeypatch.setattr(tensorflow_cluster, "_place_in_cluster", lambda: (2, 1))
    cluster = start_cluster(2)
    assert (visible, cluster.replicas) == (["gpu 0", "gpu 1"], 4)
    assert cluster.strategy.communication_options.implementation.name == "NCCL"


@backend_free
def test_translating_lets_memory_grow_and_takes_one_gpu(monkeypatch, run_cli):
    monkeypatch.delenv("TF_FORCE_GPU_ALLOW_GROWTH")
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "the user's")
    kt.Translator.load(MODEL)
    assert os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] == "true"
    assert os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] == "the user's"
    counts = []
    monkeypatch.setattr(gpus, "keep_first", lambda count, _: counts.append(count))
    assert run_cli("translate", MODEL, "--engine=keras")[0] == 0 and counts == [1]


@on_tensorflow
def test_the_export_is_checked_without_tf32(translator, tmp_path, monkeypatch):
    import tensorflow as tf

    from keras_transformer.export import saved_model

    is_enabled, seen = tf.config.experimental.tensor_float_32_execution_enabled, []
    monkeypatch.setattr(saved_model, "serving_module", lambda *_: (tf.Module(), {}))
    monkeypatch.setattr(saved_model, "_check", lambda *_: seen.append(is_enabled()))
    translator.export(tmp_path)
    assert seen == [False] and is_enabled()


def test_a_gpu_that_the_backend_cannot_use_gets_the_command_to_mend_that(tmp_path, monkeypatch):
    monkeypatch.setattr(gpus, "_DRIVER", tmp_path)
    backend = keras.backend.backend()
    with warnings.catch_warnings(action="error", category=kt.InputWarning):
        (tmp_path / "0000:01:00.0").mkdir()
        gpus.warn_if_unused(backend)  # The tests hide all GPUs, as a user may.
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
        monkeypatch.delenv("JAX_PLATFORMS", raising=False)
        with pytest.raises(kt.InputWarning, match=f"NVIDIA GPU.* pip install .*{backend}"):
            gpus.warn_if_unused(backend)
        (tmp_path / "0000:01:00.0").rmdir()
        gpus.warn_if_unused(backend)


@pytest.mark.slow
@backend_free
def test_make_test_gpu_fails_without_one():
    command = ["make", "test-gpu", f"PYTHON={sys.executable}"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode and "finds no GPU" in done.stdout + done.stderr
