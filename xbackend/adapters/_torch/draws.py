"""Random draws as operators, which torch.compile calls whole: it can't trace NumPy's generators."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from ..._core.op import Tensor
from ..._ops.random import hash_keys, host_draws
from .dtypes import DTYPES


def host_tensor(array: np.ndarray) -> Tensor:
    """A CPU tensor on the memory of `array`."""
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def _shape_only(kind: str, shape: Any, words: Any, bounds: Any, dtype: str) -> Tensor:
    return torch.empty(shape, dtype=DTYPES[dtype], device="cpu")


# Symbolic lengths and seeds let one compiled graph serve every step.
draw = torch.library.custom_op(
    "xbackend::draw",
    lambda *args: host_tensor(host_draws(*args)),
    mutates_args=(),
    schema="(str kind, SymInt[] shape, SymInt[] words, Scalar[] bounds, str dtype) -> Tensor",
)
draw.register_fake(_shape_only)

# With a symbolic seed, the keys' expression doubles with each round, and Inductor hangs on it.
keys = torch.library.custom_op(
    "xbackend::keys",
    lambda words: torch.tensor(hash_keys(words), device="cpu"),
    mutates_args=(),
    schema="(SymInt[] words) -> Tensor",
)
keys.register_fake(lambda words: torch.empty(2, dtype=torch.int64, device="cpu"))
