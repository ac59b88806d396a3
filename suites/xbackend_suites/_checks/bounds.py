"""Every bound of the suite. An error is counted in units of eps × scale; none depends on the framework."""

import math

from .._model.dtypes import HALVES, accumulator_eps, eps, limits

# Vector maths libraries promise 4 units in the last place. That is also 8 roundings, all the same way.
VALUE = 4.0
# A derivative takes the forward pass's roundings, and as many again.
GRADIENT = 2 * VALUE
# In eps, what all of a gradient's elements may share: up to four roundings of a factor such as 1/n.
SHARED = 2 / GRADIENT
# A normal statistic strays this many standard errors once in 500 million draws.
STATISTIC = 6.0
# LAPACK's tests accept 30 n eps for a matrix of order n.
LAPACK = 30.0


def vanished(elementwise: bool, dtype: str) -> float:
    """The bound for a gradient that is 0 throughout.

    tanh's 1 − y² is 0 up to half a unit. Any other op accumulates, for a 16-bit float in float32.
    """
    return 0.6 if elementwise else 0.01 if dtype in HALVES else GRADIENT


def precision(dtype: str, terms: float = 1) -> float:
    """One rounding in `dtype`, plus those of a sum of `terms`, which add up as a random walk."""
    return eps(dtype) + accumulator_eps(dtype) * (math.sqrt(max(terms, 1)) - 1)


def lapack_terms(order: int) -> float:
    """The `terms` at which VALUE allows what LAPACK's tests do."""
    return (LAPACK / VALUE * max(order, 1)) ** 2


def underflow(dtype: str) -> float:
    """Hardware may flush subnormals to zero, but for float16's, which are normal in float32."""
    info = limits(dtype)
    return float(info.smallest_subnormal if dtype == "float16" else info.smallest_normal)
