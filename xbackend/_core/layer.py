"""Layers: what a repair or a mode puts over an op's kernel, and the replacements that many share."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from . import dtypes as _dtypes
from .contract import convert_operand, narrow_results
from .errors import Unsupported
from .op import Kernel, Op

if TYPE_CHECKING:
    from .._backend import Backend


@dataclass(frozen=True, eq=False)
class Site:
    """Where a layer sits: one op, in one dtype, on one backend, over the kernel `inner`."""

    b: Backend
    op: Op
    dtype: str
    inner: Kernel


Replacement: TypeAlias = Callable[..., Any]


@dataclass(frozen=True, eq=False)
class Layer:
    """`replacement(site, *args)` stands in for `ops` (names separated by spaces). Later layers are outer.

    It applies in the promoted `dtypes`, on `devices`, and in releases from `since` up to but not including
    `before`; all these are settled when the backend is made. `probe(site)` is asked once, at first use, and
    `when(site, *args)` at each call. `route` is what `Backend.route` then reports; by default that is the
    replacement's own `route` attribute, or else what lies below.
    """

    ops: str
    replacement: Replacement
    dtypes: Collection[str] = _dtypes.DTYPES
    devices: Collection[str] | None = None
    since: str | None = None
    before: str | None = None
    probe: Callable[[Site], bool] | None = None
    when: Callable[..., bool] | None = None
    route: str | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Repair(Layer):
    """A layer that mends a framework's `fault`, which the suite's `case` shows under `+raw`.

    A fault that `varies_by_machine` is in a kernel that only some processors get, so its case may pass.
    """

    fault: str
    case: str
    varies_by_machine: bool = False


def takes_route(route: str) -> Callable[[Replacement], Replacement]:
    """Mark a replacement with the route that it takes."""

    def mark(replacement: Replacement) -> Replacement:
        replacement.route = route  # type: ignore[attr-defined]
        return replacement

    return mark


def run_in_dtype(b: Backend, op: Op, kernel: Kernel, dtype: str, working: str, args: tuple[Any, ...]) -> Any:
    """`kernel` on the operands in `working`, with its results back in `dtype`."""
    wide = [convert_operand(b, arg, working) if at in op.operands else arg for at, arg in enumerate(args)]
    return narrow_results(b, kernel(*wide), working, dtype)


@takes_route("composed")
def composed(site: Site, *args: Any) -> Any:
    """The op's composed default. It computes 16-bit floats in float32, and rounds once."""
    body = site.op.kernel(site.op.method, site.b)
    if site.dtype in _dtypes.HALVES and site.op.operands and not site.op.exact:
        return run_in_dtype(site.b, site.op, body, site.dtype, "float32", args)
    return body(*args)


@takes_route("upcast")
def upcast(site: Site, *args: Any) -> Any:
    """The op as it runs in float32 (for 16-bit floats) or in int32 (for bools and narrow integers)."""
    working = "float32" if site.dtype in _dtypes.HALVES else "int32"
    return run_in_dtype(site.b, site.op, site.b._kernels[site.op.name][working], site.dtype, working, args)


@takes_route("composed")
def by_parts(site: Site, *args: Any) -> Any:
    """An op that is linear in its complex operands, on their real and imaginary parts in turn."""
    b, kernel = site.b, site.b._kernels[site.op.name][_dtypes.REAL_OF[site.dtype]]

    def on(part: Kernel) -> Any:
        def split(operand: Any) -> Any:
            if isinstance(operand, (list, tuple)):
                return [part(x) for x in operand]
            return None if operand is None else part(operand)

        return kernel(*[split(arg) if at in site.op.operands else arg for at, arg in enumerate(args)])

    real, imag = on(b.real), on(b.imag)
    if isinstance(real, (list, tuple)):
        return type(real)(b._complex(*pair) for pair in zip(real, imag, strict=True))
    return b._complex(real, imag)


@takes_route("missing")
def missing(site: Site, *args: Any) -> Any:
    """A refusal."""
    raise Unsupported(f"{site.b.name} has no {site.op.name.lstrip('_')}")
