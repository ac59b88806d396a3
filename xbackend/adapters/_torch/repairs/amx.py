"""What torch's bfloat16 products get wrong with Intel's AMX."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from ...._core.layer import Repair, Site
from ...._core.op import Tensor
from ...._core.replacements import upcast

# A tile holds this many terms of a sum. Where a row ends sooner, the next row's fill it, each times 0.
TILE_DEPTH = 32


def _reads_the_next_row(site: Site) -> bool:
    x = torch.ones(64, TILE_DEPTH + 1, dtype=torch.bfloat16, device="cpu")
    x[1::2] = torch.inf
    return bool(np.isnan(site.b.to_host((x @ torch.ones_like(x).T).float())).any())


def _may_leave_a_tile_unfilled(site: Site, *args: Any) -> bool:
    return site.op.name in ("tensordot", "einsum") or args[0].shape[-1] % TILE_DEPTH > 0


def in_float32_if_nan(site: Site, *args: Any) -> Tensor:
    out = site.inner(*args)
    return upcast(site, *args) if site.b._peek(out.detach().sum().isnan()) else out


ROWS_THAT_LEAK = Repair(
    ("matmul", "bmm", "linear", "tensordot", "einsum"),
    in_float32_if_nan,
    ("bfloat16",),
    ("cpu",),
    probe=_reads_the_next_row,
    when=_may_leave_a_tile_unfilled,
    fault="an inf or a NaN in a row makes NaN of the row before",
    case="bmm/correctness/bfloat16/inf-in-the-next-row",
    varies_by_machine=True,
)
