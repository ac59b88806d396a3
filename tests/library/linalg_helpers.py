"""Inputs and comparisons for the linear algebra tests."""

import numpy as np
import pytest


def random(*shape, dtype="float64", seed=0):
    rng = np.random.default_rng([seed, *shape])
    values = rng.standard_normal(shape)
    return (values + 1j * rng.standard_normal(shape) if "complex" in dtype else values).astype(dtype)


def adjoint(a):
    return a.conj().swapaxes(-1, -2)


def definite(*shape, dtype="float64"):
    a = random(*shape, dtype=dtype)
    return a @ adjoint(a) + np.eye(shape[-1], dtype=dtype)


def assert_close(b, got, expected, units=200):
    """Equal to within `units` eps of the largest expected element."""
    got, expected = b.to_numpy(got) if b.is_tensor(got) else got, np.asarray(expected)
    assert got.shape == expected.shape
    allowed = units * float(np.finfo(got.dtype).eps) * float(np.abs(expected).max(initial=0) or 1)
    np.testing.assert_allclose(got, expected, rtol=0, atol=allowed)


def central_difference(fn, a, direction, step=1e-5):
    return (fn(a + step * direction) - fn(a - step * direction)) / (2 * step)


def native_gradient(b, fn, x):
    """The gradient of the scalar `fn(x)`, by the framework's own autograd."""
    if b.framework == "mlx":
        return pytest.importorskip("mlx.core").grad(fn)(x)
    if b.framework == "torch":
        fn(x.requires_grad_()).backward()
        return x.grad
    x.stop_gradient = False
    return pytest.importorskip("paddle").grad(fn(x), x)[0]
