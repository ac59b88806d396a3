"""torch's dtypes by name."""

import torch

from ..._core.dtypes import DTYPES as _NAMES

DTYPES = {name: getattr(torch, name) for name in _NAMES}
NAMES = {dtype: name for name, dtype in DTYPES.items()}
