"""What the library's tests share."""

import subprocess
import sys

import ml_dtypes
import numpy as np

import xbackend as xb

NAMES = ("torch-cpu", "mlx-cpu", "paddle-cpu")
INTEGERS = ("uint8", "int8", "int16", "int32", "int64")
DTYPES = ("bool", *INTEGERS, "float16", "bfloat16", "float32", "float64", "complex64", "complex128")


def others(b):
    return [xb.get_backend(name) for name in NAMES if name != b.name]


def numpy_dtype(dtype):
    return np.dtype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)


def any_bits(shape, dtype):
    """Random bit patterns, among which are subnormals and NaNs."""
    kind = numpy_dtype(dtype)
    raw = np.random.default_rng(0).integers(0, 256, (*shape, kind.itemsize), dtype=np.uint8)
    return (raw % 2 if dtype == "bool" else raw).view(kind).reshape(shape)


def snapshot(b, nest):
    """`nest` with each tensor or array as a value that compares equal just where the bits do."""

    def frozen(leaf):
        array = b.to_numpy(leaf) if b.is_tensor(leaf) else leaf
        return (
            f"{array.dtype} {array.shape} {array.tobytes().hex()}" if isinstance(array, np.ndarray) else leaf
        )

    return xb.tree_map(frozen, nest)


def _as_complex(x):
    on_host = isinstance(x, (np.ndarray, np.generic, int, float, complex))
    return np.asarray(x if on_host else xb.backend_of(x).to_numpy(x)).astype(complex)


def assert_near(got, expected, rtol=1e-5, atol=1e-6, label=""):
    """Compare the leaves of two nests: numbers, NumPy arrays or any framework's tensors."""
    for x, y in zip(xb.tree_leaves(got), xb.tree_leaves(expected), strict=True):
        x, y = _as_complex(x), _as_complex(y)
        assert x.shape == y.shape, label
        np.testing.assert_allclose(x, y, rtol, atol, err_msg=label)


def run_python(code, **options):
    """What `code` prints in a new process."""
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=600, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
