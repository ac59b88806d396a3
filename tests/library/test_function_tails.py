"""Functions on the last floats of their domains, where one rounding of the input changes the result."""

import numpy as np
import pytest
from scipy import special

import xbackend as xb

KINDS = [
    ("", "float32"),
    ("", "float64"),
    ("+invariant", "float32"),
    ("+invariant", "float64"),
    ("+reproducible", "float32"),
]


@pytest.mark.parametrize(("mode", "dtype"), KINDS)
def test_erfinv_keeps_its_digits_up_to_one(b, mode, dtype):
    b, eps = xb.get_backend(b.name + mode), float(np.finfo(dtype).eps)
    gaps = np.concatenate([np.arange(1, 100) * eps / 2, np.geomspace(eps, 0.999, 2000)])
    x = np.concatenate([1 - gaps, gaps - 1]).astype(dtype)
    tensor, expected = b.asarray(x, dtype=dtype), special.erfinv(x.astype("float64"))
    np.testing.assert_allclose(b.to_numpy(b.erfinv(tensor)), expected, rtol=4 * eps)

    # exp(y²) has 2y² times the relative error of y.
    slope = b.to_numpy(b.backward(lambda x: b.sum(b.erfinv(x)), tensor)[1])
    error = abs(slope / (np.sqrt(np.pi) / 2 * np.exp(expected**2)) - 1)
    assert (error <= 8 * eps * (1 + 2 * expected**2)).all()

    ends = b.erfinv(b.asarray([-1, 1, -1 - eps, 1 + eps, np.inf], dtype=dtype))
    np.testing.assert_array_equal(b.to_numpy(ends), [-np.inf, np.inf, np.nan, np.nan, np.nan])
