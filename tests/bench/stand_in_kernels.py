"""Stands in for metal-linalg, and holds backends whose kernels misbehave. Workers import it by name."""

import os
import runpy
import sys
import time
from pathlib import Path

import torch

import xbackend as xb

EXAMPLE = Path(__file__).parents[2] / "examples" / "metal_linalg_backend.py"
calls = []


def _kernel(op, **options):
    def kernel(x):  # As metal-linalg's: no options, a plain tuple, and float32 whatever comes in.
        calls.append(op)
        result = getattr(torch.linalg, op)(x.float(), **options)
        return tuple(result) if isinstance(result, tuple) else result

    return kernel


qr, svdvals, eigh, eigvalsh = map(_kernel, ("qr", "svdvals", "eigh", "eigvalsh"))
svd = _kernel("svd", full_matrices=False)


def _raises(x, **options):
    raise RuntimeError("no such luck")


base = xb.get_backend("torch-cpu")
metal = runpy.run_path(str(EXAMPLE))["with_kernels"](base, sys.modules[__name__])
broken = base.with_ops(
    name="broken",
    qr=lambda x, **options: (x, x),
    svd=_raises,
    eigvalsh=lambda x, **options: os._exit(0),
    svdvals=lambda x, **options: time.sleep(600),
)
