"""`rope` as x × cosines + (x with its halves swapped) × signed sines, from tables that are made once."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np

from ..._ops.attention import frequencies


@lru_cache(maxsize=2)  # a step's layers all turn the same positions
def rope_tables(length: int, half: int, base: float, offset: int) -> tuple[np.ndarray, np.ndarray]:
    positions = np.arange(length, dtype=np.float32) + np.float32(offset)
    angles = np.outer(positions, np.array(frequencies(base, half), np.float32))
    cos, sin = np.cos(angles), np.sin(angles)
    return np.hstack((cos, cos)), np.hstack((-sin, sin))


def has_tables(base: float, offset: Any, interleaved: bool) -> bool:
    return isinstance(offset, int) and not interleaved and 1 <= base < 1e30
