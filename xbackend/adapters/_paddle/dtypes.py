"""Paddle's dtypes by name."""

import paddle

from ..._dtypes import DTYPES as _NAMES

DTYPES = {name: getattr(paddle, name) for name in _NAMES}
NAMES = {dtype: name for name, dtype in DTYPES.items()}
