"""Probes for faults that a GPU's kernels may or may not have."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..._core.dtypes import COMPLEXES, NUMPY
from ..._core.errors import Unsupported
from ..._core.layer import Site
from ..._core.nests import tree_leaves
from ..._core.op import Kernel
from .missing_kernels import example_arguments

# Long enough for a vector loop, and for several blocks of threads.
LENGTHS = (7, 5000)


def misses(site: Site, expected: Any, x: Any, *rest: Any) -> bool:
    """Whether the kernel below, on the values `x` and the arguments `rest`, is far from `expected`."""
    b = site.b
    out = b.to_host(site.inner(b.from_host(np.array(x).astype(NUMPY[site.dtype])), *rest)).astype(float)
    is_index = np.asarray(expected).dtype.kind == "i"
    return not np.allclose(out, expected, rtol=0 if is_index else 0.02, atol=0, equal_nan=True)


def strays(site: Site, reference: Kernel, *operands: Any) -> bool:
    """Whether an elementwise kernel is more than 4 eps from `reference` at any of the `operands`."""
    b = site.b
    with np.errstate(all="ignore"):
        arrays = [np.array(x).astype(NUMPY[site.dtype]) for x in operands]
        wide = complex if site.dtype in COMPLEXES else float
        expected = reference(*[x.astype(wide) for x in arrays]).astype(NUMPY[site.dtype]).astype(wide)
        out = b.to_host(site.inner(*map(b.from_host, arrays))).astype(wide)
        return not np.allclose(out, expected, rtol=4 * b.finfo(site.dtype).eps, atol=0, equal_nan=True)


def misses_at(site: Site, value: float, expected: float, *rest: Any) -> bool:
    """The same for an elementwise op at one value."""
    return any(misses(site, expected, np.full(length, value), *rest) for length in LENGTHS)


def has_no_kernel(site: Site) -> bool:
    try:
        site.b._wait(tree_leaves(site.inner(*example_arguments(site.b, site.op, site.dtype))))
    except Exception as error:
        return Unsupported in (type(error), site.b.error_class(error))
    return False


def overflows_early(site: Site) -> bool:
    """For sinh and cosh, which are finite a little beyond where exp is."""
    edge = math.log(site.b.finfo(site.dtype).max)
    return misses_at(site, edge + 0.25, math.exp(edge - 1) * (math.exp(1.25) / 2))
