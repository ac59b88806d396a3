"""MLX's dtypes by name."""

import mlx.core as mx

from ..._core.dtypes import DTYPES as _NAMES

DTYPES = {name: getattr(mx, "bool_" if name == "bool" else name) for name in _NAMES if name != "complex128"}
NAMES = {dtype: name for name, dtype in DTYPES.items()}
