"""The standard's results at infinities, NaN and complex zeros, where the ops' contracts are others."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core.dtypes import COMPLEXES, FLOATS
from .._core.op import Kernel, Tensor, by_op

if TYPE_CHECKING:
    from .._backend import Backend


def _floor_divide(b: Backend, x1: Any, x2: Any) -> Tensor:
    """The op follows Python, in which 1 // −inf is −1 and inf // 1 is NaN."""
    out = b.floor_divide(x1, x2)
    if b.dtype(out) not in FLOATS:
        return out
    is_infinite = b.logical_or(*[b.isinf(b.asarray(x)) for x in (x1, x2)])
    return b.where(is_infinite, b.stop_gradient(b.divide(x1, x2)), out)


def _shifted(z: np.ndarray, by: float) -> np.ndarray:
    """An addition would lose the sign of an imaginary zero."""
    z = np.array(z)
    z.real += by
    return z


def _sign(b: Backend, x: Tensor) -> Tensor:
    """The op leaves open which zero it gives."""
    return b.add(b.sign(x), False)


def _tanh(z: np.ndarray) -> np.ndarray:
    out = np.array(np.tanh(z))
    out.imag = np.where(np.isinf(z.real), np.copysign(0, z.imag), out.imag)
    return out


def _like_c99(name: str, exact: Kernel, b: Backend, x: Tensor) -> Tensor:
    """The standard's complex special cases are C99's, which NumPy follows and no framework does."""
    out = getattr(b, name)(x)
    values = b._peek(x) if b.dtype(x) in COMPLEXES else None
    if values is None or not (is_special := ~np.isfinite(values) | (values == 0)).any():
        return out
    with np.errstate(all="ignore"):
        special, results = b.asarray(is_special), b.asarray(exact(values), b.dtype(out))
    return b.custom_vjp(lambda out: b.where(special, results, out), lambda primals, _, seed: (seed,))(out)


_COMPLEX_FUNCTIONS: dict[str, Kernel] = {
    **{
        name: getattr(np, name) for name in ("abs", "exp", "log", "sqrt", "sin", "cos", "tan", "sinh", "cosh")
    },
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    # NumPy's own forms of these depart from the standard.
    "tanh": _tanh,
    "expm1": lambda z: _shifted(np.exp(z), -1),
    "log1p": lambda z: np.log(_shifted(z, 1)),
}
# Each takes the backend, and then the op's arguments.
_OWN_FORMS: dict[str, Kernel] = by_op(
    {
        "floor_divide": _floor_divide,
        "sign": _sign,
        **{name: partial(_like_c99, name, exact) for name, exact in _COMPLEX_FUNCTIONS.items()},
    }
)


def standard_op(b: Backend, name: str) -> Kernel:
    return partial(_OWN_FORMS[name], b) if name in _OWN_FORMS else getattr(b, name)
