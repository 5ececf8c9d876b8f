"""Compiling a function that reads a model's weights, and feeding it few distinct shapes."""

import collections
import contextlib
import functools
import threading
from collections.abc import Callable
from typing import Any

import keras

from keras_transformer.layers.common import State, Tensor

_BACKEND = keras.backend.backend()
_SHORTEST_BUCKET = 16
CALLS_BEFORE_TRACING = 30  # On torch, tracing a step costs about as much as 30 runs of it.
Function = Callable[..., Any]
# torch's tracer changes state that all threads share, so no other thread may run a model beside it.
_TORCH_LOCK = threading.RLock()


def compile_with(
    function: Function, consumes_first: bool = False, is_step: bool = False, **fixed: Any
) -> Function:
    """Compile a function of nested tensors, with `fixed` as its other arguments.

    The compiled function always sees the present values of the weights. With `consumes_first`, its
    results may reuse the memory of its first argument. On torch nothing is compiled, but with
    `is_step` the function is traced and replayed. Set that only for a function that runs once for
    each token, and has no loop or branch.
    """
    function = functools.partial(function, **fixed)
    if _BACKEND == "jax":
        return _on_jax(function, consumes_first)
    if _BACKEND == "torch":
        return _on_torch(_traced_once_frequent(function) if is_step else function)
    return _on_tensorflow(function)


def _on_jax(function: Function, consumes_first: bool) -> Function:
    import jax

    # The weights must be arguments, or XLA would copy their values into the code. A first trace
    # finds out which ones the function reads, because a user's function does not list them.
    variables: dict[int, keras.Variable] = {}

    class Recorder(keras.StatelessScope):
        def get_current_value(self, variable: keras.Variable) -> None:
            self.read[id(variable)] = variable

    def pure(values: list[Any], *arrays: Any) -> Any:
        with keras.StatelessScope(list(zip(variables.values(), values, strict=True))):
            return function(*arrays)

    jitted, lock = jax.jit(pure, donate_argnums=(1,) if consumes_first else ()), threading.Lock()

    def run(*arrays: Any) -> Any:
        with lock:
            if not variables:
                with Recorder() as recorder:
                    recorder.read = {}
                    jax.eval_shape(function, *arrays)
                variables.update(recorder.read)
        return jitted([variable.value for variable in variables.values()], *arrays)

    return run


def _on_tensorflow(function: Function) -> Function:
    import tensorflow as tf

    jitted = tf.function(function, jit_compile=True, autograph=False)
    # Within a user's `tf.function` the ops stay plain, so that a server without XLA can run them.
    return lambda *arrays: (function if tf.inside_function() else jitted)(*_as_tensors(arrays))


def _on_torch(function: Function) -> Function:
    import torch

    def run(*arrays: Any) -> Any:
        with _TORCH_LOCK, torch.no_grad():
            return function(*_as_tensors(arrays))

    return run


def _traced_once_frequent(function: Function) -> Function:
    """Replaying a trace of torch's ops skips the Python code of Keras around each of them."""
    calls: collections.Counter[object] = collections.Counter()
    traces = {}

    def run(*arguments: Any) -> Any:
        shapes = tuple(each.shape for each in keras.tree.flatten(arguments))
        calls[shapes] += 1
        if calls[shapes] == CALLS_BEFORE_TRACING:
            from torch.fx.experimental.proxy_tensor import make_fx

            traces[shapes] = make_fx(lambda given: function(*given))(arguments)
        return traces[shapes](arguments) if shapes in traces else function(*arguments)

    return run


def map_tensors(function: Function, *structures: State) -> State:
    """`keras.tree.map_structure`, except that None stays None."""
    return keras.tree.map_structure(
        lambda first, *rest: None if first is None else function(first, *rest), *structures
    )


def _as_tensors(arrays: State) -> State:
    return map_tensors(keras.ops.convert_to_tensor, arrays)


def is_traced(value: Any) -> bool:
    """Whether `value` is a tensor of a graph that is being traced, and so has no numbers yet."""
    if _BACKEND == "jax":
        import jax

        return isinstance(value, jax.core.Tracer)
    if _BACKEND == "tensorflow":
        import tensorflow as tf

        return tf.is_symbolic_tensor(value)
    return False


def eagerly() -> contextlib.AbstractContextManager[Any]:
    """A context in which ops run at once, even while a graph is being traced."""
    if _BACKEND == "jax":
        import jax

        return jax.ensure_compile_time_eval()
    if _BACKEND == "tensorflow":
        import tensorflow as tf

        return tf.init_scope()
    import torch

    return torch.no_grad()


def uniform_draws(rows: Tensor | int, steps: int, seed: int | None) -> Tensor:
    """`(rows, steps)` random numbers in [0, 1). Without a seed, they differ on every run."""
    if seed is None and _BACKEND == "tensorflow":
        import tensorflow as tf

        # Keras's global seed is a variable, which the user's SavedModel would not hold.
        return tf.random.uniform((rows, steps))
    return keras.random.uniform((rows, steps), dtype="float32", seed=seed)


def bucket(size: int) -> int:
    """The power of two to pad an axis to, because each new shape has to be compiled."""
    return max(_SHORTEST_BUCKET, 1 << (int(size) - 1).bit_length())
