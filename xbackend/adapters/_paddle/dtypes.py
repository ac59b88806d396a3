"""Paddle's dtypes by name."""

import paddle

from ..._core.dtypes import DTYPES as _NAMES
from ..._core.dtypes import WIDE_UNSIGNED

# Paddle has names for the wide unsigned integers, but can't even slice them, and its uint16 is bfloat16.
DTYPES = {name: getattr(paddle, name) for name in _NAMES if name not in WIDE_UNSIGNED}
# By identity: hashing a dtype takes a quarter as long as a small kernel.
NAMES = {id(dtype): name for name, dtype in DTYPES.items()}
