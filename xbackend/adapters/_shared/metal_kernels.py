"""What torch's and MLX's Metal kernels have in common: textbook formulas for the complex functions."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._core.layer import Layer, Repair, Site
from ..._core.op import by_op
from ..._core.replacements import composed
from ..._transforms.gradient_rule import gradient_rule
from .fault_probes import strays

_SAME_NAME = ("sqrt", "exp", "expm1", "log", "log2", "log10", "sin", "cos", "tan", "sinh", "cosh", "tanh")
_IN_NUMPY: dict[str, Any] = by_op(
    {
        **{name: getattr(np, name) for name in _SAME_NAME},
        # NumPy's adds 1 first.
        "log1p": lambda z: np.where(abs(z) < 1e-20, z, np.log1p(z)),
        "asin": np.arcsin,
        "acos": np.arccos,
        "atan": np.arctan,
    }
)
# Where a difference cancels, on a branch cut, and where a square leaves float32's range.
_NEAR = [0.0178 + 0.214j, 0.0192 + 0.0203j, -0.0399 - 0.322j, 4 + 0.01j, complex(0, -2), 1e-25 + 2e-25j]
_FAR = [1e25 + 2e25j]


def _loses_accuracy(site: Site) -> bool:
    is_periodic = site.op.name.startswith(("exp", "sin", "cos", "tan"))
    points = _NEAR if is_periodic else _NEAR + _FAR
    return strays(site, _IN_NUMPY[site.op.name], points)


def complex_functions(device: str) -> list[Layer]:
    """Each function that goes wrong is composed of real ones."""
    return [
        Repair(
            _IN_NUMPY,
            composed,
            ("complex64",),
            (device,),
            probe=_loses_accuracy,
            fault="complex functions overflow, cancel, or take the wrong side of a branch cut",
            case="asin/correctness/complex64/plain",
        ),
        # The formulas are written for their values alone, and the framework's gradients call its kernels.
        Layer((*_IN_NUMPY, "asinh", "acosh", "atanh"), gradient_rule, ("complex64",), (device,)),
    ]
