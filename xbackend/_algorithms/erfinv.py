"""The inverse of the error function, by one polynomial for its whole domain.

An iteration on erf(y) = x can't serve: near ±1, erf rounds away the digits that tell one y from another.
With w = −log(1 − x²) and s = √(w + 2.5²), erfinv(x) / (x s) is a smooth function of t = 1 − 2.5 / s.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._core.op import Tensor
from .float32.real import Real, polynomial

if TYPE_CHECKING:
    from .._backend import Backend

# Chebyshev fits of that function, from x = 0 to the last float below 1, in powers of t − the centre.
_SINGLE_CENTRE, _DOUBLE_CENTRE = 0.25, 0.3125
# fmt: off
_SINGLE_FIT = (
    0.614997415, 1.09758064, -0.64759864, -2.65684335, 8.69758393, 8.32160448, -92.6288592, -7.91843004,
    885.498603, -244.059576, -7269.944, 2737.80885, 43656.5454, -11943.2989, -135240.039,
)
_DOUBLE_FIT = (
    0.6805531749115024, 0.9941161401681915, -0.9415749808896421, -0.5709148744105692, 6.6360925387676035,
    -16.954273242099934, -24.025409496009278, 228.3101223739756, -138.1500715487656, -2048.95077836639,
    3724.3127528857494, 13780.016472438469, -44429.92707557635, -56187.42751616039, 385828.85935248336,
    -169503.14952231923, -2535399.679088476, 6581229.856607814, 10296396.435904562, -84007591.16940232,
    26524376.590796787, 754139585.1974493, -1139108004.7039735, -5157624802.812851, 15238507213.551899,
    25961561483.425583, -146425833406.4374, -79075839583.11086, 1107197747150.1538, -31221868240.430428,
    -6598751092848.794, 1846641219951.3145, 29984684252332.703, -10227277591130.572, -97433718642061.31,
    27856756970879.094, 200935053764187.88, -32523629968418.395, -196905063136118.2,
)
# fmt: on
_ROOT = 2.5
# Only ±1 has a larger w, which is infinite.
_LARGEST_W = 37


def erfinv(b: Backend, x: Tensor) -> Tensor:
    centre, fit = (_DOUBLE_CENTRE, _DOUBLE_FIT) if b.dtype(x) == "float64" else (_SINGLE_CENTRE, _SINGLE_FIT)
    w = b.negative(b.log(b.multiply(b.add(x, 1), b.subtract(1, x))))
    s = b.sqrt(b.add(w, _ROOT**2))
    # This form of t has no terms that cancel, and is 0 at ±1, where s makes the result infinite.
    t = b.divide(b.minimum(w, _LARGEST_W), b.multiply(s, b.add(s, _ROOT)))
    return b.multiply(b.multiply(polynomial(Real(b, t) - centre, fit).tensor, s), x)
