"""metal-linalg's kernels as backends, for the benchmark and the suite. They exist only for Macs.

    pip install metal-linalg-torch
    xbackend bench linalg -b torch-cpu -b torch-mps -b examples.metal_linalg_backend:on_torch

With `pip install metal-linalg`, `examples.metal_linalg_backend:on_mlx` does the same for MLX.
This has run only against a stand-in for those packages, never on a Mac.
"""

import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

import xbackend as xb

_PACKAGES = {"on_torch": ("torch-mps", "metal_linalg_torch"), "on_mlx": ("mlx-gpu", "metal_linalg")}


def with_kernels(base: xb.Backend, kernels: ModuleType) -> xb.Backend:
    """`base`, with the five factorizations that `bench linalg` times taken from `kernels`."""

    def replacing(op: str, **covered: Any) -> Callable[..., Any]:
        kernel, stock = getattr(kernels, op), getattr(base, op)
        defaults = {"full_matrices": True, "mode": "reduced"}

        def call(x: Any, **options: Any) -> Any:
            # The kernels turn other real dtypes into float32 in silence, and have no complete QR or full SVD.
            asked = defaults | options
            if base.dtype(x) == "float32" and all(asked[name] == value for name, value in covered.items()):
                return kernel(x)
            return stock(x, **options)

        return call

    return base.with_ops(
        name=f"metal-linalg-{base.framework}",
        qr=replacing("qr", mode="reduced"),
        svd=replacing("svd", full_matrices=False),
        svdvals=replacing("svdvals"),
        eigh=replacing("eigh"),
        eigvalsh=replacing("eigvalsh"),
    )


def __getattr__(name: str) -> xb.Backend:
    # Each backend is made when it is asked for, so that either package is enough.
    if name not in _PACKAGES:
        raise AttributeError(name)
    backend, package = _PACKAGES[name]
    return with_kernels(xb.get_backend(backend), importlib.import_module(package))
