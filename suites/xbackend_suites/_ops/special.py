"""Special functions, and the reciprocal root."""

import numpy as np
from scipy import special

from .._model.dtypes import FLOATS, Array
from .._model.fills import between
from .._model.inputs import Input, given
from .._model.op import sample
from .shared.common import INF
from .shared.elementwise import floating


def _lgamma(x: Array) -> Array:
    """SciPy's overflows at a subnormal, and gives −inf at −inf."""
    return np.where(abs(x) < 1e-30, -np.log(abs(x)), np.where(np.isinf(x), INF, special.gammaln(x)))


def _lgamma_terms(x: Array) -> Array:
    """Those of Stirling's series after a shift, or of the reflection formula."""
    return 8 + np.where(x < 0, abs(_lgamma(abs(x * 1.0))), 0)


OPS = [
    floating("erf", special.erf, lambda x: 2 / np.sqrt(np.pi) * np.exp(-(x**2)), dtypes=FLOATS),
    floating(
        "erfinv",
        lambda x: np.copysign(special.erfinv(x), x),
        lambda x: np.sqrt(np.pi) / 2 * np.exp(special.erfinv(x) ** 2),
        (between(-0.95, 0.95),),
        {
            "near-one": sample(given([0.99, -0.999, 1 - 2.0**-16, 2.0**-22 - 1]))
            .only("float32", "float64")
            .value_only()
        },
        dtypes=FLOATS,
    ),
    floating(
        "lgamma",
        _lgamma,
        special.digamma,
        (between(0.2, 12),),
        {
            "negative": sample(given([-0.3, -0.75, -1.5, -2.25, -7.5, -12.75])).only(*FLOATS),
            "poles-and-zeros": sample(given([0.0, -1, -2, -64, 1, 2])).only(*FLOATS).value_only(),
            "counts": sample(Input("n", between(20, 3000))).only(*FLOATS),
        },
        dtypes=FLOATS,
        scale="conditioned",
        cancellation=_lgamma_terms,
        slope_cancellation=lambda x: 2 + np.where(x < 0, np.log1p(abs(x)), 0),
    ),
    floating(
        "rsqrt", lambda x: 1 / np.sqrt(x), lambda x: -0.5 / np.sqrt(x) / x, (between(0.2, 4),), dtypes=FLOATS
    ),
]
