"""Calls that are reported, or suspected, to end the process on MPS. None of this has run on a Mac.

No probe can look for an abort, and it depends on macOS as much as on torch, so every release gets these.
"""

from __future__ import annotations

from typing import Any

from ...._core.layer import Repair, Site
from ...._core.op import Tensor
from ...._core.replacements import argument, composed, has_empty_operand, is_tracked, upcast
from ...._ops.convolution import CONVOLUTIONS
from .mps_host import MPS


def _with_dense_weight(site: Site, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return site.inner(x, weight.contiguous(), bias)


def _with_dense_input(site: Site, x: Tensor, *options: Any) -> Tensor:
    return site.inner(x.contiguous(), *options)


ABORTS = [
    Repair(
        "linear",
        _with_dense_weight,
        ("bfloat16",),
        MPS,
        fault="a transposed weight aborts the process on macOS 27 (pytorch#197796)",
        case="linear/correctness/bfloat16/transposed-weight",
    ),
    Repair(
        "linear",
        composed,
        devices=MPS,
        when=has_empty_operand,
        fault="a weight with no columns aborts the process (pytorch#190050)",
        case="linear/correctness/float32/k=0",
    ),
    Repair(
        CONVOLUTIONS,
        upcast,
        ("float16",),
        MPS,
        when=is_tracked,
        fault="the gradient is suspected to abort the process",
        case="conv2d/gradient/float16/plain",
    ),
    Repair(
        ("softmax", "log_softmax"),
        _with_dense_input,
        devices=MPS,
        when=argument("x", "is a view", lambda x: not x.is_contiguous()),
        fault="some views are suspected to abort the process (pytorch#175190)",
        case="softmax/correctness/float32/rotated",
    ),
]
