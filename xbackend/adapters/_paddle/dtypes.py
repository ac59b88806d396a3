"""Paddle's dtypes by name."""

import paddle

from ..._core.dtypes import DTYPES as _NAMES

DTYPES = {name: getattr(paddle, name) for name in _NAMES}
# By identity: hashing a dtype takes a quarter as long as a small kernel.
NAMES = {id(dtype): name for name, dtype in DTYPES.items()}
