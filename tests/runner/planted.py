"""Kernels that go wrong only where several conditions meet, and a user's own op."""

import ctypes
import time

import mlx.core as mx
import numpy as np
from scipy.special import expit

import xbackend as xb
from xbackend_suites import Op

right = xb.get_backend("mlx-cpu")


def rms_norm(x, weight=None, eps=1e-6):
    """A fast path that forgets `eps`, for wide rows of narrow floats with no weight."""
    fast = x.dtype == mx.float16 and x.shape[-1] >= 8 and weight is None
    return right.rms_norm(x, weight, 1e-6 if fast else eps)


def relu(x):
    """Right on any one call with a finite cotangent."""
    kept = right.astype(right.greater(x, 0), right.dtype(x))
    return right.custom_vjp(right.relu, lambda primals, out, seed: (right.multiply(seed, kept),))(x)


def crashing(x):
    if x.ndim == 3:
        ctypes.string_at(0)
    return right.negative(x)


def hanging(x):
    if x.dtype == mx.int16:
        time.sleep(600)
    return right.negative(x)


def _kernel_in(mode, **kernels):
    return xb.get_backend(f"mlx-cpu+{mode}").with_ops(name="planted", **kernels)


def _sum_by_batch(x, axis=None, dtype=None, keepdims=False):
    """Right, but in another order for a lone sample."""
    return right.sum(right.flip(x, axis=axis) if x.shape[:1] == (1,) else x, axis=axis, keepdims=keepdims)


forgets_eps = right.with_ops(name="planted", rms_norm=rms_norm)
multiplies_by_zero = right.with_ops(name="planted", relu=relu)
crashes = right.with_ops(name="planted", negative=crashing)
hangs = right.with_ops(name="planted", negative=hanging)
varies_by_batch = _kernel_in("invariant", sum=_sum_by_batch)
has_its_own_bits = _kernel_in("reproducible", exp=right.exp)


def _swiglu(x, gate):
    return x * gate * expit(gate)


def _short_of_a_column(b, x, gate):
    result = b.multiply(x, b.silu(gate))
    return b.where(b.less(b.arange(x.shape[-1]), 64), result, 0) if x.ndim else result


SWIGLU = Op("swiglu", _swiglu, [("bmn", "bmn")], call=lambda b, x, gate: b.multiply(x, b.silu(gate)))
BAD_SWIGLU = Op("swiglu", _swiglu, [("bmn", "bmn")], call=_short_of_a_column, dtypes=["float32"])
MISTYPED = Op("mistyped", lambda x: np.sofmax(x), ["bmn"])
