"""NumPy as a fourth framework: a few ops of its own, and the composed ones by inheritance.

pip install ./examples/numpy_plugin
xbackend run -b numpy --op softmax --dtype float32
"""

from collections.abc import Callable
from typing import Any

import numpy as np

import xbackend as xb


def native(fn: Callable[..., Any]) -> Callable[..., np.ndarray]:
    """A NumPy function that has the standard's signature, as an op."""

    def method(self: xb.Backend, *args: Any, **kwargs: Any) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.asarray(fn(*args, **kwargs))

    return method


class NumpyBackend(xb.Backend):
    framework = "numpy"
    version = np.__version__
    tensor_type = np.ndarray
    dtypes = ("bool", "uint8", "int8", "int16", "int32", "int64", "float32", "float64")

    def from_host(self, array: np.ndarray) -> np.ndarray:
        return array

    astype, stop_gradient = native(np.astype), native(np.asarray)
    reshape, permute_dims = native(np.reshape), native(np.permute_dims)
    broadcast_to, concat = native(np.broadcast_to), native(np.concat)
    add, multiply, divide = native(np.add), native(np.multiply), native(np.divide)
    exp, log, sqrt = native(np.exp), native(np.log), native(np.sqrt)
    equal, less, where = native(np.equal), native(np.less), native(np.where)
    sum, max, matmul = native(np.sum), native(np.max), native(np.matmul)
