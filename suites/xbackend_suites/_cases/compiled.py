"""Calls under the framework's compiler, which has kernels and rewrites of its own. Each takes seconds."""

from typing import Any

import numpy as np

from .._model.call import Call
from .._model.fills import normal, positive, scaled
from .._model.inputs import Input

_COMMON: dict[str, Any] = {"name": "compiled", "state": "compiled", "profile": "full"}
_ROWS = Input((3, 67))

COMPILED = [
    # Each quotient rounds up to an integer.
    Call("floor_divide", [np.array([2.0, 4, -2]), np.array([0.2, 0.4, -0.2])], **_COMMON),
    Call("remainder", [Input((67,), scaled(normal, 1e6)), Input((67,), positive)], **_COMMON),
    Call("maximum", [np.array([np.nan, 1, -np.inf]), np.array([1, np.nan, 2])], **_COMMON),
    Call("expm1", [Input((67,), scaled(normal, 1e-4))], **_COMMON),
    Call("atanh", [Input((67,), scaled(normal, 1e-4))], **_COMMON),
    Call("acosh", [np.geomspace(1.001, 1e30, 67)], **_COMMON),
    Call("sum", [Input((2, 4100), positive)], {"axis": -1}, dtype="bfloat16", **_COMMON),
    Call("softmax", [_ROWS], dtype="float16", **_COMMON),
    Call("var", [Input((3, 67), scaled(normal, 1, 3000))], {"axis": -1}, **_COMMON),
    Call("silu", [_ROWS], check="gradient", **_COMMON),
    Call("rms_norm", [_ROWS, Input((67,))], check="gradient", dtype="bfloat16", **_COMMON),
]
