"""What the layers do otherwise while they are traced for a SavedModel.

The weights will never change, so each is stored in the form in which a step reads it. And the
server runs the graph op by op, so a step takes the ops that cost least to start.
"""

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from keras import ops

from keras_transformer.layers.common import Tensor

# A server holds several copies of each constant, and a graph must stay below 2 GB.
LARGEST_CONSTANT = 2**16
# In wider attention, oneDNN's faster kernels repay their start.
WIDEST_SMALL_MODEL = 128


class _Trace(NamedTuple):
    weights: dict[tuple[int, str], Tensor]
    is_compiled: bool = False


_TRACE: contextvars.ContextVar[_Trace | None] = contextvars.ContextVar("trace", default=None)


@contextlib.contextmanager
def _within(trace: _Trace | None) -> Iterator[None]:
    before = _TRACE.set(trace)
    try:
        yield
    finally:
        _TRACE.reset(before)


def tracing() -> contextlib.AbstractContextManager[None]:
    """The graphs traced within this share one copy of the present weights."""
    return _within(_Trace({}))


def for_xla() -> contextlib.AbstractContextManager[None]:
    """Around a part that XLA will compile."""
    trace = _TRACE.get()
    return _within(trace and trace._replace(is_compiled=True))


def is_tracing() -> bool:
    """Whether the weights are frozen."""
    return _TRACE.get() is not None


def is_for_xla() -> bool:
    """Whether the server will compile what is now traced."""
    trace = _TRACE.get()
    return trace is not None and trace.is_compiled


def runs_op_by_op() -> bool:
    """Whether the server will run what is now traced without compiling it."""
    return is_tracing() and not is_for_xla()


def frozen(layer: object, name: str, arrange: Callable[[], Tensor]) -> Tensor:
    """`arrange()`, a function of the layer's weights alone. For a server it is worked out once."""
    trace, key = _TRACE.get(), (id(layer), name)
    if trace is None:
        return arrange()
    import tensorflow as tf

    if key not in trace.weights:
        with tf.init_scope():
            values = ops.convert_to_numpy(arrange())
            is_large = values.size > LARGEST_CONSTANT
            trace.weights[key] = tf.Variable(values, name=name) if is_large else values
    return tf.convert_to_tensor(trace.weights[key])


# On a CPU, oneDNN takes over transposes, batched or fused products and softmax. It needs longer to
# start one than a small step's work takes, and keeps code for each shape. It leaves these alone.


def swap_axes_by_gathering(tensor: Tensor) -> Tensor:
    """`(batch, n, m, dim)` from `(batch, m, n, dim)`, where only the batch is unknown."""
    import tensorflow as tf

    _, m, n, dim = tensor.shape
    order = np.arange(m * n, dtype="int32").reshape(m, n).T
    return tf.gather(tf.reshape(tensor, (-1, m * n, dim)), order, axis=1)


def small_product(left: Tensor, right: Tensor, transposes: bool = False) -> Tensor:
    """Of two batches of matrices. `transposes` applies to the right one."""
    import tensorflow as tf

    return tf.raw_ops.BatchMatMulV3(x=left, y=right, Tout=left.dtype, adj_y=transposes)


def small_softmax(scores: Tensor) -> Tensor:
    """Over the last axis."""
    return ops.exp(ops.log_softmax(scores))


def small_affine(rows: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
    """`(rows, 1, columns)`. The middle axis keeps the product and the sum from being fused."""
    import tensorflow as tf

    return tf.nn.bias_add(tf.reshape(tf.matmul(rows, kernel), (-1, 1, kernel.shape[1])), bias)
